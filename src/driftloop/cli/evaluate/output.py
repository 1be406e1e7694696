"""What `driftloop evaluate` shows: progress on standard error, results on standard output."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click
import orjson
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table

from driftloop.evaluation import page
from driftloop.evaluation.result import Result
from driftloop.evaluation.summary import baselines, summary, warnings
from driftloop.sources import Batch, Source


@contextmanager
def batches_with_progress(source: Source, doing: str) -> Iterator[Iterator[Batch]]:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def counted() -> Iterator[Batch]:
        task = progress.add_task(doing, total=source.rows)
        for batch in source.batches():
            # Not sooner: a download shows a bar of its own.
            progress.start()
            yield batch
            progress.advance(task, len(batch))

    try:
        yield counted()
    finally:
        if progress.live.is_started:
            progress.stop()


def print_results(
    results: Sequence[Result], controls: Sequence[Result | None], as_json: bool
) -> None:
    for warning in warnings(results):
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        for result in results:
            click.echo(orjson.dumps(result.to_dict()))
        return
    print_table(summary(results, controls), f"{results[0].rows:,} rows. {baselines(results[0])}")


def print_table(content: page.HtmlTable, caption: str) -> None:
    first, *others = content.header
    columns = (Column(name, justify="right") for name in others)
    table = Table(first, *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in content.rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
    console.print(f"\n{caption}")

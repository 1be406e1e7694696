"""What `driftloop evaluate` shows: progress on standard error, results on standard output."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
import orjson

from driftloop.evaluation.reporting import summary
from driftloop.evaluation.reporting.choice import advice
from driftloop.evaluation.reporting.page import HtmlTable
from driftloop.evaluation.result import Comparison
from driftloop.sources import Batch


def with_progress(parts: Iterable[Any], doing: str, rows: int | None) -> Iterator[Any]:
    """Pass on a source's batches, or a history's chunks."""
    if not sys.stderr.isatty():
        yield from parts
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(doing, total=rows)
        for part in parts:
            yield part
            bar.advance(task, len(part if isinstance(part, Batch) else part.truths))


def print_results(comparison: Comparison, as_json: bool) -> None:
    results = comparison.results
    for warning in summary.warnings(results):
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        for result in results:
            click.echo(orjson.dumps(result.to_dict()))
        return
    baselines = " ".join(summary.baselines(comparison))
    print_table(summary.summary(comparison), f"{results[0].rows:,} rows. {baselines}\n")
    choices = advice(comparison) if len(comparison.runs) > 1 else []
    print_table(summary.probabilities(comparison), summary.about_positive(results[0]), choices)


def print_table(content: HtmlTable, caption: str, paragraphs: Sequence[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    header, *rows = (list(map(_printable, row)) for row in (content.header, *content.rows))
    # Headings may wrap between their words. Figures never do, even if the lines then overflow.
    widths = [
        max(map(len, [*name.split(), *cells])) for name, *cells in zip(header, *rows, strict=True)
    ]
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = max(console.width if console.is_terminal else 200, sum(widths) + len(widths))
    tight = console.width < sum(widths) + 3 * len(widths)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, not tight))
    for place, (name, width) in enumerate(zip(header, widths, strict=True)):
        fixed = width if console.is_terminal else None
        table.add_column(name, justify="right" if place else "left", width=fixed)
    for row in rows:
        table.add_row(*row)
    console.print(table)
    for paragraph in filter(None, (caption, *paragraphs)):
        console.print(f"\n{_printable(paragraph)}", soft_wrap=not console.is_terminal)


def _printable(cell: object) -> str:
    """In the terminal's encoding, which may be no more than ASCII."""
    text, encoding = str(cell), sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.replace("–", "-").replace("±", "+-")
    return text.encode(encoding, "backslashreplace").decode(encoding)

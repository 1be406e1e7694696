"""`driftloop reproduce`: the experiments of the VACS and OnPEAL papers."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from driftloop.cli.options import comma_list

_POSITIVE = click.IntRange(min=1)


@click.command("reproduce")
@click.argument("paper", type=click.Choice(["vacs", "onpeal"]))
@click.option("--seeds", type=_POSITIVE, help="Runs of each case.  [default: 3; onpeal: 5]")
@click.option("--quick", is_flag=True, help="One seed, on shortened streams.")
@click.option("--rows", type=_POSITIVE, help="Stop each stream after this many rows.")
@click.option(
    "--only", metavar="A[,B]", callback=comma_list, help="Run only these streams: sea, covtype..."
)
@click.option("--jobs", type=_POSITIVE, help="Processes to use.  [default: one for each core]")
@click.option(
    "--download/--no-download",
    default=None,
    help="Fetch datasets that are absent.  [default: unless DRIFTLOOP_DATA is set]",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="reproduction",
    show_default=True,
    help="The folder for the report, the CSV file and finished runs.",
)
def command(
    paper: str,
    seeds: int | None,
    quick: bool,
    rows: int | None,
    only: tuple[str, ...],
    jobs: int | None,
    download: bool | None,
    out: Path,
) -> None:
    """Rerun a paper's tables and figures, and report them beside the published ones.

    If it is interrupted, the same command resumes. Delete the folder to start again.
    """
    from driftloop.cli.evaluate.output import print_table
    from driftloop.evaluation.reproduce.reproduction import Reproduction
    from driftloop.sources.datasets.named import data_folder

    reproduction = Reproduction(paper, out, seeds, rows, quick)
    total = reproduction.prepare(only, data_folder() is None if download is None else download)
    done, left = reproduction.finished, len(reproduction.pending)
    click.echo(f"{left} runs to do" + (f"; {done} are kept in {out}." if done else "."), err=True)
    try:
        with _progress(total) as advance:
            reproduction.run(jobs or _cores(), advance)
    except KeyboardInterrupt:
        raise click.ClickException("Interrupted. The same command resumes from here.") from None
    print_table(reproduction.write(), f"{reproduction.caption} The paper's are in brackets.")
    click.echo(f"Wrote {reproduction.report_path} and {reproduction.csv_path}", err=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal; in a log, a line for each tenth."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Learning", total=total)

    def advance(rows: int) -> None:
        before = bar.tasks[task].percentage // 10
        bar.advance(task, rows)
        if not console.is_terminal and bar.tasks[task].percentage // 10 > before:
            click.echo(f"{bar.tasks[task].percentage:.0f}% done", err=True)

    with bar:
        yield advance

"""`driftloop produce`."""

import contextlib
import logging
import signal
import time
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from driftloop.cli.options import comma_list, kafka_options, source_options
from driftloop.cli.terminal import printable
from driftloop.settings import load_settings
from driftloop.sources import open_source
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.replay.producer import PACE_ROWS, Replay

_SOURCE_FLAGS = ("target", "nominal", "numeric", "ignore", "encoding", "decimal", "rows")


@click.command("produce")
@click.argument("source")
@source_options
@click.option("--numeric", metavar="A,B", callback=comma_list, help="Columns to read as numbers.")
@click.option("--ignore", metavar="A,B", callback=comma_list, help="Columns to leave out.")
@click.option("--encoding", metavar="NAME", help="Of a text file, such as cp1251.")
@click.option("--decimal", metavar="MARK", help="A CSV file's decimal mark, if it is unclear.")
@click.option(
    "--rate", type=click.FloatRange(0, min_open=True), metavar="R", help="Rows a second, at most."
)
@click.option(
    "--batch", type=click.IntRange(min=1), default=1, metavar="N", help="Rows in each record."
)
@click.option("--inline-labels", is_flag=True, help="Put each row's label in its instance.")
@click.option("--pace", is_flag=True, help="Wait for predictions and labels every few rows.")
@click.option(
    "--pace-rows",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Pace, in steps of N rows.  [default: {PACE_ROWS}]",
)
@click.option(
    "--wait-for",
    metavar="A,B",
    callback=comma_list,
    help="Pace, and wait for these learners to start.  [default: the first that does]",
)
@click.option("--resume", is_flag=True, help="Skip the rows that the last replay sent.")
@click.option("--seed", type=click.IntRange(min=0), help="Of a generator.  [default: 0]")
@click.option("--partitions", type=int, metavar="N", help="Of new topics.  [default: 1]")
@kafka_options
def command(
    source: str,
    rate: float | None,
    batch: int,
    inline_labels: bool,
    pace: bool,
    pace_rows: int | None,
    wait_for: tuple[str, ...],
    resume: bool,
    **flags: Any,
) -> None:
    """Replay SOURCE, a file, named dataset or generator, into the instances and truth topics.

    Without --pace, --rate or --inline-labels, rows outrun the oracle and their labels come too
    late to help.
    """
    reading = {name: flags.pop(name) for name in _SOURCE_FLAGS}
    settings = load_settings(**flags)
    replay = Replay(
        settings,
        open_source(source, seed=settings.seed, **reading),
        rate=rate,
        batch=batch,
        inline_labels=inline_labels,
        pace=pace_rows or (PACE_ROWS if pace or wait_for else None),
        learners=wait_for,
        resume=resume,
    )
    started = time.monotonic()
    _run(replay)
    seconds = time.monotonic() - started
    for note in replay.source.notes:
        click.echo(printable(note), err=True)
    click.echo(f"Sent {replay.sent:,} rows to {Topics.of(settings).instances} in {seconds:.1f} s.")


def _run(replay: Replay) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(stderr=True)
    columns = (BarColumn(), TextColumn("{task.completed:,} rows"), TimeElapsedColumn())
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with contextlib.suppress(KeyboardInterrupt), progress:
        logging.basicConfig(format="%(message)s")
        if replay.pace:
            click.echo(f"Pacing by {', '.join(replay.learners) or 'the learners'}.", err=True)
        task = progress.add_task("", total=replay.source.rows)
        replay.run(lambda sent: progress.update(task, completed=sent))

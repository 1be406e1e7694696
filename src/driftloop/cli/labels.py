"""`driftloop labels`."""

from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import kafka_options
from driftloop.settings import load_settings

SOURCES = ("inline", "answer", "label", "default", "correction", "unjoined")


@click.group("labels")
def command() -> None:
    """Work with the labels that a learner has learned."""


@command.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--learner", "--name", "name", help="Its name.  [default: the pipeline's only one]")
@click.option(
    "--source",
    "sources",
    type=click.Choice(SOURCES),
    multiple=True,
    help="Only labels from this source. May be repeated.",
)
@kafka_options
def export(file: Path, sources: tuple[str, ...], **flags: Any) -> None:
    """Write each labelled row to FILE (.jsonl, .csv or .parquet), which `evaluate` reads.

    A row comes once, with its latest label, its prediction, the label's source and its sampling
    weight. The learner must run with `--models shared`.
    """
    from driftloop.tools.export.files import writer_for
    from driftloop.tools.export.topic import export_examples
    from driftloop.tools.learners import chosen_learner

    writer_for(file)
    exported = export_examples(chosen_learner(load_settings(**flags)), file, sources)
    if not exported.complete:
        click.echo(
            "Warning: Kafka has deleted the oldest examples, so those are missing.", err=True
        )
    click.echo(f"Wrote {exported.rows:,} labelled rows to {file}.", err=True)

"""`driftloop export`."""

from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import kafka_options
from driftloop.errors import StateError
from driftloop.settings import load_settings


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--learner", "--name", "name", help="Its name.  [default: the pipeline's only one]")
@click.option(
    "--partition", type=click.IntRange(min=0), help="Whose model to save, if each has its own."
)
@kafka_options
def command(file: Path, partition: int | None, **flags: Any) -> None:
    """Save a learner's model to FILE, as of its last commit. Workers may be running or not."""
    from driftloop.tools.learners import chosen_learner, chosen_shard

    settings = chosen_learner(load_settings(**flags))
    partition = chosen_shard(settings, partition)
    from driftloop.storage.disk import write_whole
    from driftloop.streaming.state.follower import saved_loop

    saved = saved_loop(settings, partition)
    if saved is None:
        raise StateError(f"{settings.learner_group} has saved nothing on partition {partition}.")
    for warning in (*saved.warnings, *(f"The model lacks some rows: {x}." for x in saved.losses)):
        click.echo(f"Warning: {warning}", err=True)
    write_whole(file, saved.loop.model_file())
    rows, version = saved.loop.rows, saved.loop.model_version
    click.echo(f"Saved {file}: {rows:,} rows seen, model version {version:,}.", err=True)

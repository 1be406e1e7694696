"""`driftloop export`."""

from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import kafka_options
from driftloop.errors import SettingsError, StateError
from driftloop.settings import Settings, load_settings


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--learner", "--name", "name", help="Its name.  [default: the pipeline's only one]")
@click.option("--partition", type=click.IntRange(min=0), default=0, help="Whose model to save.")
@kafka_options
def command(file: Path, partition: int, **flags: Any) -> None:
    """Save a learner's model to FILE, as of its last commit. Workers may be running or not."""
    settings = _with_learner(load_settings(**flags), partition)
    from driftloop.storage.disk import write_whole
    from driftloop.streaming.state.recovery import saved_loop

    saved = saved_loop(settings, partition)
    if saved is None:
        raise StateError(f"{settings.learner_group} has saved nothing on partition {partition}.")
    for warning in (*saved.warnings, *(f"The model lacks some rows: {x}." for x in saved.losses)):
        click.echo(f"Warning: {warning}", err=True)
    write_whole(file, saved.loop.model_file())
    rows, version = saved.loop.rows, saved.loop.model_version
    click.echo(f"Saved {file}: {rows:,} rows seen, model version {version:,}.", err=True)


def _with_learner(settings: Settings, partition: int) -> Settings:
    from driftloop.streaming.kafka.catalog import Catalog
    from driftloop.streaming.kafka.diagnosis import check_cluster
    from driftloop.streaming.kafka.topics import Topics, learners_of

    check_cluster(settings)
    names = learners_of(settings)
    wanted = [settings.learner_name] if settings.name or settings.learner else names
    if not names:
        raise SettingsError(f"No learner has run on the pipeline {settings.pipeline}.")
    if len(wanted) > 1 or wanted[0] not in names:
        raise SettingsError(f"Choose one of these with --learner: {', '.join(names)}.")
    count = Catalog(settings).partition_count(Topics.of(settings).state(wanted[0]))
    if partition >= count:
        raise SettingsError(f"--partition must be below {count}, the learner's number of them.")
    return settings.replace(name=wanted[0])

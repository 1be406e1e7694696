"""`driftloop promote`."""

from typing import Any

import click

from driftloop.cli.options import kafka_options
from driftloop.settings import load_settings


@click.command("promote")
@click.argument("model")
@click.option("--learner", "--name", "name", help="Its name.  [default: the pipeline's only one]")
@kafka_options
def command(model: str, **flags: Any) -> None:
    """Make the challenger MODEL the champion. To go back, promote the old champion.

    Each shard switches between two rows. One whose worker is down does so when it is back.
    """
    from driftloop.tools.learners import chosen_learner
    from driftloop.tools.promote import promote

    settings = chosen_learner(load_settings(**flags))
    was = promote(settings, model)
    undo = "" if was == model else f" To go back, promote {was}."
    click.echo(f"Told {settings.learner_name} to make {model} its champion.{undo}", err=True)

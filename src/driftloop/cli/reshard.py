"""`driftloop reshard`."""

from typing import Any

import click

from driftloop.cli.options import kafka_options, layout_options, topic_options
from driftloop.settings import load_settings


@click.command("reshard")
@click.option("--learner", "--name", "name", help="Its name.  [default: the pipeline's only one]")
@layout_options
@click.option(
    "--accept-loss", is_flag=True, default=None, help="Go on although models or rows are dropped."
)
@kafka_options
@topic_options
def command(**flags: Any) -> None:
    """Give a stopped learner other --models or --shards.

    It keeps its model, its place in the topics, the rows that it holds and its open requests.
    """
    from driftloop.tools.learners import chosen_learner

    if flags["shards"] and not flags["models"]:
        flags["models"] = "shared"
    settings = chosen_learner(load_settings(**flags))
    if not {"models", "shards"} & settings.model_fields_set:
        raise click.UsageError("Give the new layout with --models or --shards.")
    from driftloop.tools.reshard import reshard

    open_requests = reshard(settings)
    click.echo(
        f"{settings.learner_name} is ready, with {open_requests:,} open request(s). "
        f"Its workers will run with {settings.sharding.flags}.",
        err=True,
    )

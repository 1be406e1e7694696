"""`driftloop serve`."""

import asyncio
from typing import Any

import click

from driftloop.cli.listening import listening_options, server_flags
from driftloop.cli.options import kafka_options
from driftloop.settings import load_settings
from driftloop.settings.tables import ServerFields
from driftloop.tools.web.access import access_of


@click.command("serve")
@click.option("--learner", "--name", "name", help="Its name.  [default: the pipeline's only one]")
@click.option(
    "--partition", type=click.IntRange(min=0), help="Whose model to serve, if each has its own."
)
@click.option(
    "--refresh",
    type=click.FloatRange(0.05, 86_400),
    default=1.0,
    show_default=True,
    metavar="SECONDS",
    help="How often to take the latest model.",
)
@listening_options(ServerFields().port)
@kafka_options
def command(partition: int | None, refresh: float, **flags: Any) -> None:
    """Answer POST /predict from a copy of a learner's champion, which follows it as it learns.

    Beyond loopback, callers need a token. Set DRIFTLOOP_SERVE__TOKEN, or one is made and printed.
    """
    from driftloop.tools.learners import chosen_learner, chosen_shard

    given = server_flags(flags, ServerFields)
    settings = load_settings(serve=given, **flags)
    access, made = access_of(settings.serve)
    settings = chosen_learner(settings)
    shard = chosen_shard(settings, partition)
    from driftloop.tools.serve.server import serve

    def announce(address: str) -> None:
        click.echo(f"Serving {settings.learner_name} at {address}predict")
        if made:
            click.echo(f"Send the header Authorization: Bearer {made}")

    asyncio.run(serve(settings, shard, refresh, access, announce))

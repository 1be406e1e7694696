"""`driftloop dashboard`."""

import asyncio
from typing import Any

import click

from driftloop.cli.listening import listening_options, server_flags
from driftloop.cli.options import kafka_options, topic_options
from driftloop.settings import Settings, load_settings
from driftloop.settings.tables import Dashboard, TopicNames
from driftloop.tools.web.access import access_of


@click.command("dashboard")
@kafka_options
@topic_options
@click.option("--pipelines", metavar="A,B", help="Show these.  [default: the one pipeline]")
@listening_options(Dashboard().port)
def command(**flags: Any) -> None:
    """Serve the live page, the labelling inbox and Prometheus metrics.

    When the page is reachable beyond loopback, seeing rows and labelling need a token. Set
    DRIFTLOOP_DASHBOARD__TOKEN, or one is made and printed as part of the address.
    """
    from driftloop.dashboard.server import serve
    from driftloop.streaming.kafka.diagnosis import check_cluster

    given = server_flags(flags, Dashboard)
    settings = load_settings(dashboard=given, **flags)
    access, made = access_of(settings.dashboard)
    check_cluster(settings)

    def announce(address: str) -> None:
        click.echo(f"The dashboard is at {address}{f'#token={made}' if made else ''}")

    asyncio.run(serve(_each_pipeline(settings), access, settings.dashboard.port, announce))


def _each_pipeline(settings: Settings) -> list[Settings]:
    """Topics that the settings rename belong to the settings' own pipeline alone."""
    return [
        settings
        if name == settings.pipeline
        else settings.replace(pipeline=name, topics=TopicNames())
        for name in dict.fromkeys(settings.dashboard.pipelines or [settings.pipeline])
    ]

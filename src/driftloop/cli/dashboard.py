"""`driftloop dashboard`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import kafka_options, topic_options
from driftloop.dashboard.access import Access, beyond_loopback, new_token, token_from_file
from driftloop.settings import Settings, load_settings
from driftloop.settings.tables import Dashboard, TopicNames


@click.command("dashboard")
@kafka_options
@topic_options
@click.option("--pipelines", metavar="A,B", help="Show these.  [default: the one pipeline]")
@click.option("--host", metavar="ADDRESS", help="Listen here.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 picks a free one.  [default: 8050]")
@click.option(
    "--url", metavar="URL", help="The address that visitors use, behind a proxy or in a container."
)
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the token that the dashboard makes in this file, so that it outlives a restart.",
)
def command(**flags: Any) -> None:
    """Serve the live page, the labelling inbox and Prometheus metrics.

    When the page is reachable beyond loopback, seeing rows and labelling need a token. Set
    DRIFTLOOP_DASHBOARD__TOKEN, or one is made and printed as part of the address.
    """
    from driftloop.dashboard.server import serve
    from driftloop.streaming.kafka.diagnosis import check_cluster

    own = {name: flags.pop(name, None) for name in Dashboard.model_fields}
    given = {name: value for name, value in own.items() if value is not None}
    settings = load_settings(dashboard=given, **flags)
    options = settings.dashboard
    made = _made_token(options)
    access = Access(
        options.host, options.url, options.token.get_secret_value() if options.token else made
    )
    check_cluster(settings)

    def announce(address: str) -> None:
        # A token that the user set is never printed; one made here can reach them no other way.
        click.echo(f"The dashboard is at {address}{f'#token={made}' if made else ''}")

    asyncio.run(serve(_each_pipeline(settings), access, options.port, announce))


def _made_token(options: Dashboard) -> str | None:
    if options.token is not None:
        return None
    if options.token_file is not None:
        return token_from_file(options.token_file)
    return new_token() if beyond_loopback(options.host, options.url) else None


def _each_pipeline(settings: Settings) -> list[Settings]:
    """Topics that the settings rename belong to the settings' own pipeline alone."""
    return [
        settings
        if name == settings.pipeline
        else settings.replace(pipeline=name, topics=TopicNames())
        for name in dict.fromkeys(settings.dashboard.pipelines or [settings.pipeline])
    ]

"""`driftloop tail`."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import click
import orjson
from confluent_kafka import Message

from driftloop.cli.options import kafka_options
from driftloop.cli.terminal import printable
from driftloop.errors import SettingsError
from driftloop.learners.spec import unknown
from driftloop.reading.formats.arrow import is_arrow
from driftloop.settings import Settings, load_settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import ensure_topics, partition_count, topics_by_role


@click.command("tail")
@click.argument("topic")
@click.option(
    "--last",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    metavar="N",
    help="Start N offsets before each partition's end. Commit markers take offsets too.",
)
@click.option("--from-beginning", is_flag=True, help="Start at the oldest record.")
@click.option("--follow/--no-follow", default=True, help="Wait for more at the end, or stop.")
@click.option(
    "-n", "--count", type=click.IntRange(min=1), metavar="N", help="Stop after N records."
)
@kafka_options
def command(
    topic: str, last: int, from_beginning: bool, follow: bool, count: int | None, **flags: Any
) -> None:
    """Print the committed records of TOPIC, one a line.

    TOPIC is a full name, or one of the pipeline's: instances, predictions, label-requests, labels,
    dead-letters, metrics or truth.
    """
    settings = load_settings(**flags)
    check_cluster(settings)
    reader = TopicReader(settings, [_find(settings, topic)], None if from_beginning else last)
    with reader, contextlib.suppress(KeyboardInterrupt):
        for message in itertools.islice(_follow(reader) if follow else reader.until_end(), count):
            print(_as_line(message.value()))


def _find(settings: Settings, name: str) -> str:
    roles = topics_by_role(settings)
    topic = roles.get(name, name)
    if topic in roles.values():
        ensure_topics(settings, needed=[topic])
    elif not partition_count(clients.admin(settings), topic):
        raise SettingsError(unknown("topic", name, roles))
    return topic


def _follow(reader: TopicReader) -> Iterator[Message]:
    while True:
        yield from reader.poll(0.5)
        sys.stdout.flush()


def _as_line(value: bytes | None) -> str:
    if value and is_arrow(value):
        value = orjson.dumps(rows) if (rows := objects(value)) else value
    elif value and value[0] == 0:
        value = next(map(orjson.dumps, objects(value)), value)
    return "null" if value is None else printable(value.decode(errors="backslashreplace"))

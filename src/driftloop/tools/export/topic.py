"""From a learner's examples topic to a file."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from driftloop.errors import SettingsError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import Topics, partition_count
from driftloop.tools.export.files import write_examples
from driftloop.tools.export.spool import Spool


class Exported(NamedTuple):
    rows: int
    # False if Kafka has deleted the oldest examples.
    complete: bool


def export_examples(settings: Settings, path: Path, sources: Collection[str] = ()) -> Exported:
    topic = Topics.of(settings).examples(settings.learner_name)
    if not (partitions := partition_count(clients.admin(settings), topic)):
        raise SettingsError(
            f"{settings.learner_name} has a model for each partition, so it keeps no examples. "
            "Run it with --models shared: the labels that it learns from then on can be exported."
        )
    catalog = Catalog(settings)
    complete = not any(catalog.start((topic, partition)) for partition in range(partitions))
    try:
        with TopicReader(settings, [topic]) as reader:
            examples = (each for found in reader.until_end() for each in objects(found.value()))
            spool = Spool(examples, sources)
        with closing(spool):
            return Exported(write_examples(spool, path), complete)
    except sqlite3.OperationalError as error:
        raise SettingsError(
            f"The examples cannot be sorted in the temporary folder: {error}. "
            "Set TMPDIR to a folder with more room."
        ) from None

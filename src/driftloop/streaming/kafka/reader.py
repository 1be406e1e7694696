"""Watching topics without joining a group or committing anything."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, Self

import orjson
from confluent_kafka import KafkaError, Message, TopicPartition

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog

PATIENCE_SECONDS = 30.0
# orjson reads 1,024 levels of nesting, but writes only a few more than this.
WRITABLE_DEPTH = 250


class TopicReader:
    """Committed records of every partition of some topics.

    Args:
        last: Start this many offsets before each partition's end; None starts at its beginning.
    """

    def __init__(self, settings: Settings, topics: Iterable[str], last: int | None = None) -> None:
        catalog = Catalog(settings)
        sources = [(topic, n) for topic in topics for n in range(catalog.partition_count(topic))]
        oldest = starts = {source: catalog.start(source) for source in sources}
        if last is not None:
            starts = {source: max(at, catalog.end(source) - last) for source, at in oldest.items()}
        self.from_beginning = starts == oldest
        self._behind = set(sources)
        self._consumer = clients.consumer(
            settings, enable_partition_eof=True, fetch_wait_max_ms=100, fetch_queue_backoff_ms=10
        )
        self._consumer.assign([TopicPartition(*source, at) for source, at in starts.items()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def poll(self, timeout: float) -> list[Message]:
        """What has arrived, waiting up to `timeout` seconds for the first record."""
        first = self._consumer.poll(timeout)
        if first is None:
            return []
        return list(filter(self._is_record, [first, *self._consumer.consume(10_000, 0)]))

    def until_end(self) -> Iterator[Message]:
        """Records until each partition's end has been reached once."""
        heard_at = time.monotonic()
        while self._behind:
            if messages := self.poll(0.2):
                yield from messages
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > PATIENCE_SECONDS:
                raise ClusterError(f"Kafka stopped delivering {min(self._behind)[0]}.")

    def _is_record(self, message: Any) -> bool:
        error = message.error()
        if error is None:
            return True
        if error.code() == KafkaError._PARTITION_EOF:
            self._behind.discard((message.topic(), message.partition()))
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # The group is never used.
            raise ClusterError(f"Cannot read {message.topic() or 'from Kafka'}: {error.str()}")
        return False


def objects(value: bytes | None) -> list[dict[str, Any]]:
    """The JSON objects in a record's value, which is one or an array. Anything else is skipped."""
    value = value or b""
    try:
        parsed = orjson.loads(value)
    except orjson.JSONDecodeError:
        return []
    rows = parsed if isinstance(parsed, list) else [parsed]
    found = [each for each in rows if isinstance(each, dict)]
    if len(value) < 2 * WRITABLE_DEPTH or _is_writable(found):
        return found
    return list(filter(_is_writable, found))


def _is_writable(value: object) -> bool:
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    return True

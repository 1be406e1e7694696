"""Questions about topics, on a connection where no waiting fetch can delay the answer."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.deadline import CLOSE_SECONDS, finishes_within
from driftloop.streaming.kafka.reader import PATIENCE_SECONDS, Source, name_of
from driftloop.streaming.kafka.topics import partition_count

T = TypeVar("T")


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._admin = clients.admin(settings)

    def start(self, source: Source, timeout: float = PATIENCE_SECONDS) -> int:
        """The first offset that the broker still has."""
        return self._offset(source, OffsetSpec.earliest(), timeout)  # type: ignore[no-untyped-call]

    def end(self, source: Source, timeout: float = PATIENCE_SECONDS, stable: bool = True) -> int:
        """The last offset. If `stable`, that below which no transaction is open."""
        return self._offset(source, OffsetSpec.latest(), timeout, stable)  # type: ignore[no-untyped-call]

    def partition_count(self, topic: str, timeout: float = PATIENCE_SECONDS) -> int:
        def ask(seconds: float) -> int:
            found = self._admin.list_topics(topic, timeout=seconds).topics[topic]
            if found.error is not None:
                raise KafkaException(found.error)
            return len(found.partitions)

        return _persist(ask, f"the topic {topic}", timeout)

    def records_written(self, topic: str) -> int:
        """The sum of a topic's end offsets; 0 if there is no such topic."""
        return sum(self.end((topic, n)) for n in range(partition_count(self._admin, topic)))

    def committed(
        self, group: str, sources: list[Source], stable: bool = True
    ) -> dict[Source, int]:
        """The group's offsets, where it has any. `stable` waits for transactions under way."""
        return {key: each.offset for key, each in self.commits(group, sources, stable).items()}

    def commits(
        self, group: str, sources: list[Source], stable: bool = True
    ) -> dict[Source, TopicPartition]:
        """The same, each with its metadata."""
        # The admin client's call for this crashes the process if the coordinator has just moved
        # (librdkafka issue 5040). A consumer that never subscribes does not disturb the group.
        isolation = "read_committed" if stable else "read_uncommitted"
        consumer = clients.consumer(self._settings, group_id=group, isolation_level=isolation)

        def ask(seconds: float) -> dict[Source, TopicPartition]:
            found = consumer.committed([TopicPartition(*each) for each in sources], seconds)
            if error := next((each.error for each in found if each.error is not None), None):
                raise KafkaException(error)
            return {(each.topic, each.partition): each for each in found if each.offset >= 0}

        try:
            return _persist(ask, f"the offsets of the group {group}", PATIENCE_SECONDS)
        finally:
            finishes_within(CLOSE_SECONDS, consumer.close)

    def trim(self, source: Source, before: int) -> "Future[Any]":
        (deleting,) = self._admin.delete_records([TopicPartition(*source, before)]).values()
        return deleting

    def _offset(self, source: Source, spec: Any, timeout: float, stable: bool = True) -> int:
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED

        def ask(seconds: float) -> int:
            (answer,) = self._admin.list_offsets(
                {TopicPartition(*source): spec},
                isolation_level=isolation,
                request_timeout=seconds,
            ).values()
            return int(answer.result().offset)

        return _persist(ask, name_of(source), timeout)


def _persist(ask: Callable[[float], T], subject: str, timeout: float) -> T:
    """Leaders move and coordinators load, so a first failure says little."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return ask(max(deadline - time.monotonic(), 0.1))
        except KafkaException as error:
            if time.monotonic() + 0.2 > deadline:
                raise ClusterError(f"Cannot read {subject}: {error.args[0].str()}") from None
            time.sleep(0.2)

"""Following a topic from a chosen point, without joining a group or waiting for records."""

import time
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients

TIMEOUT = 8.0
LOOK_UP_SECONDS = 60.0
# Few, full fetches and a short queue: a watcher should cost the broker and the host little.
_FRUGAL: dict[str, Any] = {
    "enable.partition.eof": True,
    "fetch.min.bytes": 65_536,
    "fetch.wait.max.ms": 200,
    "fetch.queue.backoff.ms": 20,
    "queued.max.messages.kbytes": 4_096,
    "queued.min.messages": 10_000,
    "reconnect.backoff.max.ms": 2_000,
}
# A topic that was just created is listed a moment before it can be read.
_NO_LEADER_YET = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)


class Follower:
    """Reads records no older than `since`, and at most about `last` from before it started.

    The topic need not exist yet. Methods that ask the broker raise KafkaException.
    """

    def __init__(
        self, settings: Settings, topic: str, since: float | None = None, last: int | None = None
    ) -> None:
        self.topic = topic
        self.time = 0.0
        self._since, self._last, self._lead = since, last, 0
        self._consumer = clients.consumer(settings, **_FRUGAL)
        self._looked_up = 0.0
        self._partitions: set[int] = set()
        self._unfinished: set[int | None] = set()

    @property
    def at_end(self) -> bool:
        return not self._unfinished

    def refresh(self) -> None:
        """Take up partitions that have appeared."""
        # A look-up queues behind the waiting fetch, so it is rare once the topic is there.
        if self._partitions and time.monotonic() < self._looked_up + LOOK_UP_SECONDS:
            return
        found = self._consumer.list_topics(self.topic, TIMEOUT).topics[self.topic]
        if found.error and found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise KafkaException(KafkaError(found.error.code(), f"may not read {self.topic}"))
        if new := set(found.partitions) - self._partitions:
            try:
                starts = [self._start(partition) for partition in new]
            except KafkaException as error:
                if error.args[0].code() in _NO_LEADER_YET:
                    return
                raise
            self._consumer.incremental_assign(starts)
            self._partitions |= new
            self._unfinished |= new
        self._looked_up = time.monotonic()

    def restart(self, since: float | None = None, last: int | None = None, lead: int = 0) -> None:
        """Start afresh, and `lead` records earlier than `since` and `last` alone would."""
        self._consumer.incremental_unassign(self._consumer.assignment())
        self._since, self._last, self._lead, self.time = since, last, lead, 0.0
        self._partitions.clear()
        self._unfinished.clear()
        self.refresh()

    def read(self, limit: int = 2_000) -> list[Message]:
        """The records that have been fetched, if any."""
        records = []
        for message in self._consumer.consume(limit, 0):
            if (error := message.error()) is None:
                records.append(message)
                self._unfinished.add(message.partition())
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unfinished.discard(message.partition())
        if records:
            self.time = time_of(records[-1])
        return records

    def has_records(self) -> bool:
        """Whether anything was ever written, as of the last fetch."""
        return any(self._end(place) > 0 for place in self._consumer.assignment())

    def behind(self) -> int:
        """Offsets between here and the end, as of the last fetch."""
        return sum(
            max(0, self._end(position) - position.offset)
            for position in self._consumer.position(self._consumer.assignment())
            if position.offset >= 0
        )

    def close(self) -> None:
        self._consumer.close()

    def _end(self, place: TopicPartition) -> int:
        return self._consumer.get_watermark_offsets(place, cached=True)[1]

    def _start(self, partition: int) -> TopicPartition:
        offset = OFFSET_BEGINNING
        if self._since is not None or self._last is not None:
            place = TopicPartition(self.topic, partition, int(1000 * (self._since or 0)))
            low, high = self._consumer.get_watermark_offsets(place, TIMEOUT)
            by_time = self._consumer.offsets_for_times([place], TIMEOUT)[0].offset
            by_count = low if self._last is None else high - self._last
            offset = max(low, max(by_count, high if by_time < 0 else by_time) - self._lead)
        return TopicPartition(self.topic, partition, offset)


def time_of(record: Message) -> float:
    return record.timestamp()[1] / 1000


def records_written(settings: Settings, topic: str) -> int:
    """The sum of a topic's end offsets; 0 if there is no such topic."""
    with closing(clients.consumer(settings)) as consumer:
        try:
            partitions = consumer.list_topics(topic, TIMEOUT).topics[topic].partitions
            places = (TopicPartition(topic, partition) for partition in partitions)
            return sum(consumer.get_watermark_offsets(place, TIMEOUT)[1] for place in places)
        except KafkaException as error:
            raise ClusterError(f"Cannot look up the topic {topic}: {error.args[0].str()}") from None

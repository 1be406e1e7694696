"""Committed records, read from exact offsets, in bounded memory."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import partial
from itertools import accumulate, groupby, repeat
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, Message, TopicPartition

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.deadline import CLOSE_SECONDS, finishes_within

Source = tuple[str, int]
"""A topic and one of its partitions."""

BUFFER_BYTES = 4 << 20
PULL_RECORDS = 10_000
# Counted for each record besides its value, so that tiny records are bounded in number too.
RECORD_OVERHEAD = 64
PATIENCE_SECONDS = 10.0


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Fetched(NamedTuple):
    """Consecutive records of one partition."""

    topic: str
    partition: int
    records: list[Record]
    size: int
    timestamp: int
    """The last record's, in milliseconds."""


_record = partial(tuple.__new__, Record)


class _Buffer:
    """What has been fetched from one partition and not yet taken."""

    def __init__(self, source: Source, offset: int) -> None:
        self.source = source
        self.messages: list[Message] = []
        self.size = 0
        self.fetched = offset
        self.at_end = False
        self.paused = False

    @property
    def position(self) -> int:
        return _offset(self.messages[0]) if self.messages else self.fetched

    def extend(self, messages: list[Message]) -> None:
        self.messages += messages
        self.size += sum(map(len, messages)) + RECORD_OVERHEAD * len(messages)
        self.fetched = _offset(messages[-1]) + 1
        self.at_end = False

    def count_within(self, max_bytes: int) -> int:
        if self.size <= max_bytes:
            return len(self.messages)
        guess = len(self.messages) * max_bytes // self.size + 1
        sizes = accumulate(map(RECORD_OVERHEAD.__add__, map(len, self.messages[:guess])))
        return max(bisect_right(list(sizes), max_bytes), 1)

    def cut(self, count: int) -> Fetched:
        messages = self.messages[:count]
        del self.messages[:count]
        size = sum(map(len, messages)) + RECORD_OVERHEAD * count
        self.size -= size
        topic, partition = self.source
        # Column by column, so that no Python code runs per record.
        columns = (map(field, messages) for field in (Message.offset, Message.key, Message.value))
        records: Any = list(map(_record, zip(repeat(partition), *columns)))
        return Fetched(topic, partition, records, size, _timestamp(messages[-1]))


class InputReader:
    """Reads the given partitions without joining `group`, whose offsets it never moves itself."""

    def __init__(
        self, settings: Settings, group: str, offsets: Mapping[Source, int], brief: bool = False
    ) -> None:
        """A `brief` reader is for catching up once, and does not linger at a partition's end."""
        properties: dict[str, Any] = {
            "group.id": group,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "queued.max.messages.kbytes": BUFFER_BYTES >> 10,
            "queued.min.messages": 4 * PULL_RECORDS,
            "fetch.wait.max.ms": 20 if brief else 500,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "reconnect.backoff.max.ms": 1000,
        }
        self._consumer = clients.consumer(settings, **properties)
        self._buffers: dict[Source, _Buffer] = {}
        self.group_metadata = self._consumer.consumer_group_metadata()
        self.add(offsets)

    def add(self, offsets: Mapping[Source, int]) -> None:
        self._buffers.update({source: _Buffer(source, at) for source, at in offsets.items()})
        if offsets:
            partitions = [TopicPartition(*source, at) for source, at in offsets.items()]
            self._consumer.incremental_assign(partitions)

    def close(self) -> None:
        finishes_within(CLOSE_SECONDS, self._consumer.close)

    @property
    def positions(self) -> dict[Source, int]:
        """For each partition, the offset below which everything has been taken."""
        return {source: buffer.position for source, buffer in self._buffers.items()}

    @property
    def behind(self) -> bool:
        """Whether there is more to take, now or after the next fetch."""
        at_end = all(buffer.at_end for buffer in self._buffers.values())
        return self._has_records() or (not at_end and self.lag() > 0)

    def lag(self) -> int:
        """Offsets left to read, by the last fetch."""
        lag = 0
        for source, buffer in self._buffers.items():
            _, high = self._consumer.get_watermark_offsets(TopicPartition(*source), cached=True)
            lag += max(high - buffer.position, 0)
        return lag

    def wait(self, timeout: float) -> bool:
        """Whether there is a record to take, waiting up to `timeout` seconds for one."""
        if not self._has_records():
            self._pull(timeout)
        return self._has_records()

    def warm_up(self, sources: list[Source], timeout: float) -> None:
        """Wait until each of `sources` has answered, with records or with its end."""
        deadline = time.monotonic() + timeout
        buffers = [self._buffers[source] for source in sources]
        while time.monotonic() < deadline:
            if all(buffer.messages or buffer.at_end for buffer in buffers):
                return
            self._pull(0.05)

    def take(
        self, max_bytes: int, timeout: float = 0.0, not_after: Mapping[str, int] | None = None
    ) -> list[Fetched]:
        """Up to about `max_bytes` from each partition; at least one record if it has any.

        `not_after` gives, by topic, a timestamp at whose first later record to stop.
        """
        if any(each.size < max_bytes for each in self._buffers.values()):
            self._pull(0.0 if self._has_records() else timeout)
        runs = []
        for (topic, _), buffer in self._buffers.items():
            count = buffer.count_within(max_bytes)
            if not_after and topic in not_after:
                times = map(_timestamp, buffer.messages[:count])
                count = next((i for i, at in enumerate(times) if at > not_after[topic]), count)
            if count:
                runs.append(buffer.cut(count))
        return runs

    def take_before(self, source: Source, end: int) -> list[Record]:
        """All that is left of `source` below the offset `end`, waiting for it to be fetched."""
        buffer, records = self._buffers[source], []
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            if count := bisect_left(buffer.messages, end, key=_offset):
                records += buffer.cut(count).records
            if buffer.fetched >= end:
                return records
            if time.monotonic() > deadline:
                raise ClusterError(f"{name_of(source)} did not deliver offset {end - 1}")
            self._pull(0.1)

    def _has_records(self) -> bool:
        return any(buffer.messages for buffer in self._buffers.values())

    def _pull(self, timeout: float) -> None:
        self._hold_back_full_buffers()
        messages = self._consumer.consume(PULL_RECORDS, 0)
        if not messages and timeout > 0:
            # consume() would wait for a whole batch.
            first = self._consumer.poll(timeout)
            messages = [] if first is None else [first, *self._consumer.consume(PULL_RECORDS, 0)]
        start = 0
        for index, error in enumerate(map(Message.error, messages)):
            if error is not None:
                self._store(messages[start:index])
                self._note_end(messages[index], error)
                start = index + 1
        self._store(messages[start:])

    def _store(self, messages: list[Message]) -> None:
        if len(self._buffers) > 1:
            for source, consecutive in groupby(messages, _source):
                self._buffers[source].extend(list(consecutive))
        elif messages:
            self._buffers[_source(messages[0])].extend(messages)

    def _note_end(self, event: Message, error: KafkaError) -> None:
        if error.code() != KafkaError._PARTITION_EOF:
            raise ClusterError(f"Cannot read {event.topic() or 'the input'}: {error.str()}")
        buffer = self._buffers[_source(event)]
        # Transaction markers take offsets too, so the end can lie beyond the last record.
        buffer.fetched = max(buffer.fetched, _offset(event))
        buffer.at_end = True

    def _hold_back_full_buffers(self) -> None:
        # Unlike pause and resume, assigning again states the offset to go on from.
        for source, buffer in self._buffers.items():
            if buffer.size > BUFFER_BYTES and not buffer.paused:
                self._consumer.incremental_unassign([TopicPartition(*source)])
                buffer.paused = True
            elif buffer.size < BUFFER_BYTES // 2 and buffer.paused:
                self._consumer.incremental_assign([TopicPartition(*source, buffer.fetched)])
                buffer.paused = False


def name_of(source: Source) -> str:
    return f"{source[0]}[{source[1]}]"


def _source(message: Any) -> Source:
    return message.topic(), message.partition()


def _offset(message: Any) -> int:
    return int(message.offset())


def _timestamp(message: Message) -> int:
    return message.timestamp()[1]

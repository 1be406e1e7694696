"""Committed records, read from exact offsets, in bounded memory."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import partial
from itertools import accumulate, groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from confluent_kafka import Message

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka.reader import (
    PATIENCE_SECONDS,
    PULL_RECORDS,
    PartitionReader,
    Source,
    name_of,
    source_of,
)

BUFFER_BYTES = 4 << 20
# Counted for each record besides its value, so that tiny records are bounded in number too.
RECORD_OVERHEAD = 64


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int = 0


class Fetched(NamedTuple):
    """Consecutive records of one partition."""

    topic: str
    partition: int
    records: list[Record]
    size: int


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
        times = map(itemgetter(1), map(Message.timestamp, messages))
        records: Any = list(map(_record, zip(repeat(partition), *columns, times)))
        return Fetched(topic, partition, records, size)


class InputReader(PartitionReader):
    """Reads the given partitions without joining `group`, whose offsets it never moves itself."""

    def __init__(
        self, settings: Settings, group: str, offsets: Mapping[Source, int], brief: bool = False
    ) -> None:
        """A `brief` reader is for catching up once, and does not linger at a partition's end."""
        properties: dict[str, Any] = {
            "group.id": group,
            "auto.offset.reset": "error",
            "queued.max.messages.kbytes": BUFFER_BYTES >> 10,
            "queued.min.messages": 4 * PULL_RECORDS,
            "fetch.wait.max.ms": 20 if brief else 500,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
            "reconnect.backoff.max.ms": 1000,
        }
        super().__init__(settings, properties)
        self._buffers: dict[Source, _Buffer] = {}
        self.group_metadata = self._consumer.consumer_group_metadata()
        self.add(offsets)

    def add(self, offsets: Mapping[Source, int]) -> None:
        self._buffers.update({source: _Buffer(source, at) for source, at in offsets.items()})
        self.assign(offsets)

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
        return sum(max(self.high_offset(each) - at, 0) for each, at in self.positions.items())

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
        messages = self.poll(timeout)
        for source, consecutive in groupby(messages, source_of) if len(self._buffers) > 1 else ():
            self._buffers[source].extend(list(consecutive))
        if messages and len(self._buffers) == 1:
            self._buffers[source_of(messages[0])].extend(messages)
        while self._ends:
            source, end = self._ends.popitem()
            buffer = self._buffers[source]
            # Transaction markers take offsets too, so the end can lie beyond the last record.
            buffer.at_end, buffer.fetched = end >= buffer.fetched, max(buffer.fetched, end)

    def _hold_back_full_buffers(self) -> None:
        # Unlike pause and resume, assigning again states the offset to go on from.
        for source, buffer in self._buffers.items():
            if buffer.size > BUFFER_BYTES and not buffer.paused:
                self.unassign([source])
                buffer.paused = True
            elif buffer.size < BUFFER_BYTES // 2 and buffer.paused:
                self.assign({source: buffer.fetched})
                buffer.paused = False


def _offset(message: Any) -> int:
    return int(message.offset())


def _timestamp(message: Message) -> int:
    return message.timestamp()[1]

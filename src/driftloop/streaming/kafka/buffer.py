"""What has been fetched from one partition and not yet taken."""

import struct
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from driftloop.reading.record_columns import OFFSET, SIZE, TIMESTAMP, Records
from driftloop.streaming.kafka.reader import Source

# Counted for each record besides its value, so that tiny records are bounded in number too.
RECORD_OVERHEAD = 64
_NO_NUMBERS = np.zeros((4, 0), np.int64)


class Buffer:
    def __init__(self, source: Source, offset: int) -> None:
        self.source = source
        self.records = Records([], [], _NO_NUMBERS)
        self.count = self.size = 0
        # The offsets below which everything has been taken, and fetched.
        self.position = self.fetched = offset
        # The partition's last offset when nothing more could be read: past open transactions.
        self.exhausted_at = -1
        self.paused = False

    def skip_to(self, offset: int) -> None:
        """Transaction markers take offsets too, so the end can lie beyond the last record."""
        self.fetched = offset
        if not self.count:
            self.position = offset

    def extend(self, messages: list[Any], with_headers: bool) -> None:
        """Column by column, so that no Python code runs per record."""
        records, count, first = self.records, len(messages), messages[0].offset()
        self.fetched = messages[-1].offset() + 1
        has_gaps = self.fetched - first > count
        sizes, column = list(map(len, messages)), struct.Struct(f"{count}q").pack
        # Packing is twice as fast as NumPy's reading of a list. The order is that of the rows.
        columns = (
            struct.pack("q", self.source[1]) * count,
            column(*(map(Message.offset, messages) if has_gaps else range(first, self.fetched))),
            column(*map(itemgetter(1), map(Message.timestamp, messages))),
            column(*sizes),
        )
        numbers = np.ndarray((4, count), np.int64, b"".join(columns))
        records.keys += map(Message.key, messages)
        records.values += map(Message.value, messages)
        records.decoded = np.concatenate([records.decoded, np.empty(count, object)])
        if with_headers:
            records.headers = records.headers or [None] * self.count
            records.headers += map(Message.headers, messages)  # type: ignore[arg-type]
        if self.count:
            records.numbers = np.concatenate([records.numbers, numbers], axis=1)
        else:
            records.numbers, self.position = numbers, first
        self.count += count
        self.size += sum(sizes) + count * RECORD_OVERHEAD

    def timestamp(self, place: int) -> int:
        """In milliseconds."""
        return self.records.numbers.item(TIMESTAMP, place)

    def count_within(self, max_bytes: int) -> int:
        """At least one, if there is any."""
        if self.count <= 1 or self.size <= max_bytes:
            return self.count
        sizes = self.records.numbers[SIZE, : max_bytes // RECORD_OVERHEAD] + RECORD_OVERHEAD
        return max(int(sizes.cumsum().searchsorted(max_bytes, "right")), 1)

    def count_before(self, offset: int) -> int:
        return int(self.records.numbers[OFFSET].searchsorted(offset))

    def cut(self, count: int) -> Records:
        records = self.records
        if count >= self.count:
            self.records = Records([], [], _NO_NUMBERS)
            self.count, self.size, self.position = 0, 0, self.fetched
            return records
        taken = records[:count]
        for column in (records.keys, records.values, records.headers or []):
            del column[:count]
        records.numbers, records.decoded = records.numbers[:, count:], records.decoded[count:]
        self.count -= count
        self.size -= int(taken.numbers[SIZE].sum()) + count * RECORD_OVERHEAD
        self.position = records.numbers.item(OFFSET, 0)
        return taken

"""Many records, held as columns. Making an object of each would cost as much as reading it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.columns import taken
from driftloop.reading.records import Headers, Record, RecordLike

Ints = NDArray[np.int64]

# The rows of `Records.numbers`. A size is the value's, in bytes.
PARTITION, OFFSET, TIMESTAMP, SIZE = range(4)
NO_TIMESTAMP = -(2**63)


class Records(Sequence[Record]):
    """A `Record` is made only when one is asked for.

    `decoded` holds the values that were read for their times, until their turn comes. A slice
    shares it with the whole.
    """

    __slots__ = ("decoded", "headers", "keys", "numbers", "values")

    def __init__(
        self,
        keys: list[bytes | None],
        values: list[bytes | None],
        numbers: Ints,
        headers: list[Headers | None] | None = None,
        decoded: NDArray[np.object_] | None = None,
    ) -> None:
        self.decoded = np.empty(len(values), object) if decoded is None else decoded
        self.keys, self.values, self.numbers, self.headers = keys, values, numbers, headers

    @staticmethod
    def of(records: Iterable[RecordLike]) -> "Records":
        if isinstance(records, Records):
            return records
        given = list(records)
        values = [each.value for each in given]
        times = (getattr(each, "timestamp", None) for each in given)
        numbers = [
            [each.partition for each in given],
            [each.offset for each in given],
            [NO_TIMESTAMP if each is None else each for each in times],
            [len(each or b"") for each in values],
        ]
        headers = [getattr(each, "headers", None) for each in given]
        return Records([each.key for each in given], values, np.array(numbers, np.int64), headers)

    @staticmethod
    def empty(first: int, count: int) -> "Records":
        """For the rows of a file, which have only their places."""
        numbers = np.zeros((4, count), np.int64)
        numbers[OFFSET], numbers[TIMESTAMP] = np.arange(first, first + count), NO_TIMESTAMP
        return Records([None] * count, [None] * count, numbers)

    @staticmethod
    def joined(parts: Sequence["Records"]) -> "Records":
        if len(parts) == 1:
            return parts[0]
        keys = list(chain.from_iterable(part.keys for part in parts))
        values = list(chain.from_iterable(part.values for part in parts))
        numbers = np.concatenate([part.numbers for part in parts], axis=1)
        joined = Records(keys, values, numbers, None, np.concatenate([p.decoded for p in parts]))
        if any(part.headers for part in parts):
            joined.headers = list(chain.from_iterable(part._headers() for part in parts))
        return joined

    def __len__(self) -> int:
        return len(self.values)

    @overload
    def __getitem__(self, at: int) -> Record: ...
    @overload
    def __getitem__(self, at: slice) -> "Records": ...
    def __getitem__(self, at: int | slice) -> "Record | Records":
        if isinstance(at, slice):
            headers = self.headers and self.headers[at]
            numbers, decoded = self.numbers[:, at], self.decoded[at]
            return Records(self.keys[at], self.values[at], numbers, headers, decoded)
        key, value, own = self.keys[at], self.values[at], self.headers[at] if self.headers else None
        partition, offset, time, _ = self.numbers[:, at].tolist()
        return Record(partition, offset, key, value, None if time == NO_TIMESTAMP else time, own)

    def __iter__(self) -> Iterator[Record]:
        partitions, offsets, times = self.numbers[:SIZE].tolist()
        if NO_TIMESTAMP in times:
            times = [None if each == NO_TIMESTAMP else each for each in times]
        fields = zip(
            partitions, offsets, self.keys, self.values, times, self._headers(), strict=True
        )
        return map(tuple.__new__, repeat(Record), fields)

    def pick(self, places: NDArray[Any]) -> "Records":
        keys, values = taken(self.keys, places), taken(self.values, places)
        headers = self.headers and taken(self.headers, places)
        numbers, decoded = self.numbers.take(places, axis=1), self.decoded.take(places)
        return Records(keys, values, numbers, headers, decoded)

    def texts(self) -> list[bytes]:
        """The values, with an empty one for each tombstone."""
        values: list[Any] = self.values
        return values if all(values) else [each or b"" for each in values]

    def _headers(self) -> Iterable[Headers | None]:
        return self.headers or repeat(None, len(self.values))

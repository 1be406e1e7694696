"""The records that await publishing on one topic."""

from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from driftloop.kernels.arrays import Ints
from driftloop.loop.runs import Key, Run
from driftloop.reading.records import Headers

MAX_OUTPUT_BYTES = 900_000
_MOST_PLAIN_BYTES = 32 * 2**20

# A key and a value; and headers too, on a topic that has them.
Message = tuple[Any, ...]
_Block = tuple[bytes, list[int]]


class Compressed(Collection[Message]):
    """Messages too large to hold at once. They are expanded a block at a time."""

    def __init__(self, keys: list[Key], blocks: list[_Block], headers: list[Headers]) -> None:
        self._keys, self._blocks, self._headers = keys, blocks, headers

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, message: object) -> bool:
        return any(message == each for each in self)

    def __iter__(self) -> Iterator[Message]:
        return _zip(self._keys, self._values(), self._headers)

    def _values(self) -> Iterator[bytes]:
        for block, bounds in self._blocks:
            text = _zstd().decompress(block, bounds[-1], asbytes=True)
            yield from (text[a:b] for a, b in pairwise(bounds))


class Channel:
    """The records for one topic. With `arrays`, rows that share a cause and a key share one."""

    def __init__(self, arrays: bool) -> None:
        self._arrays = arrays
        self._keys: list[Key] = []
        self._values: list[bytes] = []
        self._headers: list[Headers] = []
        self._blocks: list[_Block] = []
        self._open: list[bytes | memoryview] = []
        self._open_for: tuple[object, Key, Headers | None] = None, None, None
        self._bytes = self._open_bytes = 0

    def add(
        self, cause: object, key: Key, row: bytes | memoryview, headers: Headers | None = None
    ) -> None:
        """Either every row of a channel has `headers`, or none has."""
        if not self._arrays:
            self._extend([key], [bytes(row)], len(row), headers)
            return
        sharing = cause, key, headers
        if sharing != self._open_for or self._open_bytes + len(row) + 2 > MAX_OUTPUT_BYTES:
            self.seal()
        self._open.append(row)
        self._open_for, self._open_bytes = sharing, self._open_bytes + len(row) + 1

    def add_many(self, run: Run, rows: memoryview, bounds: Ints) -> None:
        """Add a run's `rows`, which start at `bounds` and are each followed by a comma."""
        keys, partitions, offsets = run.keys, run.partitions, run.offsets
        if not self._arrays:
            # JSON holds no line break, and splitting at one is far faster than slicing.
            np.asarray(rows)[bounds[1:] - 1] = ord("\n")
            text = bytes(rows[: bounds[-1] - 1])
            self._extend(keys, text.split(b"\n"), len(text))
            return
        changes = np.flatnonzero(np.diff(offsets) | np.diff(partitions)) + 1
        for first, end in pairwise([0, *changes.tolist(), len(keys)]):
            cause = int(partitions[first]), int(offsets[first])
            fits = self._open_bytes + bounds[end] - bounds[first] < MAX_OUTPUT_BYTES
            for a, b in [(first, end)] if fits else pairwise(range(first, end + 1)):
                self.add(cause, keys[first], rows[bounds[a] : bounds[b] - 1])

    def add_whole(self, key: Key, value: bytes, headers: Headers | None) -> None:
        """A record that joins no array."""
        self.seal()
        self._extend([key], [value], len(value), headers)

    def seal(self) -> None:
        """Close the open array. Only between input records, or batching would show."""
        if self._open:
            _, key, headers = self._open_for
            self._extend([key], [b"[%b]" % b",".join(self._open)], self._open_bytes, headers)
            self._open, self._open_bytes = [], 0

    def take(self) -> Collection[Message]:
        if self._blocks and self._values:
            self._compress()
        keys, values, headers, blocks = self._keys, self._values, self._headers, self._blocks
        self._keys, self._values, self._headers, self._blocks, self._bytes = [], [], [], [], 0
        return Compressed(keys, blocks, headers) if blocks else list(_zip(keys, values, headers))

    def _extend(
        self, keys: list[Key], values: list[bytes], size: int, headers: Headers | None = None
    ) -> None:
        if headers is not None:
            self._headers.append(headers)
        self._keys += keys
        self._values += values
        self._bytes += size
        if self._bytes > _MOST_PLAIN_BYTES:
            self._compress()

    def _compress(self) -> None:
        block = _zstd().compress(b"".join(self._values), asbytes=True)
        self._blocks.append((block, [0, *accumulate(map(len, self._values))]))
        self._values, self._bytes = [], 0


def _zip(keys: list[Key], values: Iterable[bytes], headers: list[Headers]) -> Iterator[Message]:
    return zip(keys, values, *([headers] if headers else []), strict=True)


def _zstd() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd")

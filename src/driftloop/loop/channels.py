"""The records that await publishing on one topic."""

from collections.abc import Collection, Iterator
from itertools import accumulate, chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from driftloop.kernels.arrays import Ints
from driftloop.loop.runs import Key, Run
from driftloop.reading.records import Headers

MAX_OUTPUT_BYTES = 900_000
_MOST_PLAIN_BYTES = 32 * 2**20
_FEW_MESSAGES = 256

# A key and a value; and headers too, on a topic that has them.
Message = tuple[Any, ...]
_Block = tuple[bytes, list[int]]


class _Lines(NamedTuple):
    """Several values. They are split as they are sent, so that few objects live at a time."""

    text: bytes


class Messages(Collection[Message]):
    """Those too large to hold at once are in `blocks`, and are expanded a block at a time."""

    def __init__(
        self,
        keys: list[Key],
        blocks: list[_Block],
        rest: list[bytes | _Lines],
        headers: list[Headers],
    ) -> None:
        self._keys, self._blocks, self._rest, self._headers = keys, blocks, rest, headers

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, message: object) -> bool:
        return any(message == each for each in self)

    def __iter__(self) -> Iterator[Message]:
        values = chain.from_iterable(chain(map(_expanded, self._blocks), _split(self._rest)))
        return zip(self._keys, values, *([self._headers] if self._headers else []), strict=True)

    def columns(self) -> Iterator[tuple[list[Key], list[bytes]]] | None:
        """The keys and values, some at a time; None unless that is all there is to them."""
        return None if self._blocks or self._headers else self._columns()

    def _columns(self) -> Iterator[tuple[list[Key], list[bytes]]]:
        done = 0
        for values in _split(self._rest):
            yield self._keys[done : (done := done + len(values))], values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Messages | list) and list(self) == list(other)


class Channel:
    """The records for one topic. With `arrays`, rows that share a cause and a key share one."""

    def __init__(self, arrays: bool) -> None:
        self._arrays = arrays
        self._keys: list[Key] = []
        self._values: list[bytes | _Lines] = []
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
            self._extend(keys, [_Lines(text)], len(text))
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
        if not self._keys:
            return []
        keys, values, headers, blocks = self._keys, self._values, self._headers, self._blocks
        self._keys, self._values, self._headers, self._blocks, self._bytes = [], [], [], [], 0
        messages = Messages(keys, blocks, values, headers)
        return messages if blocks or len(keys) > _FEW_MESSAGES else list(messages)

    def _extend(
        self,
        keys: list[Key],
        values: list[bytes | _Lines],
        size: int,
        headers: Headers | None = None,
    ) -> None:
        if headers is not None:
            self._headers.append(headers)
        self._keys += keys
        self._values += values
        self._bytes += size
        if self._bytes > _MOST_PLAIN_BYTES:
            self._compress()

    def _compress(self) -> None:
        values = list(chain.from_iterable(_split(self._values)))
        block = _zstd().compress(b"".join(values), asbytes=True)
        self._blocks.append((block, [0, *accumulate(map(len, values))]))
        self._values, self._bytes = [], 0


def _split(values: list[bytes | _Lines]) -> Iterator[list[bytes]]:
    for kind, group in groupby(values, type):
        some: list[Any] = list(group)
        yield from (each.text.split(b"\n") for each in some) if kind is _Lines else (some,)


def _expanded(block: _Block) -> Iterator[bytes]:
    packed, bounds = block
    text = _zstd().decompress(packed, bounds[-1], asbytes=True)
    return (text[a:b] for a, b in pairwise(bounds))


def _zstd() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd")

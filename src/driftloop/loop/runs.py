"""Valid rows on their way to the engine. What is seldom needed stays as JSON until it is."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from driftloop.kernels.arrays import Codes, Floats2, Ints
from driftloop.reading.mapping import Features
from driftloop.reading.records import Headers, Id

Key = bytes | None


class Ids:
    """Made from `lines`, each a JSON value that ends in a newline."""

    # The same ids as an Arrow array, if they came as one.
    column: Any = None

    def __init__(self, lines: bytes) -> None:
        self.lines = lines

    @classmethod
    def of(cls, values: list[Id]) -> "Ids":
        # Indenting puts a line break between the items, and JSON has none within one.
        ids = cls(orjson.dumps(values, option=orjson.OPT_INDENT_2)[4:-1].replace(b",\n  ", b"\n"))
        ids.values = values
        return ids

    @cached_property
    def values(self) -> list[Id]:
        values: list[Id] = orjson.loads(b"[%b]" % self.lines[:-1].replace(b"\n", b","))
        return values


class Spans(NamedTuple):
    data: bytearray
    starts: Ints
    stops: Ints

    def cut(self) -> list[bytes]:
        data, bounds = bytes(self.data), zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        return [data[start:stop] for start, stop in bounds]


class Extras(NamedTuple):
    """What a row passes on to its request and its prediction. The model sees none of it."""

    shown: dict[str, Any] | None
    copied: dict[str, Any] | None
    headers: Headers


class Run(NamedTuple):
    """Rows in order, all of one schema."""

    rows: Floats2
    codes: Codes
    ids: Ids
    keys: list[Key]
    offsets: Ints
    indexes: Ints
    features: Sequence[Features] | Spans
    partitions: Ints
    # Only if the mapping asks for any.
    extras: Sequence[Extras] | None = None

    def part(self, rows: slice) -> "Run":
        kept = self.features
        if isinstance(kept, Spans):
            kept = Spans(kept.data, kept.starts[rows], kept.stops[rows])
        else:
            kept = kept[rows]
        ids, places = Ids.of(self.ids.values[rows]), (self.offsets[rows], self.indexes[rows])
        rest = self.partitions[rows], self.extras and self.extras[rows]
        return Run(self.rows[rows], self.codes[rows], ids, self.keys[rows], *places, kept, *rest)

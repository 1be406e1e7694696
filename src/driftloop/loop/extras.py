"""What a row passes on to its request and its prediction."""

from collections.abc import Sequence
from typing import Any, overload

from driftloop.kernels.arrays import Ints
from driftloop.loop.outputs import passed_headers, shortened
from driftloop.loop.runs import Extras
from driftloop.reading.mapping import Reader
from driftloop.reading.records import RecordLike


def extras_of(reader: Reader, row: Any, record: RecordLike) -> Extras:
    mapping = reader.mapping
    shown, copied = (
        shortened(reader.pick(paths, row, record)) if paths else None
        for paths in (mapping.show, mapping.copy)
    )
    return Extras(shown, copied, passed_headers(record, mapping))


class ScannedExtras(Sequence[Extras]):
    """Those of scanned rows. A record is decoded only if one of its rows is looked at."""

    def __init__(
        self, reader: Reader, records: Sequence[RecordLike], sources: Ints, indexes: Ints
    ) -> None:
        self._reader, self._records = reader, records
        self._sources, self._indexes = sources, indexes
        self._decoded: tuple[int, list[Any]] = -1, []

    def __len__(self) -> int:
        return len(self._sources)

    @overload
    def __getitem__(self, at: int) -> Extras: ...
    @overload
    def __getitem__(self, at: slice) -> "ScannedExtras": ...
    def __getitem__(self, at: int | slice) -> "Extras | ScannedExtras":
        reader = self._reader
        if isinstance(at, slice):
            return ScannedExtras(reader, self._records, self._sources[at], self._indexes[at])
        source = int(self._sources[at])
        record = self._records[source]
        if not (reader.mapping.show or reader.mapping.copy):
            return extras_of(reader, None, record)
        if self._decoded[0] != source:
            self._decoded = source, reader.rows(record)
        return extras_of(reader, self._decoded[1][self._indexes[at]], record)

"""A source's rows as a worker's reader finds them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from driftloop.encoding.classes import read_label
from driftloop.encoding.columns import Categories, Label
from driftloop.encoding.table import ColumnTable, RowTable, Table
from driftloop.encoding.values import is_missing
from driftloop.errors import InvalidValue, SourceError
from driftloop.evaluation.inputs.events import EventFile, FileOptions
from driftloop.evaluation.leaks import SAMPLE_ROWS, giveaways, joined
from driftloop.loop.status import about_lookups
from driftloop.reading.batch import RowBatch
from driftloop.reading.config import WHOLE_EVENT, EventMapping
from driftloop.reading.mapping import OddRow, Reader
from driftloop.reading.record_columns import Records
from driftloop.sources.base import Batch, categories, recode
from driftloop.sources.files import FileSource

_SAMPLE_CELLS = 200_000
# Few enough to be still in the processor's cache when they are learned.
_CHUNK_ROWS = 8192
_NO_FEATURES = "The settings leave no column as a feature. Check use and ignore in [instances]."

Piece = RowBatch | OddRow


@dataclass(frozen=True)
class Pieces:
    """Consecutive rows. Its length is their number."""

    pieces: list[Piece]

    def __len__(self) -> int:
        return sum(map(_size, self.pieces))

    def valid(self) -> Iterator[RowBatch]:
        return (each for each in self.pieces if isinstance(each, RowBatch))


class MappedSource:
    """With `keep_id`, a table's `id` column is a feature, as when `produce` sends the table."""

    def __init__(self, file: EventFile, options: FileOptions, keep_id: bool = False) -> None:
        self.file, self.mapping, self._options = file, file.mapping, options
        whole = file.is_table and not file.by_rows and self.mapping.features_field == WHOLE_EVENT
        self._keep_id = keep_id and whole
        self._notes: list[str] = []
        self._leaks: list[str] | None = None

    @property
    def warnings(self) -> list[str]:
        return [*self.file.source.notes, *self.file.notes, *self._notes, *(self._leaks or ())]

    def batches(self) -> Iterator[Pieces]:
        """The rows from the start."""
        own = replace(self.mapping, features_field="features") if self._keep_id else self.mapping
        reader, left = Reader(own, ""), self._options.rows
        groups = (
            self._of_table(reader) if self.file.is_table else map(reader.read, self.file.lines())
        )
        sample: list[Batch] = []
        for group in groups:
            pieces = _first(group, left)
            self._notes = [*skipped(reader.skipped), *about_lookups(reader)]
            if self._leaks is None and isinstance(self.file.source, FileSource):
                _add_to_sample(sample, pieces)
            yield pieces
            if left is not None and not (left := left - len(pieces)):
                break
        if self._leaks is None:
            labels = categories(label for each in sample for label in each.label_values())
            self._leaks = giveaways(joined(sample), labels)

    def _of_table(self, reader: Reader) -> Iterator[Iterable[Piece]]:
        offset = 0
        for whole in self.file.batches():
            for start in range(0, len(whole), _CHUNK_ROWS):
                batch = whole[start : start + _CHUNK_ROWS]
                table = self.file.as_events(batch, wrapped=self._keep_id)
                pieces = list(reader.read_table(table, Records.empty(offset, len(batch))))
                if not (offset or self.file.by_rows or any(map(_has_features, pieces))):
                    raise SourceError(f"{self.file.source.name}: {_NO_FEATURES}")
                yield pieces
                offset += len(batch)


def as_rows(batch: Batch) -> Iterator[Piece]:
    """A source's batch, under no mapping."""
    reader = Reader(EventMapping(), "")
    for start in range(0, len(batch), _CHUNK_ROWS):
        some = batch[start : start + _CHUNK_ROWS]
        table = ColumnTable({"features": some.table, "label": some.labels}, len(some))
        yield from reader.read_table(table, Records.empty(start, len(some)))


def as_batch(rows: RowBatch) -> Batch:
    """For those who take rows as a source gives them."""
    members = _members(rows.features)
    return Batch(rows.features.rows() if members is None else members, labels_of(rows))


def labels_of(rows: RowBatch) -> Categories:
    """Less the values that cannot be labels."""
    return recode(rows.labels, map(_label, rows.labels.values))


def _members(table: Table) -> dict[str, Any] | None:
    members = {} if isinstance(table, RowTable) else {n: table.member(n) for n in table.names()}
    are_columns = (
        isinstance(c, Categories) or getattr(c, "dtype", 0) == np.float64 for c in members.values()
    )
    return members if members and all(are_columns) else None


def _label(value: Any) -> Label | None:
    try:
        return None if is_missing(value) else read_label(value)
    except InvalidValue:
        return None


def _size(piece: Piece) -> int:
    return len(piece) if isinstance(piece, RowBatch) else 1


def _has_features(piece: Piece) -> bool:
    return not isinstance(piece, RowBatch) or bool(piece.features.names())


def _first(pieces: Iterable[Piece], most: int | None) -> Pieces:
    kept, left = list[Piece](), np.inf if most is None else most
    for piece in pieces:
        if left <= 0:
            break
        kept.append(
            piece[: int(left)] if isinstance(piece, RowBatch) and len(piece) > left else piece
        )
        left -= _size(piece)
    return Pieces(kept)


def _add_to_sample(sample: list[Batch], pieces: Pieces) -> None:
    """The first rows are looked at for features that give the label away."""
    for piece in pieces.valid():
        width = len(piece.features.take(slice(1)).names())
        if (room := min(SAMPLE_ROWS, _SAMPLE_CELLS // (1 + width)) - sum(map(len, sample))) <= 0:
            return
        sample.append(as_batch(piece[:room]))


def skipped(counts: Mapping[str, int]) -> list[str]:
    found = ", ".join(f"{reason} {count:,}" for reason, count in counts.items() if count)
    return [f"Records were skipped: {found}."] if found else []

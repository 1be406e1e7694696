"""Batches of the features and labels that a worker would find in a source."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from driftloop.encoding.classes import ClassEncoder, label_key, read_label
from driftloop.encoding.columns import Label
from driftloop.encoding.values import flatten, is_missing
from driftloop.errors import InvalidValue, SourceError
from driftloop.evaluation.inputs.events import NOWHERE, EventFile, FileOptions, plain_id
from driftloop.evaluation.leaks import SAMPLE_ROWS, giveaways, joined
from driftloop.labelling.policy import Policy
from driftloop.reading.config import WHOLE_EVENT
from driftloop.reading.mapping import Reader, id_from_position
from driftloop.reading.records import Id, Record, Relabel, read_id
from driftloop.sources.base import Batch, categories
from driftloop.sources.files import FileSource

_SAMPLE_CELLS = 200_000


class Place(NamedTuple):
    """What a row's prediction says of the row."""

    id: Id
    offset: int
    position: int
    copied: dict[str, Any] | None = None


@dataclass(frozen=True)
class MappedBatch(Batch):
    """A row that the reader refused has its `InvalidValue` in place of its features."""

    places: Sequence[Place] = ()


class MappedSource:
    """Tables stay in columns, unless the mapping has to see each row.

    With `keep_id`, a table's `id` column is a feature, as it is when `produce` sends the table.
    """

    def __init__(self, file: EventFile, options: FileOptions, keep_id: bool = False) -> None:
        self.file, self.mapping, self._options = file, file.mapping, options
        self._keep_id = keep_id and self.mapping.features_field == WHOLE_EVENT
        self._notes: list[str] = []
        self._leaks: list[str] | None = None

    @property
    def warnings(self) -> list[str]:
        return [*self.file.source.notes, *self.file.notes, *self._notes, *(self._leaks or ())]

    def batches(self, placed: bool = False) -> Iterator[Batch]:
        """The rows from the start. With `placed`, each batch is a `MappedBatch`."""
        self._notes = []
        by_rows = self.file.by_rows or not self.file.is_table
        batches = self._read_rows() if by_rows else self._read_columns(placed)
        return self._sampled(batches) if self._leaks is None else batches

    def _read_columns(self, placed: bool) -> Iterator[Batch]:
        mapping, offset = self.mapping, 0
        reader = Reader(replace(mapping, id_field=NOWHERE) if self._keep_id else mapping, "")
        for batch in self.file.batches():
            features: Any = batch.features
            if isinstance(features, list):
                features = [_chosen(reader, row) for row in features]
            else:
                features = {name: features[c] for c, name in reader.columns(features).items()}
                if not features:
                    raise SourceError(f"{self.file.source.name}: {_NO_FEATURES}")
            places = list(_places(batch, mapping.id_field, offset)) if placed else ()
            yield MappedBatch(features, batch.labels, places)
            offset += len(batch)

    def _read_rows(self) -> Iterator[Batch]:
        rows, left = _Rows(Reader(self.mapping, "")), self._options.rows
        for group in self.file.values():
            if read := list(islice(rows.read(group), left)):
                features, labels, places = zip(*read, strict=True)
                yield MappedBatch(list(features), categories(labels), places)
            self._notes = rows.notes()
            if left is not None and not (left := left - len(read)):
                return

    def _sampled(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Look at the first rows for features that give the label away."""
        parts: list[Batch] = []
        labels: list[Label | None] = []
        room = SAMPLE_ROWS if isinstance(self.file.source, FileSource) else 0
        for batch in batches:
            if len(labels) < room:
                first = batch[:1].dicts()[0]
                room = min(room, _SAMPLE_CELLS // (1 + len(first) if type(first) is dict else 1))
                parts.append(batch[: max(room - len(labels), 0)])
                labels += parts[-1].label_values()
            yield batch
        self._leaks = giveaways(joined(parts), categories(labels))


_NO_FEATURES = "The settings leave no column as a feature. Check use and ignore in [instances]."


def _chosen(reader: Reader, row: dict[str, Any]) -> Any:
    mapping = reader.mapping
    if not (mapping.use or mapping.ignore or mapping.show or mapping.id_field in row):
        return row
    try:
        flat = flatten(row)
    except InvalidValue as error:
        return error
    return {name: flat[column] for column, name in reader.columns(flat).items()}


def _places(batch: Batch, id_field: str, first: int) -> Iterator[Place]:
    features = batch.features
    if not isinstance(features, list):
        features = {id_field: features[id_field]} if id_field in features else {}
    for offset, row in enumerate(Batch(features, batch.labels).dicts(), first):
        try:
            identifier = read_id(plain_id(row.get(id_field)), id_field)
        except InvalidValue:
            identifier = None
        if identifier is None:
            identifier = id_from_position(Record(0, offset, None, None), 0)
        yield Place(identifier, offset, 0)


class _Rows:
    """Takes records through the reader, as a worker's loop does."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._classes = reader, ClassEncoder()
        self._classes.accept_only(reader.mapping.classes)
        self._recent: OrderedDict[str, Any] = OrderedDict()
        self._repeats = 0

    def read(self, group: list[tuple[Record, Any]]) -> Iterator[tuple[Any, Label | None, Place]]:
        reader = self._reader
        for record, value in group:
            rows = reader.rows(record) if value is None else reader.events(value)
            for index, row in enumerate(rows):
                if not reader.skips(row):
                    yield self._read(row.row if type(row) is Relabel else row, record, index)

    def _read(self, row: Any, record: Record, index: int) -> tuple[Any, Label | None, Place]:
        reader = self._reader
        try:
            identifier, features, label = reader.instance(row, record, index)
            if type(label) is float and reader.label_field in reader.mapping.nominal:
                label = label if label.is_integer() or is_missing(label) else str(label)
            label = None if is_missing(label) else read_label(label)
            if reader.mapping.classes:
                self._classes.find(label)
        except InvalidValue as error:
            return error, None, Place("", record.offset, index)
        copied = reader.pick(reader.mapping.copy, row, record) if reader.mapping.copy else None
        return (
            features,
            self._once(identifier, label),
            Place(identifier, record.offset, index, copied),
        )

    def _once(self, identifier: Id, label: Label | None) -> Label | None:
        """An event that comes again with the same label is predicted, but not learned or scored."""
        if label is None:
            return None
        name, key = str(identifier), label_key(label)
        if self._recent.get(name) == key:
            self._repeats += 1
            return None
        self._recent[name] = key
        if len(self._recent) > Policy.window:
            self._recent.popitem(last=False)
        return label

    def notes(self) -> list[str]:
        repeats = f"{self._repeats:,} rows repeat an earlier id and label, which count only once."
        return [*skipped(self._reader.skipped), *[repeats] * bool(self._repeats)]


def skipped(counts: Mapping[str, int]) -> list[str]:
    found = ", ".join(f"{reason} {count:,}" for reason, count in counts.items() if count)
    return [f"Records were skipped: {found}."] if found else []

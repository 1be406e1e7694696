"""The one reader: from a record to the id, features and label that an `EventMapping` names."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.classes import MAX_LABEL_BYTES, read_label
from driftloop.encoding.columns import Label
from driftloop.encoding.times import epoch_seconds
from driftloop.encoding.values import is_missing
from driftloop.errors import InvalidValue
from driftloop.reading.choice import FeatureChoice
from driftloop.reading.choice import Features as Features
from driftloop.reading.config import (
    FEATURE_TYPES,
    KAFKA_HEADER,
    KAFKA_KEY,
    KAFKA_TIMESTAMP,
    EventMapping,
)
from driftloop.reading.events import Events, is_answer
from driftloop.reading.formats import Decoder
from driftloop.reading.formats.arrow import is_arrow
from driftloop.reading.keys import decode_key
from driftloop.reading.paths import covers as covers
from driftloop.reading.paths import is_too_deep, lookup
from driftloop.reading.plain_labels import PlainLabels, answers_in, labels_in
from driftloop.reading.record_columns import TIMESTAMP, Records
from driftloop.reading.records import (
    MAX_ID,
    SKIPS,
    Id,
    RecordLike,
    Relabel,
    Skipped,
    as_object,
    read_id,
)
from driftloop.reading.schemas import Schemas

_MOST_BYTES_READ_AHEAD = 4 * 2**20
_SURELY_SHORT = MAX_LABEL_BYTES // 4


class LabelRow(NamedTuple):
    id: Id | None
    # A `Label`; None only if it is withdrawn.
    label: Any
    features: Any
    partition: Any
    # It names this learner, as an answer to one of its requests does.
    addressed: bool
    # The sender's name for this label, which tells a second delivery from a new correction.
    label_id: Id | None = None
    retract: bool = False
    by: str | None = None


class Reader:
    """Reads rows, and raises `InvalidValue` for those that lack what the mapping promises.

    >>> from driftloop.reading.records import Record
    >>> reader = Reader(EventMapping(id_field="@key", envelope="debezium"), "vfdt")
    >>> record = Record(0, 0, b'{"id": 7}', b'{"op": "c", "after": {"amount": 12.5}}')
    >>> [reader.instance(row, record, 0) for row in reader.rows(record)]
    [(7, {'amount': 12.5}, None)]
    """

    def __init__(self, mapping: EventMapping, learner: str, schemas: Schemas | None = None) -> None:
        self.mapping, self._learner, self.decoder = mapping, learner, Decoder(schemas)
        self._events = Events(mapping, False, self.decoder), Events(mapping, True, self.decoder)
        self.field = self._events[0].field
        self.label_field = mapping.label_field
        self.skipped = {skip.reason: 0 for skip in SKIPS}
        self._label_id = mapping.label_id_field or mapping.id_field
        self._label_value = mapping.label_value_field or mapping.label_field
        self._standard_labels = (self._label_id, self._label_value) == ("id", "label") and (
            mapping.label_constant is None
        )
        self._reads_keys = mapping.names(KAFKA_KEY)
        # Records that were decoded for their time, by `id`, until their turn comes.
        self._read_ahead: dict[int, tuple[RecordLike, list[Any]]] = {}
        self._bytes_read_ahead = 0
        self.choice = choice = FeatureChoice(mapping)
        self.use, self.names, self._label_within = choice.use, choice.names, choice.label_within
        # For instances and for labels, by `of_label`.
        self._scan_times: dict[bool, Callable[[Records], NDArray[np.float64]]] = {}

    @property
    def schemas(self) -> Schemas | None:
        return self.decoder.schemas

    def declarations(self) -> dict[str, Any]:
        """The arguments of `FeatureEncoder.declare`."""
        types = {kind: self.names(getattr(self.mapping, kind)) for kind in FEATURE_TYPES}
        return {**types, "embedding": self.mapping.embedding}

    def columns(self, names: Iterable[str]) -> dict[str, str]:
        """The columns of a flat table that are features, each with its feature's name."""
        return self.choice.columns(names)

    def prepare(self, records: Sequence[RecordLike]) -> None:
        """Fetch the records' schemas, or raise `RegistryUnavailable`, before any is read."""
        if self.schemas is not None:
            columns = Records.of(records)
            self.decoder.prepare(columns.values + columns.keys * self._reads_keys)

    def rows(self, record: RecordLike, of_label: bool = False) -> list[Any]:
        """A record's rows: dicts, and any that are `Unreadable`, `Skipped` or a `Relabel`."""
        if self._read_ahead and (found := self._read_ahead.pop(id(record.value), None)):
            self._bytes_read_ahead -= len(record.value or b"")
            if found[0] == record:
                return found[1]
        return self._events[of_label].of_record(record)

    def rows_of_each(self, records: Sequence[RecordLike]) -> list[list[Any]]:
        """The `rows` of some instance records."""
        if self._read_ahead or not records:
            return list(map(self.rows, records))
        return self._events[0].of_records(records)

    def events(self, value: Any, of_label: bool = False) -> list[Any]:
        """Like `rows`, from a value that is decoded already."""
        return self._events[of_label].of_value(value, None)

    def key(self, record: RecordLike) -> Any:
        return decode_key(record.key, self.decoder)

    def skips(self, row: Any) -> bool:
        """Whether a row is to be passed over. If so, it is counted."""
        if type(row) is not Skipped:
            return False
        self.skipped[row.reason] += 1
        return True

    def compile_times(self) -> None:
        """Let `times` use the kernels, which are loaded now, if they can follow the mapping."""
        from driftloop.reading.compiled.outline import BeyondKernels
        from driftloop.reading.compiled.times import TimeScanner

        mapping = self.mapping
        wanted = [(False, mapping, mapping.time_field)]
        # An answer is exempt from the labels' steps, which the kernels do not know.
        if not any(mapping.steps(of_label=True)):
            wanted.append((True, EventMapping(), mapping.label_time_field))
        for of_label, steps, path in wanted:
            with suppress(BeyondKernels):
                if path:
                    self._scan_times[of_label] = TimeScanner(steps, path, self.decoder).times

    def times(self, records: Sequence[RecordLike], of_label: bool = False) -> NDArray[np.float64]:
        """The `time` of each record; NaN where there is none."""
        path = self.mapping.label_time_field if of_label else self.mapping.time_field
        if path == KAFKA_TIMESTAMP:
            stamps = Records.of(records).numbers[TIMESTAMP]
            return np.where(stamps > 0, stamps / 1000, np.nan)
        if of_label not in self._scan_times:
            return np.array([self.time(each, of_label) for each in records], np.float64)
        times = self._scan_times[of_label](Records.of(records))
        for at in np.isinf(times).nonzero()[0].tolist():
            times[at] = self.time(records[at], of_label)
        return times

    def time(self, record: RecordLike, of_label: bool = False) -> float | None:
        """When a record's first row with a time happened, in seconds."""
        path = self.mapping.label_time_field if of_label else self.mapping.time_field
        if path is None or path == KAFKA_TIMESTAMP:
            return self.time_of(None, record, of_label)
        if is_arrow(record.value):
            return self._time_of_table(record, of_label)
        rows = self.rows(record, of_label)
        if self._bytes_read_ahead > _MOST_BYTES_READ_AHEAD:
            self._read_ahead, self._bytes_read_ahead = {}, 0
        if record.value:
            self._read_ahead[id(record.value)] = record, rows
            self._bytes_read_ahead += len(record.value)
        return self._first_time(rows, record, of_label)

    def _time_of_table(self, record: RecordLike, of_label: bool) -> float | None:
        """Its first row nearly always tells, and the others may never have to be decoded."""
        from driftloop.reading.formats.arrow.rows import first_row

        first = None if any(self.mapping.steps(of_label)) else first_row(record.value or b"")
        if first and (seconds := self.time_of(first, record, of_label)) is not None:
            return seconds
        return self._first_time(self.rows(record, of_label), record, of_label)

    def _first_time(self, rows: list[Any], record: RecordLike, of_label: bool) -> float | None:
        for row in rows:
            if (seconds := self.time_of(row, record, of_label)) is not None:
                return seconds
        return None

    def time_of(self, row: Any, record: RecordLike | None, of_label: bool = False) -> float | None:
        """When a row happened, in seconds; None if that is not set, missing or unreadable."""
        path = self.mapping.label_time_field if of_label else self.mapping.time_field
        if path is None:
            return None
        value = self.field(row.row if type(row) is Relabel else row, record, path)
        if path == KAFKA_TIMESTAMP:
            return value / 1000 if value and value > 0 else None
        try:
            seconds = epoch_seconds(value, path)
        except InvalidValue:
            return None
        return None if math.isnan(seconds) else seconds

    def instance(self, row: Any, record: RecordLike, index: int) -> tuple[Id, Features, Any]:
        """An event's id, features and label. The last two are for the encoders to check."""
        event, field = as_object(row), self.mapping.id_field
        identifier = read_id(self.field(event, record, field), field)
        if identifier is None:
            if field != "id":
                raise _absent("event", "id", field, "[instances] id")
            identifier = id_from_position(record, index)
        label = lookup(event, self.label_field)
        if label is None and self._label_within:
            label = lookup(event, self._label_within)
        return identifier, self.choice.of_event(event), label

    def instances(
        self, events: list[dict[str, Any]], records: Sequence[RecordLike]
    ) -> tuple[list[Id], list[Features], list[Any]]:
        """What `instance` gives for each record's only event, as three columns."""
        field, label = self.mapping.id_field, self.label_field
        if self._label_within is None and field.isidentifier() and label.isidentifier():
            ids: list[Any] = [read_id(event.get(field), field) for event in events]
            if None not in ids:
                return ids, self.choice.of_events(events), [event.get(label) for event in events]
        ids, features, labels = map(
            list, zip(*map(self.instance, events, records, repeat(0)), strict=True)
        )
        return ids, features, labels

    def relabel(self, update: Relabel, record: RecordLike, index: int) -> LabelRow:
        """The label that an update gives its row, with the features in case that is not held."""
        identifier, features, label = self.instance(update.row, record, index)
        return LabelRow(identifier, _label(label, self.label_field), features, None, False)

    def label(self, row: Any, record: RecordLike) -> LabelRow | None:
        """A label record's parts; None if it is skipped, or for another learner."""
        if type(row) is not dict and self.skips(row):
            return None
        fields = row if type(row) is dict else as_object(row)
        if not (self._standard_labels or ("id" in fields and self._is_own_form(fields))):
            return self._mapped_label(fields, record)
        learner = fields.get("learner")
        if learner is not None and learner != self._learner:
            return None
        retract = fields.get("retract") is True
        identifier, features = read_id(fields.get("id"), "id"), fields.get("features")
        if identifier is None and (features is None or retract):
            raise _absent("label record", "id", "id", "[labels] id")
        label = None if retract else _label(fields.get("label"), "label")
        sent = None if retract else features, fields.get("partition"), learner is not None
        label_id, by = read_id(fields.get("label_id"), "label_id"), fields.get("by")
        by = by[:MAX_ID] if isinstance(by, str) else None
        return LabelRow(identifier, label, *sent, label_id, retract, by)

    def plain_labels(self, records: Records) -> PlainLabels | None:
        """If each record is one answer to this learner, or each says no more than id and label."""
        rows = None if self._read_ahead else self._events[1].plain_rows(records)
        if not rows or "retract" in (names := set().union(*rows)):
            return None
        if "learner" in names:
            return answers_in(rows, self._learner)
        paths = self._label_id, self._label_value
        in_doubt = not self._standard_labels and names >= {"id", "label"}
        if in_doubt or names & {"by", "label_id", "partition"} or "@" in (p[0] for p in paths):
            return None
        return labels_in(rows, *paths, self.mapping.label_constant)

    def own_features(self, features: Any) -> Features:
        """The features that a label brought along, less those that events would lose."""
        return self.choice.of_root(features)

    def pick(self, paths: Iterable[str], row: Any, record: RecordLike) -> dict[str, Any]:
        """The values at paths that may start at the event or at its features."""
        picked = {}
        for path in paths:
            value = self.field(row, record, path)
            picked[path] = lookup(row, f"{self.choice.root}.{path}") if value is None else value
            if is_too_deep(picked[path]):
                raise InvalidValue(f"{path!r} is nested too deeply to be passed on.", path)
        return picked

    def any_id(self, row: Any, record: RecordLike, of_label: bool) -> Id | None:
        """The id of a refused row, if it has one that can be read."""
        row = row.row if type(row) is Relabel else row
        field = self._label_id if of_label else self.mapping.id_field
        try:
            found = read_id(self.field(row, record, field), field)
            return read_id(lookup(row, "id"), "id") if found is None and of_label else found
        except InvalidValue:
            return None

    def _is_own_form(self, fields: dict[str, Any]) -> bool:
        """Whether a record with an `id`, on a mapped labels topic, is in driftloop's own form."""
        if not ("label" in fields or fields.get("retract") is True):
            return False
        unmapped = self._label_id[0] != "@" and lookup(fields, self._label_id) is None
        constant = self.mapping.label_constant is not None
        unlabelled = not constant and lookup(fields, self._label_value) is None
        return is_answer(fields) or unmapped or unlabelled

    def _mapped_label(self, fields: dict[str, Any], record: RecordLike) -> LabelRow:
        identifier = read_id(self.field(fields, record, self._label_id), self._label_id)
        if identifier is None:
            raise _absent("label record", "id", self._label_id, "[labels] id")
        if fields.get("retract") is True:
            return LabelRow(identifier, None, None, None, False, retract=True)
        value = self.mapping.label_constant
        if value is None:
            value = self.field(fields, record, self._label_value)
        return LabelRow(identifier, _label(value, self._label_value), None, None, False)


def _label(value: Any, field: str) -> Label:
    if type(value) is str and 0 < len(value) <= _SURELY_SHORT:
        return value
    if is_missing(value):
        raise _absent("label record", "label", field, "[labels] label or constant")
    try:
        return read_label(value)
    except InvalidValue as error:
        raise InvalidValue(str(error), field) from None


def id_from_position(record: RecordLike, index: int) -> str:
    return f"{record.partition}-{record.offset}-{index}"


def _absent(what: str, part: str, field: str, setting: str) -> InvalidValue:
    place = "its Kafka key" if field == KAFKA_KEY else repr(field)
    if field.startswith(KAFKA_HEADER):
        place = f"its header {field.removeprefix(KAFKA_HEADER)!r}"
    return InvalidValue(
        f"The {what} has no {part} in {place}. Add one, or set {setting} in driftloop.toml.", field
    )

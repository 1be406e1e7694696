"""The one reader: from a record to the id, features and label that an `EventMapping` names."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from driftloop.encoding.classes import read_label
from driftloop.encoding.columns import Label
from driftloop.encoding.values import describe, flatten, is_missing
from driftloop.errors import InvalidValue
from driftloop.reading.config import (
    ENVELOPE,
    FEATURE_TYPES,
    KAFKA_HEADER,
    KAFKA_KEY,
    KAFKA_TIMESTAMP,
    WHOLE_EVENT,
    EventMapping,
)
from driftloop.reading.events import Events, is_answer
from driftloop.reading.formats import Decoder
from driftloop.reading.keys import decode_key
from driftloop.reading.paths import chooser, lookup
from driftloop.reading.paths import covers as covers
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

Features = dict[str, Any]

_MOST_BYTES_READ_AHEAD = 4 * 2**20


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
        self.mapping, self._learner, self._decoder = mapping, learner, Decoder(schemas)
        self._events = Events(mapping, False, self._decoder), Events(mapping, True, self._decoder)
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
        self._choose_features(mapping)

    def _choose_features(self, mapping: EventMapping) -> None:
        self._root = root = mapping.features_field or "features"
        self.use, ignore = self.names(mapping.use), self.names(mapping.ignore + mapping.show)
        # A model must never see the label, nor learn from the id.
        label, keyed = mapping.label_field, mapping.id_field.startswith(f"{KAFKA_KEY}.")
        reserved = [mapping.id_field.removeprefix(f"{KAFKA_KEY}."), label]
        within_root = [path for path in reserved if covers(root, path)] + reserved[:keyed]
        # In driftloop's own form, `features.label` is a feature like any other.
        self._label_may_be_within = (root, label) != ("features", "label")
        twin = label if self._label_may_be_within else None
        self._wanted = chooser(self.use, ignore + self.names(within_root), twin)
        self._wanted_of_event = chooser(self.use, [*ignore, *reserved, ENVELOPE], label)
        stepped = any(mapping.steps(of_label=False))
        mapped = stepped or mapping.id_field != "id" or self._wanted is not None
        self._whole_event_will_do = mapped and mapping.features_field is None
        self.standard_events = not mapped and root == "features"

    @property
    def schemas(self) -> Schemas | None:
        return self._decoder.schemas

    def names(self, paths: Iterable[str]) -> list[str]:
        """Feature names, from paths that may start at the event or at its features."""
        return [path.removeprefix(self._root + ".") for path in paths]

    def declarations(self) -> dict[str, Any]:
        """The arguments of `FeatureEncoder.declare`."""
        types = {kind: self.names(getattr(self.mapping, kind)) for kind in FEATURE_TYPES}
        return {**types, "embedding": self.mapping.embedding}

    def columns(self, names: Iterable[str]) -> dict[str, str]:
        """The columns of a flat table that are features, each with its feature's name."""
        names, root = list(names), self._root + "."
        if within := {name: name.removeprefix(root) for name in names if name.startswith(root)}:
            return {c: name for c, name in within.items() if not self._wanted or self._wanted(name)}
        wanted = self._wanted_of_event
        return {name: name for name in names if not wanted or wanted(name)}

    def prepare(self, records: Sequence[RecordLike]) -> None:
        """Fetch the records' schemas, or raise `RegistryUnavailable`, before any is read."""
        if self.schemas is not None:
            keys = [record.key for record in records] if self._reads_keys else []
            self._decoder.prepare([record.value for record in records] + keys)

    def rows(self, record: RecordLike, of_label: bool = False) -> list[Any]:
        """A record's rows: dicts, and any that are `Unreadable`, `Skipped` or a `Relabel`."""
        if self._read_ahead and (found := self._read_ahead.pop(id(record), None)):
            self._bytes_read_ahead -= len(record.value or b"")
            return found[1]
        return self._events[of_label].of_record(record)

    def events(self, value: Any, of_label: bool = False) -> list[Any]:
        """Like `rows`, from a value that is decoded already."""
        return self._events[of_label].of_value(value, None)

    def key(self, record: RecordLike) -> Any:
        return decode_key(record.key, self._decoder)

    def skips(self, row: Any) -> bool:
        """Whether a row is to be passed over. If so, it is counted."""
        if type(row) is not Skipped:
            return False
        self.skipped[row.reason] += 1
        return True

    def time(self, record: RecordLike, of_label: bool = False) -> float | None:
        """When a record's first row with a time happened, in seconds."""
        path = self.mapping.label_time_field if of_label else self.mapping.time_field
        if path is None or path == KAFKA_TIMESTAMP:
            return self.time_of(None, record, of_label)
        rows = self.rows(record, of_label)
        if self._bytes_read_ahead > _MOST_BYTES_READ_AHEAD:
            self._read_ahead, self._bytes_read_ahead = {}, 0
        if record.value and (of_label or not self.standard_events or record.value[0] == 0):
            self._read_ahead[id(record)] = record, rows
            self._bytes_read_ahead += len(record.value)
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
            seconds: float = (
                datetime.fromisoformat(value).timestamp()
                if isinstance(value, str)
                else float(value)
            )
            while abs(seconds) >= 1e11 and math.isfinite(seconds):
                seconds /= 1000
        except (TypeError, ValueError):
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
        if label is None and self._label_may_be_within and self.mapping.features_field:
            label = lookup(event, f"{self._root}.{self.label_field}")
        return identifier, self._features(event), label

    def relabel(self, update: Relabel, record: RecordLike, index: int) -> LabelRow:
        """The label that an update gives its row, with the features in case that is not held."""
        identifier, features, label = self.instance(update.row, record, index)
        return LabelRow(identifier, _label(label, self.label_field), features, None, False)

    def label(self, row: Any, record: RecordLike) -> LabelRow | None:
        """A label record's parts; None if it is skipped, or for another learner."""
        if self.skips(row):
            return None
        fields = as_object(row)
        if not (self._standard_labels or self._is_own_form(fields)):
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

    def own_features(self, features: Any) -> Features:
        """The features that a label brought along, less those that events would lose."""
        if type(features) is not dict:
            raise _not_an_object("features", features)
        return features if self._wanted is None else flatten(features, self._wanted)

    def pick(self, paths: Iterable[str], row: Any, record: RecordLike) -> dict[str, Any]:
        """The values at paths that may start at the event or at its features."""
        picked = {path: self.field(row, record, path) for path in paths}
        return {p: lookup(row, f"{self._root}.{p}") if v is None else v for p, v in picked.items()}

    def any_id(self, row: Any, record: RecordLike, of_label: bool) -> Id | None:
        """The id of a refused row, if it has one that can be read."""
        row = row.row if type(row) is Relabel else row
        field = self._label_id if of_label else self.mapping.id_field
        try:
            found = read_id(self.field(row, record, field), field)
            return read_id(lookup(row, "id"), "id") if found is None and of_label else found
        except InvalidValue:
            return None

    def _features(self, event: dict[str, Any]) -> Features:
        features = None if self._root == WHOLE_EVENT else lookup(event, self._root)
        if type(features) is dict:
            return self.own_features(features)
        if self._root == WHOLE_EVENT or self._whole_event_will_do:
            return flatten(event, self._wanted_of_event)
        if features is not None:
            raise _not_an_object(self._root, features)
        raise InvalidValue(
            f"The event has no {self._root!r} object. Add one, or set [instances] features in "
            'driftloop.toml to where the features are ("." for the whole event).',
            self._root,
        )

    def _is_own_form(self, fields: dict[str, Any]) -> bool:
        """Whether a record on a mapped labels topic is in driftloop's own form nonetheless."""
        if "id" not in fields or not ("label" in fields or fields.get("retract") is True):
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


def _not_an_object(field: str, value: Any) -> InvalidValue:
    return InvalidValue(f"{field!r} must be a JSON object, but is {describe(value)}.", field)

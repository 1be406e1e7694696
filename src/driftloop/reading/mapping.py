"""Finds the id, features and label in a row, where an `EventMapping` says that they are."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from driftloop.encoding.classes import read_label
from driftloop.encoding.columns import Label
from driftloop.encoding.values import Wanted, describe, flatten, is_missing
from driftloop.errors import InvalidValue
from driftloop.reading.config import KAFKA_KEY, WHOLE_EVENT, EventMapping
from driftloop.reading.records import Id, RecordLike, as_object, read_id

Features = dict[str, Any]


class LabelRow(NamedTuple):
    id: Id | None
    label: Label
    features: Any
    partition: Any
    # It names this learner, as an answer to one of its requests does.
    addressed: bool
    # The sender's name for this label, which tells a second delivery from a new correction.
    label_id: Id | None = None


def lookup(row: Any, path: str) -> Any:
    """The value at a dotted path, or None. Keys may hold dots; numbers index arrays."""
    if type(row) is list:
        head, _, rest = path.partition(".")
        if not (head.isdecimal() and int(head) < len(row)):
            return None
        return lookup(row[int(head)], rest) if rest else row[int(head)]
    if type(row) is not dict:
        return None
    if path in row:
        return row[path]
    dot = 0
    while dot := path.find(".", dot) + 1:
        if path[: dot - 1] in row:
            return lookup(row[path[: dot - 1]], path[dot:])
    return None


def covers(path: str, name: str) -> bool:
    return name == path or name.startswith(path + ".")


def _chooser(use: list[str], ignore: list[str]) -> Wanted | None:
    @lru_cache(maxsize=8192)
    def wanted(name: str) -> bool | None:
        if any(covers(path, name) for path in ignore):
            return False
        if not use or any(covers(path, name) for path in use):
            return True
        return None if any(covers(name, path) for path in use) else False

    return wanted if use or ignore else None


class Reader:
    """Reads rows, and raises `InvalidValue` for those that lack what the mapping promises."""

    def __init__(self, mapping: EventMapping, learner: str) -> None:
        self._mapping, self._learner = mapping, learner
        self._root = mapping.features_field or "features"
        self.label_field = mapping.label_field
        self._label_id = mapping.label_id_field or mapping.id_field
        self._label_value = mapping.label_value_field or mapping.label_field
        self.use, ignore = self.names(mapping.use), self.names(mapping.ignore)
        # A model must never see the label, nor learn from the id.
        reserved = [mapping.id_field, mapping.label_field]
        within_root = [path for path in reserved if covers(self._root, path)]
        self._wanted = _chooser(self.use, ignore + self.names(within_root))
        self._wanted_of_event = _chooser(self.use, ignore + reserved)
        mapped = reserved != ["id", "label"] or self._wanted is not None
        self._whole_event_will_do = mapped and mapping.features_field is None
        self.standard_events = not mapped and self._root == "features"
        self._standard_labels = (self._label_id, self._label_value) == ("id", "label") and (
            mapping.label_constant is None
        )

    def names(self, paths: Iterable[str]) -> list[str]:
        """Feature names, from paths that may start at the event or at its features."""
        return [path.removeprefix(self._root + ".") for path in paths]

    def instance(self, row: Any, record: RecordLike, index: int) -> tuple[Id, Features, Any]:
        """An event's id, features and label. The last two are for the encoders to check."""
        event, field = as_object(row), self._mapping.id_field
        identifier = self._id(event, record, field)
        if identifier is None:
            if field != "id":
                raise _absent("event", "id", field, "[instances] id")
            identifier = id_from_position(record, index)
        return identifier, self._features(event), lookup(event, self.label_field)

    def label(self, row: Any, record: RecordLike) -> LabelRow | None:
        """A label record's parts; None if it is for another learner."""
        fields = as_object(row)
        if not (self._standard_labels or self._is_answer(fields)):
            return self._mapped_label(fields, record)
        learner = fields.get("learner")
        if learner is not None and learner != self._learner:
            return None
        identifier, features = read_id(fields.get("id"), "id"), fields.get("features")
        if identifier is None and features is None:
            raise _absent("label record", "id", "id", "[labels] id")
        label = _label(fields.get("label"), "label")
        partition, label_id = fields.get("partition"), read_id(fields.get("label_id"), "label_id")
        return LabelRow(identifier, label, features, partition, learner is not None, label_id)

    def own_features(self, features: Any) -> Features:
        """The features that a label brought along, less those that events would lose."""
        if type(features) is not dict:
            raise _not_an_object("features", features)
        return features if self._wanted is None else flatten(features, self._wanted)

    def any_id(self, row: Any, record: RecordLike, of_label: bool) -> Id | None:
        """The id of a refused row, if it has one that can be read."""
        try:
            field = self._label_id if of_label else self._mapping.id_field
            found = self._id(row, record, field)
            return self._id(row, record, "id") if found is None and of_label else found
        except InvalidValue:
            return None

    def _id(self, row: Any, record: RecordLike, field: str) -> Id | None:
        found = _key_text(record.key or b"") if field == KAFKA_KEY else lookup(row, field)
        return read_id(found, field)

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

    def _is_answer(self, fields: dict[str, Any]) -> bool:
        """Whether a record on a mapped labels topic is in driftloop's own form nonetheless."""
        if "id" not in fields or "label" not in fields:
            return False
        unmapped = self._label_id != KAFKA_KEY and lookup(fields, self._label_id) is None
        constant = self._mapping.label_constant is not None
        unlabelled = not constant and lookup(fields, self._label_value) is None
        return "learner" in fields or "by" in fields or unmapped or unlabelled

    def _mapped_label(self, fields: dict[str, Any], record: RecordLike) -> LabelRow:
        identifier = self._id(fields, record, self._label_id)
        if identifier is None:
            raise _absent("label record", "id", self._label_id, "[labels] id")
        value = self._mapping.label_constant
        if value is None:
            value = lookup(fields, self._label_value)
        return LabelRow(identifier, _label(value, self._label_value), None, None, False)


def _key_text(key: bytes) -> str:
    """Short binary keys are marked, lest they pass for text. Long ones are UUIDs or digests."""
    try:
        return re.sub("^hex:", "hex::", key.decode())
    except UnicodeDecodeError:
        return ("hex:" if len(key) < 12 else "") + key.hex()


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
    return InvalidValue(
        f"The {what} has no {part} in {place}. Add one, or set {setting} in driftloop.toml.", field
    )


def _not_an_object(field: str, value: Any) -> InvalidValue:
    return InvalidValue(f"{field!r} must be a JSON object, but is {describe(value)}.", field)

"""Which of an event's fields are features. A model must never see the label, nor learn the id."""

from collections.abc import Iterable
from typing import Any

from driftloop.encoding.columns import NOTHING, as_values
from driftloop.encoding.table import FlatTable, RowTable, Table
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.reading.config import ENVELOPE, KAFKA_KEY, WHOLE_EVENT, EventMapping
from driftloop.reading.paths import WRAPPERS, chooser, covers, member_at, unwrapped
from driftloop.reading.records import kind_of

Features = dict[str, Any]


class FeatureChoice:
    def __init__(self, mapping: EventMapping) -> None:
        self.root = root = mapping.features_field or "features"
        self.use, ignore = self.names(mapping.use), self.names(mapping.ignore + mapping.show)
        label, keyed = mapping.label_field, mapping.id_field.startswith(f"{KAFKA_KEY}.")
        reserved = [mapping.id_field.removeprefix(f"{KAFKA_KEY}."), label]
        ignore_within = ignore + self.names(path for path in reserved if covers(root, path))
        ignore_within += reserved[:1] if keyed else []
        # In driftloop's own form, `features.label` is a feature like any other.
        twin = None if (root, label) == ("features", "label") else label
        self._lists = frozenset(self.names(mapping.tags + mapping.vectors))
        self._of_root = chooser(self.use, ignore_within, twin)
        self._of_event = chooser(self.use, [*ignore, *reserved, ENVELOPE], label)
        self._chooses = bool(self.use or ignore_within or mapping.lookups)
        # The keys that can lead to the label.
        self._suspects = {*WRAPPERS, twin, unwrapped(twin).split(".")[0]} if twin else set()
        mapped = mapping.flat or mapping.id_field != "id" or any(mapping.steps(of_label=False))
        self._whole_event_will_do = (
            bool(mapped or self._chooses or twin) and mapping.features_field is None
        )
        # A label that is not where its path says may be beside the features.
        beside = mapping.features_field not in (None, WHOLE_EVENT) and twin is not None
        self.label_within = f"{root}.{label}" if beside else None

    def names(self, paths: Iterable[str]) -> list[str]:
        """Feature names, from paths that may start at the event or at its features."""
        return [path.removeprefix(self.root + ".") for path in paths]

    def features_of(self, events: Table) -> Table:
        """As they are, if there is nothing to leave out. Raises unless all have them alike."""
        found = [] if self.root == WHOLE_EVENT else member_at(events, self.root)
        if not isinstance(found, Table):
            values = as_values(found)
            if dict not in (kinds := set(map(type, values))):
                return self._whole(
                    events, next((v for v in values if type(v) not in NOTHING), None)
                )
            if len(kinds) > 1:
                raise InvalidValue(f"Only some events have {self.root!r}.", self.root)
            found = RowTable(values)
        if self._chooses:
            return FlatTable(found.columns(self._of_root, self._lists), len(found))
        suspect = self._suspects and not self._suspects.isdisjoint(found.names())
        return RowTable(list(map(self.of_root, found.rows()))) if suspect else found

    def _whole(self, events: Table, at_root: Any) -> Table:
        if self.root == WHOLE_EVENT or self._whole_event_will_do:
            return FlatTable(events.columns(self._of_event, self._lists), len(events))
        if at_root is not None:
            raise _not_an_object(self.root, at_root)
        raise InvalidValue(
            f"The event has no {self.root!r} object. Add one, or set [instances] features in "
            'driftloop.toml to where the features are ("." for the whole event).',
            self.root,
        )

    def of_root(self, features: Any) -> Features:
        """One features object, such as a label brings along, less what events lose."""
        if type(features) is not dict:
            raise _not_an_object("features", features)
        is_whole = not self._chooses and self._suspects.isdisjoint(features)
        return features if is_whole else flatten(features, self._of_root, self._lists)


def _not_an_object(field: str, value: Any) -> InvalidValue:
    return InvalidValue(f"{field!r} must be a JSON object, but is {kind_of(value)}.", field)

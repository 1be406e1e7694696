"""Which of an event's fields are features. A model must never see the label, nor learn the id."""

from collections.abc import Iterable
from itertools import chain, filterfalse
from typing import Any

from driftloop.encoding.values import MAX_FEATURES, MAX_TEXT, Verbatim, Wanted, describe, flatten
from driftloop.errors import InvalidValue
from driftloop.reading.config import ENVELOPE, KAFKA_KEY, WHOLE_EVENT, EventMapping
from driftloop.reading.paths import WRAPPERS, chooser, covers, lookup, unwrapped

Features = dict[str, Any]

_SCALARS = frozenset({float, int, str, Verbatim, bool, type(None)})


class _Flattener:
    """Does what `flatten` does, and sooner for rows that are flat already."""

    def __init__(self, wanted: Wanted, lists: frozenset[str]) -> None:
        self.wanted, self._lists = wanted, lists

    def __call__(self, fields: dict[str, Any]) -> Features:
        return flatten(fields, self.wanted, self._lists)

    def each(self, rows: list[dict[str, Any]]) -> list[Features]:
        names = set().union(*rows)
        flat = _SCALARS.issuperset(map(type, chain.from_iterable(map(dict.values, rows))))
        if (
            not flat
            or len(names) > min(MAX_FEATURES, 2 * len(rows[0]))
            or max(map(len, names), default=0) > MAX_TEXT
        ):
            return list(map(self, rows))
        copies = list(map(dict.copy, rows))
        for name in filterfalse(self.wanted, names):
            for features in copies:
                features.pop(name, None)
        return copies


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
        self.lists = lists = frozenset(self.names(mapping.tags + mapping.vectors))
        self._of_root = _Flattener(chooser(self.use, ignore_within, twin), lists)
        self._of_event = _Flattener(chooser(self.use, [*ignore, *reserved, ENVELOPE], label), lists)
        self.chooses = bool(self.use or ignore_within)
        # The keys that can lead to the label.
        self.suspects = {*WRAPPERS, twin, unwrapped(twin).split(".")[0]} if twin else set()
        stepped = any(mapping.steps(of_label=False))
        mapped = stepped or self.chooses or twin is not None or mapping.id_field != "id"
        self.whole_event_will_do = mapped and mapping.features_field is None
        # A label that is not where its path says may be beside the features.
        beside = mapping.features_field not in (None, WHOLE_EVENT) and twin is not None
        self.label_within = f"{root}.{label}" if beside else None

    def wanted(self, name: str, rooted: bool) -> bool | None:
        """Whether to keep a path that starts at the features' own object, or else at the event."""
        return (self._of_root if rooted else self._of_event).wanted(name)

    def names(self, paths: Iterable[str]) -> list[str]:
        """Feature names, from paths that may start at the event or at its features."""
        return [path.removeprefix(self.root + ".") for path in paths]

    def columns(self, names: Iterable[str]) -> dict[str, str]:
        names, root = list(names), self.root + "."
        if within := {name: name.removeprefix(root) for name in names if name.startswith(root)}:
            return {column: name for column, name in within.items() if self._of_root.wanted(name)}
        return {name: name for name in names if self._of_event.wanted(name)}

    def of_event(self, event: dict[str, Any]) -> Features:
        features = None if self.root == WHOLE_EVENT else lookup(event, self.root)
        if type(features) is dict:
            return self.of_root(features)
        if self.root == WHOLE_EVENT or self.whole_event_will_do:
            return self._of_event(event)
        if features is not None:
            raise _not_an_object(self.root, features)
        raise InvalidValue(
            f"The event has no {self.root!r} object. Add one, or set [instances] features in "
            'driftloop.toml to where the features are ("." for the whole event).',
            self.root,
        )

    def of_events(self, events: list[dict[str, Any]]) -> list[Features]:
        rootless = self.whole_event_will_do and not any(self.root in event for event in events)
        if self.root == WHOLE_EVENT or rootless:
            return self._of_event.each(events)
        return list(map(self.of_event, events))

    def of_root(self, features: Any) -> Features:
        """As they are, if there is nothing to leave out."""
        if type(features) is not dict:
            raise _not_an_object("features", features)
        suspect = self.suspects and not self.suspects.isdisjoint(features)
        return self._of_root(features) if self.chooses or suspect else features


def _not_an_object(field: str, value: Any) -> InvalidValue:
    return InvalidValue(f"{field!r} must be a JSON object, but is {describe(value)}.", field)

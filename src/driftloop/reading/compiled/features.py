"""Which of the keys that records have lead to features, as `FeatureChoice` decides it."""

from collections.abc import Iterable, Iterator
from typing import Any

from driftloop.encoding.schema import Schema
from driftloop.encoding.types.text import Text
from driftloop.encoding.values import MAX_FEATURES, MAX_TEXT
from driftloop.kernels.json import rows
from driftloop.kernels.json.walking import DOUBTFUL, KEPT, PARTLY, SKIPPED
from driftloop.reading.choice import FeatureChoice
from driftloop.reading.compiled.outline import MOST_KEYS, BeyondKernels, Keys, Outline, is_outside
from driftloop.reading.compiled.trie import Step
from driftloop.reading.config import WHOLE_EVENT, EventMapping

_MOST_PATHS = 4 * MAX_FEATURES


class FeaturePaths:
    """The paths of the features that are known, and of whatever has been found beside them."""

    def __init__(self, mapping: EventMapping, choice: FeatureChoice) -> None:
        self._choice = choice
        self.outline = outline = Outline(mapping)
        if mapping.label_field.startswith("@") or choice.root.startswith("@"):
            raise BeyondKernels
        outline.roles[rows.LABEL] = outline.follow(mapping.label_field)
        if choice.label_within:
            outline.roles[rows.SECOND_LABEL] = outline.follow(choice.label_within)
        if not is_outside(mapping.id_field):
            outline.roles[rows.ID] = outline.follow(mapping.id_field)
        if mapping.envelope == "cloudevents" and mapping.id_field == "id":
            outline.roles[rows.SECOND_ID] = outline.follow("@envelope.id")
        # Whether the features are in an object of their own.
        self.rooted = choice.root != WHOLE_EVENT
        if self.rooted:
            outline.roles[rows.ROOT] = outline.follow(choice.root, dotted_keys=False)
        self._paths = dict(outline.paths)

    @property
    def _top(self) -> Keys:
        return self.outline.roles[rows.ROOT if self.rooted else rows.ROW]

    def try_other_root(self) -> bool:
        """Unless the settings say where the features are, that depends on the events."""
        self.rooted ^= self._choice.whole_event_will_do
        return self._choice.whole_event_will_do

    def learn(self, values: Iterable[Any]) -> bool:
        """Take note of the keys in some records' values, and say whether any was new."""
        known = len(self._paths)
        for value in values if known < _MOST_PATHS else ():
            for row in value if type(value) is list else [value]:
                for key in self._top:
                    row = row.get(key) if type(row) is dict else None
                self._learn(self._top, row)
        return len(self._paths) > known

    def _learn(self, keys: Keys, value: Any) -> None:
        if type(value) is dict and len(keys) < MOST_KEYS:
            for key, member in value.items():
                self._add(path := (*keys, key))
                if self._choice.wanted(self._name(path), self.rooted) is not False:
                    self._learn(path, member)

    def _add(self, keys: Keys) -> None:
        if len(self._paths) < _MOST_PATHS:
            self._paths[keys] = None

    def _name(self, keys: Keys) -> str:
        return ".".join(keys[len(self._top) :])

    def steps(self, schema: Schema) -> dict[Keys, Step]:
        top = self._top
        for name in schema.features:
            keys = (*top, *name.split("."))[:MOST_KEYS]
            for stop in range(len(top) + 1, len(keys) + 1):
                self._add(keys[:stop])
        steps: dict[Keys, Step] = {}
        beneath = ".".join((*top, ""))
        for keys in self._paths:
            if keys == top:
                steps[keys] = Step(PARTLY)
            elif keys and steps[keys[:-1]].action <= PARTLY:
                steps[keys] = self._step(keys, schema)
            else:
                # A dotted key that crosses into the features would share a slot with one of them.
                crosses = keys[: len(top)] != top and ".".join(keys).startswith(beneath)
                steps[keys] = Step(DOUBTFUL if crosses else SKIPPED)
        return steps

    def _step(self, keys: Keys, schema: Schema) -> Step:
        choice, name = self._choice, self._name(keys)
        wanted = choice.wanted(name, self.rooted)
        if len(name) > MAX_TEXT or len(keys) >= MOST_KEYS:
            return Step(DOUBTFUL)
        if not wanted:
            is_chosen = self._always_flattens or keys[len(self._top)] in choice.suspects
            return Step((PARTLY if wanted is None else SKIPPED) if is_chosen else DOUBTFUL)
        if name.endswith(".0") and schema.is_listed(name[:-2]):
            return Step(DOUBTFUL)
        feature = schema.features.get(name)
        if feature is None:
            return Step(KEPT, name)
        # Only the general reader can embed a text.
        if isinstance(feature, Text) and feature.dimensions:
            return Step(KEPT, name)
        if schema.is_listed(name) and not self._stays_whole(name, feature.kind, feature.columns):
            return Step(DOUBTFUL)
        return Step(KEPT, name, feature.columns[-1 if feature.kind == "numeric" else 0])

    def _stays_whole(self, name: str, kind: str, columns: list[int]) -> bool:
        """Whether `flatten` passes a list on as it is."""
        if kind == "vector" and name not in self._choice.lists and list(self.flatteners()):
            return False
        places = range(len(columns) if kind == "vector" else MAX_TEXT)
        return all(self._choice.wanted(f"{name}.{place}", self.rooted) for place in places)

    @property
    def _always_flattens(self) -> bool:
        return self._choice.chooses or not self.rooted

    def flatteners(self) -> Iterator[Keys]:
        """The paths that make a row's features be passed on flattened, and not as they came."""
        if self._always_flattens:
            yield self._top
        else:
            suspects = ((*self._top, key) for key in self._choice.suspects)
            yield from filter(self._paths.__contains__, suspects)

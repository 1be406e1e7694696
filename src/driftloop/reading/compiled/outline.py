"""Where a mapping looks in a record: the paths to its roles, and the conditions on it."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

from driftloop.encoding.classes import label_key
from driftloop.kernels.json import outcomes, rows
from driftloop.reading.config import (
    ENVELOPE,
    KAFKA_HEADER,
    KAFKA_KEY,
    KAFKA_TIMESTAMP,
    EventMapping,
)
from driftloop.reading.events import spelling
from driftloop.reading.paths import covers

Keys = tuple[str, ...]
# Whether anything at or beneath a path is read.
Needed = Callable[[Keys], bool]

# With `skipping.MOST_LEVELS` beneath it, nothing is as deep as the general reader's limit.
MOST_KEYS = 12
_ROW_KEYS: dict[str | None, Keys] = {"debezium": ("after",), "cloudevents": ("data",)}
# Keys that change what an envelope means.
_REFUSED: dict[str | None, Keys] = {
    "connect": ("schema",),
    "debezium": ("schema", "__deleted"),
    "cloudevents": ("data_base64",),
}
_BOOLEANS = [
    "".join(letters)
    for word in ("true", "false")
    for letters in product(*zip(word, word.upper(), strict=True))
]


class BeyondKernels(Exception):
    """Only the general reader can follow these settings, or this schema."""


class Condition(NamedTuple):
    keys: Keys
    if_null: int
    if_other: int
    verdicts: dict[str, int]


_OPERATIONS = dict.fromkeys("cr", outcomes.TAKEN) | dict.fromkeys("dt", outcomes.DELETED)
_DELETIONS = {"true": outcomes.DELETED, "false": outcomes.TAKEN}
_OF_ENVELOPES: dict[str | None, Condition] = {
    "connect": Condition(("__deleted",), outcomes.TAKEN, outcomes.SHAPE, _DELETIONS),
    "debezium": Condition(
        ("op",), outcomes.SHAPE, outcomes.SHAPE, _OPERATIONS | {"u": outcomes.LABEL}
    ),
    "cloudevents": Condition(
        ("specversion",), outcomes.SHAPE, outcomes.TAKEN, {"1.0": outcomes.TAKEN}
    ),
}


def is_outside(path: str) -> bool:
    """Whether a path leads to a record's key, headers or time, and not into its value."""
    return covers(KAFKA_KEY, path) or path.startswith(KAFKA_HEADER) or path == KAFKA_TIMESTAMP


class Outline:
    """Paths are tuples of keys from the top of a record, envelope and all."""

    def __init__(self, mapping: EventMapping) -> None:
        if mapping.decode or mapping.transform:
            raise BeyondKernels
        envelope = mapping.envelope
        others = *mapping.where, mapping.time_field, mapping.label_field, mapping.features_field
        # A CloudEvent lends its id to its row, where only the id's own role looks for it.
        if envelope == "cloudevents" and any(covers("id", path or "") for path in others):
            raise BeyondKernels
        self.row = _ROW_KEYS.get(envelope, ())
        self.roles: dict[int, Keys] = {rows.ROW: self.row}
        # Every path that bears on a role or a condition, each after its parent.
        self.paths: dict[Keys, None] = dict.fromkeys([(), self.row])
        self.refused: set[Keys] = {(key,) for key in _REFUSED.get(envelope, ())}
        self.conditions = [_OF_ENVELOPES[envelope]] if envelope else []
        for keys in (*sorted(self.refused), *(each.keys for each in self.conditions)):
            self.paths[keys] = None
        for path, values in mapping.where.items():
            self.conditions.append(_one_of(self.follow(path), set(map(spelling, values))))

    def follow(self, path: str, dotted_keys: bool = True) -> Keys:
        """Add a path. As in `lookup`, a key with dots in it may stand for the rest of the path."""
        start, steps = self.row, tuple(path.split("."))
        if is_outside(path) or not all(steps) or any(map(str.isdecimal, steps)):
            raise BeyondKernels
        if len(steps) > MOST_KEYS - 2:
            raise BeyondKernels
        if steps[0] == ENVELOPE:
            if not self.row or len(steps) == 1 or steps[1:2] == self.row:
                raise BeyondKernels
            for stop in range(2, len(steps) + 1):
                self._refuse((*self.row, ".".join(steps[:stop])))
            start, steps = (), steps[1:]
        for keys, is_whole in _spellings(start, steps):
            self.paths[keys] = None
            if "." in keys[-1] and not (is_whole and dotted_keys):
                self._refuse(keys)
        return (*start, *steps)

    def _refuse(self, keys: Keys) -> None:
        self.paths[keys] = None
        self.refused.add(keys)

    def bears_on_row(self, keys: Keys) -> bool:
        return keys in self.paths or keys[: len(self.row)] == self.row

    def slot_name(self, keys: Keys) -> tuple[bool, int, str]:
        """What the ways to spell one dotted path have in common."""
        within = len(keys) > len(self.row) and keys[: len(self.row)] == self.row
        return within, min(len(keys), 1), ".".join(keys)


def _spellings(start: Keys, steps: Keys) -> Iterator[tuple[Keys, bool]]:
    """Each node at which `lookup` may look, and whether it is the end of the path."""
    for depth in range(len(steps)):
        for stop in range(depth + 1, len(steps) + 1):
            yield (*start, *steps[:depth], ".".join(steps[depth:stop])), stop == len(steps)


def _one_of(keys: Keys, allowed: set[str | None]) -> Condition:
    texts = [*filter(None, allowed), *_BOOLEANS]
    verdicts = {t: outcomes.TAKEN if label_key(t) in allowed else outcomes.FILTERED for t in texts}
    if_null = outcomes.TAKEN if None in allowed else outcomes.FILTERED
    return Condition(keys, if_null, outcomes.FILTERED, verdicts)

"""Lays out the paths that records have as the tables of a `RowScanner`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import orjson

from driftloop.encoding.values import MAX_FEATURES
from driftloop.kernels.json import rows, walking
from driftloop.kernels.json.conditions import Conditions
from driftloop.kernels.json.lexicon import Lexicon
from driftloop.kernels.json.values import ValueReader
from driftloop.kernels.json.words import PADDING
from driftloop.reading.compiled.outline import Keys, Outline


class Step(NamedTuple):
    """What the walker does at a node; and the name and first column of a feature there."""

    action: int
    name: str = ""
    column: int = -1


def build_scanner(
    outline: Outline,
    steps: Mapping[Keys, Step],
    values: ValueReader,
    most_rows: int,
    flatteners: Iterable[Keys] = (),
) -> rows.RowScanner:
    """`steps` has the outline's paths and any others, each after its parent."""
    numbers = {keys: number for number, keys in enumerate(steps)}
    parents = {keys[:-1] for keys in steps}
    slots: dict[object, int] = {}
    nodes, names = [], bytearray()
    for keys, (action, name, column) in steps.items():
        if keys in outline.refused:
            action = walking.REFUSED
        elif action == walking.SKIPPED and keys in parents:
            action = walking.CROSSED
        slot, start = slots.setdefault(outline.slot_name(keys), len(slots)), len(names)
        if action == walking.KEPT:
            names += orjson.dumps(name) + b":"
        nodes.append((numbers[keys[:-1]], slot, action, column, start, len(names)))

    def slot_of(keys: Keys | None) -> int:
        # The last slot is never filled.
        return len(slots) if keys is None else slots[outline.slot_name(keys)]

    entries = [(numbers[keys[:-1]], keys[-1], node) for keys, node in numbers.items() if keys]
    walker = walking.Walker(
        Lexicon(entries, places=2 * len(nodes)),
        np.array(nodes, np.int64),
        np.frombuffer(names + PADDING, np.uint8),
        values,
        len(slots) + 1,
    )
    tests = [(slot_of(each.keys), each.if_null, each.if_other) for each in outline.conditions]
    verdicts = [
        (number, *verdict)
        for number, condition in enumerate(outline.conditions)
        for verdict in condition.verdicts.items()
    ]
    conditions = Conditions(np.array(tests, np.int64).reshape(-1, 3), Lexicon(verdicts))
    roles = np.array([slot_of(outline.roles.get(role)) for role in rows.ROLES], np.int64)
    scanner = rows.RowScanner(walker, conditions, roles, most_rows)
    scanner.flatteners = np.array(list(map(slot_of, flatteners)), np.int64)
    walker.writes, walker.most_features = len(scanner.flatteners) > 0, MAX_FEATURES
    return scanner

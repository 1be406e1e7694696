"""Carries rows from one encoder's columns to another's."""

from contextlib import suppress

import numpy as np

from driftloop.encoding.columns import Block
from driftloop.encoding.declared import KINDS, new_feature
from driftloop.encoding.schema import Schema
from driftloop.encoding.types.base import Feature
from driftloop.encoding.types.categories import Category
from driftloop.encoding.types.numbers import Number
from driftloop.encoding.types.strict import Strict
from driftloop.encoding.values import Verbatim
from driftloop.errors import InvalidValue


def admit_all(old: Schema, new: Schema) -> None:
    """Add the features and categories that `new` has not met, where their types agree."""
    for name, feature in old.features.items():
        is_new = name not in new.features
        if is_new and name in old.declared and name not in new.declared:
            new.declare(None, **{old.declared[name]: [name]})
        for reader in feature.readers:
            with suppress(InvalidValue):
                _admit(reader, new, is_new)


def _admit(reader: Feature, new: Schema, is_new: bool) -> None:
    name = reader.name
    values = [Verbatim(v) if isinstance(reader, Category) else v for v in reader.examples()]
    if is_new and values:
        kind = KINDS["nominal" if isinstance(reader, Category) else reader.kind]
        first = new_feature(name, None, new.declared.get(name)) or kind(name, guessed=True)
        if _are_alike(reader, first):
            new.add_reader(first, values[0])
    if name in new.features and not isinstance(reader, Strict):
        for value in values if _are_alike(reader, new.features[name]) else ():
            new.admit(new.read({name: value})[1])


def reencoded(rows: Block, old: Schema, new: Schema) -> Block:
    """A feature whose type differs between the two becomes missing."""
    result = np.full((len(rows), len(new.names)), np.nan)
    for name, source in old.features.items():
        target = new.features.get(name)
        if target is None or not _are_alike(source, target):
            continue
        cells = np.ascontiguousarray(rows[:, source.columns])
        if type(source) is type(target) is Number:
            result[:, target.columns] = cells
            continue
        # As bytes, so that NaN equals itself.
        keys = cells.view(f"V{8 * len(source.columns)}").ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        table = np.full((len(firsts), len(target.columns)), np.nan)
        for written, first in zip(table, firsts, strict=True):
            with suppress(InvalidValue):
                encoded, _ = new.cells(name, source.value(cells[first].tolist()))
                written[: len(encoded)] = encoded
        result[:, target.columns] = table[places]
    return result


def _are_alike(one: Feature, other: Feature) -> bool:
    return not _kinds(one).isdisjoint(_kinds(other))


def _kinds(feature: Feature) -> set[str]:
    return {"nominal" if isinstance(each, Category) else each.kind for each in feature.readers}

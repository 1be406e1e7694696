"""Carries rows from one encoder's columns to another's."""

from contextlib import suppress

import numpy as np

from driftloop.encoding.columns import Block
from driftloop.encoding.declared import SETTINGS
from driftloop.encoding.schema import Schema
from driftloop.encoding.types.base import Feature
from driftloop.encoding.types.categories import Category
from driftloop.encoding.types.numbers import Number
from driftloop.encoding.values import Verbatim
from driftloop.errors import InvalidValue


def admit_all(old: Schema, new: Schema) -> None:
    """Add the features and categories that `new` has not met, where their types agree."""
    for name, feature in old.features.items():
        setting = next(key for key, cls in reversed(SETTINGS.items()) if isinstance(feature, cls))
        if name in old.declared and name not in new.declared and name not in new.features:
            new.declare(None, **{old.declared[name]: [name]})
        own = new.features.get(name) or SETTINGS[new.declared.get(name, setting)](name)
        if _are_alike(feature, own):
            for value in feature.examples():
                given = Verbatim(value) if isinstance(feature, Category) else value
                with suppress(InvalidValue):
                    new.admit(new.read({name: given})[1])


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
                encoded, _ = target.cells(source.value(cells[first].tolist()))
                written[: len(encoded)] = encoded
        result[:, target.columns] = table[places]
    return result


def _are_alike(one: Feature, other: Feature) -> bool:
    return one.kind == other.kind or (isinstance(one, Category) and isinstance(other, Category))

"""Finds the fields that name entities, and the numbers worth following, in the rows themselves."""

import re
from typing import NamedTuple

import numpy as np

from driftloop.encoding.schema import Schema
from driftloop.features.keys import Fields, entity_keys, numbers
from driftloop.kernels.arrays import Floats, Ints
from driftloop.kernels.history.index import NO_KEY
from driftloop.kernels.jit.state import Arrays

MOST_FOUND = 4
# The first rows of each round are a sample, which is looked at whenever it has doubled.
_FIRST_LOOK, _SAMPLE, _ROUND = 64, 2**14, 2**19
_NUMBERS_SAMPLE = 256
_MOST_CANDIDATES = 32
# A model learns fewer categories than this well enough by themselves.
_MANY_VALUES = 32
_ID_NAME = re.compile(r"(^|[._ -])(id|ID|Id)$|[a-z](Id|ID)$")


class Candidates(NamedTuple):
    ids: list[str]
    numbers: list[str]


def candidates(schema: Schema) -> Candidates:
    """Categories with many values, and numbers. One named like `user_id` is an id, if anything."""
    found = Candidates([], [])
    for name, kind in schema.kinds.items():
        if kind == "numeric" and ":" not in name:
            (found.ids if _ID_NAME.search(name) else found.numbers).append(name)
        elif kind in ("nominal", "id") and ":" not in name:
            found.ids.extend([name] * (len(schema.categories.get(name, ())) > _MANY_VALUES))
    return Candidates(found.ids[:_MOST_CANDIDATES], found.numbers[:_MOST_CANDIDATES])


def rows_to_next_look(rows: int) -> int:
    """Or, outside a sample, to the start of the next."""
    place = rows % _ROUND
    return (_ROUND if place >= _SAMPLE else max(1 << place.bit_length(), _FIRST_LOOK)) - place


def is_sampled(row: int) -> bool:
    return row % _ROUND < _SAMPLE


class Survey:
    def __init__(self) -> None:
        self._ids: dict[str, list[Ints]] = {}
        self._numbers: dict[str, Floats] = {}

    def add(self, fields: Fields, wanted: Candidates, rows: int) -> None:
        """Sample the next rows, which must not pass a look."""
        for name in wanted.ids:
            keys = entity_keys(fields, (name,), rows)
            self._ids.setdefault(name, []).append(keys[keys != NO_KEY])
        for name in wanted.numbers:
            if len(kept := self._numbers.get(name, np.zeros(0))) < _NUMBERS_SAMPLE:
                values = numbers(fields, name, rows)
                self._numbers[name] = np.append(kept, values[~np.isnan(values)])[:_NUMBERS_SAMPLE]

    def look(self, wanted: Candidates, rows: int) -> Candidates:
        """Those that qualify after so many rows, best first."""
        found = Candidates(
            _best({name: _variety(np.concatenate(parts)) for name, parts in self._ids.items()}),
            _best({name: _spread(values) for name, values in self._numbers.items()}),
        )
        self._ids = {name: self._ids[name] for name in self._ids.keys() - set(found.ids)}
        if not is_sampled(rows):
            self._ids, self._numbers = {}, {}
        # A category may have turned out to be text, or a number.
        return found._replace(ids=[name for name in found.ids if name in wanted.ids])

    def export(self) -> Arrays:
        ids = {f"id.{name}": np.concatenate(parts) for name, parts in self._ids.items()}
        values = {f"number.{name}": each for name, each in self._numbers.items()}
        return dict(sorted((ids | values).items()))

    def restore(self, arrays: Arrays) -> None:
        for key, array in arrays.items():
            kind, _, name = key.partition(".")
            if kind == "id":
                self._ids[name] = [array.astype(np.int64).ravel()]
            else:
                self._numbers[name] = array.astype(np.float64).ravel()


def _best(scores: dict[str, float]) -> list[str]:
    return sorted((name for name in scores if scores[name]), key=lambda name: (-scores[name], name))


def _variety(keys: Ints) -> float:
    """How many equally common values there seem to be; 0 if too few, or if hardly any returns."""
    _, counts = np.unique(keys, return_counts=True)
    shares = counts / len(keys)
    variety = float(np.exp(-(shares * np.log(shares)).sum()))
    return variety if recurs(len(keys), len(counts)) and variety >= _MANY_VALUES else 0.0


def recurs(values: int, distinct: int) -> bool:
    """Whether more values have come again than a few redeliveries would explain."""
    return values - distinct >= 8 + values // 2048


def _spread(values: Floats) -> float:
    """Amounts vary by large factors. Flags, codes, coordinates and counters do not."""
    if len(np.unique(values)) < 8 or (np.diff(values) >= 0).all():
        return 0.0
    return float(np.log1p(np.abs(values[values != 0])).std())

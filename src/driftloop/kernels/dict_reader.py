"""Runs a model on one Python dict, which compiled code reads through CPython's own API.

Encoding a row in Python takes several times as long as a tree takes to learn it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, cast

import numpy as np

from driftloop.kernels import cpython
from driftloop.kernels.arrays import Floats, Ints
from driftloop.kernels.cpython import Borrowed, ByAddress
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.model import Model, most_probable

LEAN = True

UNUSUAL = -1


class DictReader(State):
    """Takes flat dicts of known features and categories. Any other is `UNUSUAL`, and untouched.

    Its methods are called through `entry_point`.
    """

    model: Model
    largest: Final[float]
    _shares: Floats
    _row: Floats
    _keys: Ints
    # For a nominal feature, the id of its dict from category to code; for a numeric one, 0.
    _codes: Ints
    _none: int
    _dict: int

    def __init__(
        self,
        model: Model,
        keys: Sequence[Any],
        codes: Sequence[Mapping[str, float] | None],
        largest: float,
    ) -> None:
        self.model, self.largest, self._none, self._dict = model, largest, id(None), id(dict)
        self._kept_alive = (tuple(keys), tuple(codes))
        self._keys = np.array([id(key) for key in keys], np.int64)
        self._codes = np.array([0 if table is None else id(table) for table in codes], np.int64)
        self._row, self._shares = np.zeros(len(keys)), np.zeros(model.n_classes)

    @property
    def address(self) -> int:
        """What its entry points take first."""
        return self._address

    @classmethod
    def entry_point(cls, name: str) -> Callable[..., Any]:
        """A method that takes a live reader's `_address` in place of `self`."""
        return cast(Callable[..., Any], cls._slots[name].compiled.entry_point)

    @inlined
    def _read(self, features: int) -> bool:
        if cpython.type_of(features) != self._dict:
            return False
        row, found = self._row, 0
        for column in range(len(row)):
            value = cpython.lookup(features, self._keys[column])
            found += value != 0
            if value == 0 or value == self._none:
                row[column] = math.nan
                continue
            if self._codes[column] != 0:
                value = cpython.lookup(self._codes[column], value)
                if value == 0:
                    return False
            row[column] = cpython.as_float(value)
            if abs(row[column]) > self.largest:
                return False
        return bool(found == cpython.dict_size(features))

    @method
    def predict(self, features: Borrowed) -> int:
        """The likeliest class."""
        if not self._read(cpython.id_of(features)):
            return UNUSUAL
        self.model.predict(self._row, self._shares)
        return most_probable(self._shares)

    @method
    def share(self, features: Borrowed, classes: Borrowed, shares: Borrowed) -> bool:
        """Put in the empty dict `shares` the probability of each in the list `classes`."""
        if not self._read(cpython.id_of(features)):
            return False
        self.model.predict(self._row, self._shares)
        for label in range(len(self._shares)):
            key = cpython.list_item(cpython.id_of(classes), label)
            cpython.put_float(cpython.id_of(shares), key, self._shares[label])
        # To a dict, the classes True and 1 are one key.
        return bool(cpython.dict_size(cpython.id_of(shares)) == len(self._shares))

    @method
    def learn(self, features: Borrowed, label: int) -> int:
        """1 if the model needs upkeep, else 0."""
        if not self._read(cpython.id_of(features)):
            return UNUSUAL
        return int(self.model.learn(self._row, label))


DictReader._numba_type_ = ByAddress(DictReader)

"""Runs a model on one Python dict, which compiled code reads through CPython's own API.

Encoding a row in Python takes several times as long as a tree takes to learn it. Kernels keep the
interpreter's lock, so they may look into objects, which they are given by `id()`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from driftloop.kernels.arrays import Floats, Ints
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.model import Model, most_probable

UNUSUAL = -1


@intrinsic  # type: ignore[untyped-decorator]
def _lookup(typing_context: Any, mapping: Any, key: Any) -> Any:
    """The id of `mapping[key]`, or 0 if the key is absent or unhashable."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        prototype = ir.FunctionType(python.pyobj, [python.pyobj] * 2)
        get = cgutils.get_or_insert_function(builder.module, prototype, "PyDict_GetItemWithError")
        value = builder.call(get, [builder.inttoptr(word, python.pyobj) for word in arguments])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, value)):
            python.err_clear()
        return builder.ptrtoint(value, arguments[0].type)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _as_float(typing_context: Any, value: Any) -> Any:
    """An object's value as a float, or infinity if it is not a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        number = python.float_as_double(builder.inttoptr(arguments[0], python.pyobj))
        suspect = builder.fcmp_ordered("==", number, number.type(-1.0))
        failed = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with cgutils.if_unlikely(builder, suspect):
            builder.store(python.c_api_error(), failed)
            python.err_clear()
        return builder.select(builder.load(failed), number.type(math.inf), number)

    return types.float64(types.int64), generate


class DictReader(State):
    """Takes flat dicts of known features and categories. Any other is `UNUSUAL`, and untouched."""

    model: Model
    largest: Final[float]
    probabilities: Floats
    _row: Floats
    _keys: Ints
    # For a nominal feature, the id of its dict from category to code; for a numeric one, 0.
    _codes: Ints
    _none: int

    def __init__(
        self,
        model: Model,
        keys: Sequence[Any],
        codes: Sequence[Mapping[str, float] | None],
        largest: float,
    ) -> None:
        self.model, self.largest, self._none = model, largest, id(None)
        self._kept_alive = (tuple(keys), tuple(codes))
        self._keys = np.array([id(key) for key in keys], np.int64)
        self._codes = np.array([0 if table is None else id(table) for table in codes], np.int64)
        self._row, self.probabilities = np.zeros(len(keys)), np.zeros(model.n_classes)

    @inlined
    def _read(self, features: int, size: int) -> bool:
        row, found = self._row, 0
        for column in range(len(row)):
            value = _lookup(features, self._keys[column])
            found += value != 0
            if value == 0 or value == self._none:
                row[column] = math.nan
                continue
            if self._codes[column] != 0:
                value = _lookup(self._codes[column], value)
                if value == 0:
                    return False
            row[column] = _as_float(value)
            if abs(row[column]) > self.largest:
                return False
        return found == size

    @method
    def predict(self, features: int, size: int) -> int:
        """The likeliest class for the dict with this id and size. Fills `probabilities`."""
        if not self._read(features, size):
            return UNUSUAL
        self.model.predict(self._row, self.probabilities)
        return most_probable(self.probabilities)

    @method
    def learn(self, features: int, size: int, label: int) -> int:
        """1 if the model needs upkeep, else 0."""
        if not self._read(features, size):
            return UNUSUAL
        return int(self.model.learn(self._row, label))

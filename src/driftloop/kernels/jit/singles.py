"""Eight float32s at a time, with the same bits on every machine.

In plain Python, octets are NumPy arrays of eight. Compiled, they take + - * with each other.
"""

import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from driftloop.kernels.arrays import Codes, Singles
from driftloop.kernels.jit.lanes import LANES, WIDTH, Lanes
from driftloop.kernels.jit.vectors import (
    INDEX,
    SimdVector,
    address,
    code_of,
    llvm_function,
    load_strided,
    vector_of,
)

OCTET = 8
# How many tags fit in the lowest bits of a number.
TAGS = 4096
Octet: TypeAlias = NDArray[np.float32]


def whole_octets(count: int) -> int:
    """The length of an array that holds `count` values in whole octets."""
    return -(-count // OCTET) * OCTET


def octet_of(value: np.float32) -> Octet:
    return np.full(OCTET, value, np.float32)


def load_octet(array: Singles, start: int) -> Octet:
    return array[start : start + OCTET].copy()


def strided_octet(array: Singles, start: int, stride: int) -> Octet:
    return array[start + stride * np.arange(OCTET)]


def halves(octet: Octet) -> tuple[Lanes, Lanes]:
    return octet[:WIDTH].astype(np.float64), octet[WIDTH:].astype(np.float64)


def store_octet(array: Singles, start: int, octet: Octet) -> None:
    array[start : start + OCTET] = octet


def lesser(one: Octet, other: Octet) -> Octet:
    """`other`, where either is NaN."""
    return np.where(one < other, one, other)


def roots(octet: Octet) -> Octet:
    return np.sqrt(octet)


def sizes(octet: Octet) -> Octet:
    return np.abs(octet)


def tagged(octet: Octet, tag: int) -> Octet:
    """With `tag` in place of the lowest bits, so that a minimum also tells where it was."""
    return (octet.view(np.int32) & -TAGS | tag).view(np.float32)


def store_tags(array: Codes, start: int, octet: Octet) -> None:
    array[start : start + OCTET] = octet.view(np.int32) % TAGS


def add_pair(array: Singles, start: int, pair: tuple[np.float32, np.float32]) -> None:
    """Add to two neighbouring values with one load and one store."""
    array[start : start + 2] += pair


_OCTET, _BITS = SimdVector("octet", ir.FloatType(), OCTET), ir.VectorType(INDEX, OCTET)


@code_of(load_octet, _OCTET, types.Array, types.Integer)
def _load(builder: Any, data: Any, start: Any) -> Any:
    return builder.load(address(builder, data, start, OCTET), align=4)


@code_of(store_octet, types.none, types.Array, types.Integer, _OCTET)
def _store(builder: Any, data: Any, start: Any, octet: Any) -> None:
    builder.store(octet, address(builder, data, start, OCTET), align=4)


@code_of(halves, types.UniTuple(LANES, 2), _OCTET)
def _halves(builder: Any, octet: Any) -> Any:
    both = ir.ArrayType(LANES.llvm, 2)(ir.Undefined)
    for half in range(2):
        places = ir.VectorType(INDEX, WIDTH)([INDEX(half * WIDTH + at) for at in range(WIDTH)])
        lanes = builder.fpext(builder.shuffle_vector(octet, octet, places), LANES.llvm)
        both = builder.insert_value(both, lanes, half)
    return both


@code_of(strided_octet, _OCTET, types.Array, types.Integer, types.Integer)
def _strided(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    return load_strided(builder, data, start, stride, OCTET)


@code_of(lesser, _OCTET, _OCTET, _OCTET)
def _lesser(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", one, other), one, other)


@code_of(tagged, _OCTET, _OCTET, types.Integer)
def _tagged(builder: Any, octet: Any, tag: Any) -> Any:
    kept = builder.and_(builder.bitcast(octet, _BITS), _BITS([INDEX(-TAGS)] * OCTET))
    tags = vector_of(builder, [builder.trunc(tag, INDEX)] * OCTET)
    return builder.bitcast(builder.or_(kept, tags), octet.type)


@code_of(store_tags, types.none, types.Array, types.Integer, _OCTET)
def _store_tags(builder: Any, data: Any, start: Any, octet: Any) -> None:
    tags = builder.and_(builder.bitcast(octet, _BITS), _BITS([INDEX(TAGS - 1)] * OCTET))
    builder.store(tags, address(builder, data, start, OCTET), align=4)


@code_of(add_pair, types.none, types.Array, types.Integer, types.UniTuple(types.float32, 2))
def _add_pair(builder: Any, data: Any, start: Any, pair: Any) -> None:
    both = vector_of(builder, [builder.extract_value(pair, index) for index in range(2)])
    place = address(builder, data, start, 2)
    builder.store(builder.fadd(builder.load(place, align=4), both), place, align=4)


code_of(octet_of, _OCTET, types.float32)(lambda builder, value: vector_of(builder, [value] * OCTET))
code_of(operator.add, _OCTET, _OCTET, _OCTET)(ir.IRBuilder.fadd)
code_of(operator.sub, _OCTET, _OCTET, _OCTET)(ir.IRBuilder.fsub)
code_of(operator.mul, _OCTET, _OCTET, _OCTET)(ir.IRBuilder.fmul)
code_of(roots, _OCTET, _OCTET)(llvm_function("sqrt"))
code_of(sizes, _OCTET, _OCTET)(llvm_function("fabs"))

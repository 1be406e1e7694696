"""Four floats at a time.

A leaf's loops are too short for LLVM's vectoriser to pay off, and it would order sums by the
processor's width. Kernels written in `Lanes` are vector code with the same bits on every machine.
In plain Python, lanes are NumPy arrays of four. Compiled, they take + - * / < <= > >= == & |,
with each other or with numbers.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from driftloop.kernels.arrays import Bytes, Codes, Flags, Floats, Singles
from driftloop.kernels.jit.vectors import (
    INDEX,
    SimdVector,
    address,
    code_of,
    llvm_function,
    load_strided,
    vector_of,
)

WIDTH = 4
Lanes: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def padded(count: int) -> int:
    """The length of an array that holds `count` values in whole lanes."""
    return -(-count // WIDTH) * WIDTH


def spread(value: float) -> Lanes:
    return np.full(WIDTH, value, np.float64)


def load(array: Floats | Singles | Codes | Bytes | Flags, start: int) -> Lanes:
    return array[start : start + WIDTH].astype(np.float64)


def strided(array: Floats | Singles | Codes, start: int, stride: int) -> Lanes:
    return array[start + stride * np.arange(WIDTH)].astype(np.float64)


def gather(array: Floats, indices: Codes, start: int) -> Lanes:
    return array[indices[start : start + WIDTH]]


def store(array: Floats | Singles | Codes, start: int, lanes: Lanes) -> None:
    array[start : start + WIDTH] = lanes


def where(mask: Mask, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return np.where(mask, chosen, otherwise)


def anywhere(mask: Mask) -> bool:
    return bool(mask.any())


def lane(lanes: Lanes, index: int) -> float:
    return lanes[index]  # type: ignore[no-any-return]


def sqrt(lanes: Lanes) -> Lanes:
    return np.sqrt(lanes)


def magnitude(lanes: Lanes) -> Lanes:
    return np.abs(lanes)


def mantissa(lanes: Lanes) -> Lanes:
    """In [1, 2), for positive normal numbers."""
    return np.frexp(lanes)[0] * 2.0


def exponent(lanes: Lanes) -> Lanes:
    """The power of two that goes with `mantissa`."""
    return np.frexp(lanes)[1] - 1.0


def power_of_two(lanes: Lanes) -> Lanes:
    """For whole numbers from -1022 to 1023."""
    return np.ldexp(1.0, lanes.astype(np.int32))


LANES, _MASK = SimdVector("lanes", ir.DoubleType(), WIDTH), SimdVector("mask", ir.IntType(1), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_FRACTION_BITS, _BIAS = 52, 1023
# Added to a small whole number, this leaves that number in the sum's lowest bits.
_SHIFTER = 2.0**_FRACTION_BITS


def _all(kind: Any, value: float) -> Any:
    return kind([kind.element(value)] * WIDTH)


def _widened(builder: Any, values: Any) -> Any:
    element = values.type.element
    if isinstance(element, ir.IntType):
        return (builder.uitofp if element.width == 8 else builder.sitofp)(values, LANES.llvm)
    return builder.fpext(values, LANES.llvm)


@code_of(load, LANES, types.Array, types.Integer)
def _load(builder: Any, data: Any, start: Any) -> Any:
    return _widened(builder, builder.load(address(builder, data, start, WIDTH), align=1))


@code_of(store, types.none, types.Array, types.Integer, LANES)
def _store(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    kind = ir.VectorType(data.type.pointee, WIDTH)
    narrow = builder.fptosi if isinstance(kind.element, ir.IntType) else builder.fptrunc
    builder.store(narrow(lanes, kind), address(builder, data, start, WIDTH), align=4)


@code_of(strided, LANES, types.Array, types.Integer, types.Integer)
def _strided(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    return _widened(builder, load_strided(builder, data, start, stride, WIDTH))


@code_of(gather, LANES, types.Array, types.Array, types.Integer)
def _gather(builder: Any, data: Any, indices: Any, start: Any) -> Any:
    first = builder.gep(indices, [start])
    places = [builder.load(builder.gep(first, [INDEX(index)])) for index in range(WIDTH)]
    return vector_of(builder, [builder.load(builder.gep(data, [place])) for place in places])


@code_of(anywhere, types.boolean, _MASK)
def _anywhere(builder: Any, mask: Any) -> Any:
    packed = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, packed), packed(0))


@code_of(mantissa, LANES, LANES)
def _mantissa(builder: Any, lanes: Any) -> Any:
    fraction = builder.and_(builder.bitcast(lanes, _BITS), _all(_BITS, 2**_FRACTION_BITS - 1))
    return builder.bitcast(builder.or_(fraction, _all(_BITS, _BIAS << _FRACTION_BITS)), lanes.type)


@code_of(exponent, LANES, LANES)
def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _BITS), _all(_BITS, _FRACTION_BITS))
    shifted = builder.or_(biased, builder.bitcast(_all(lanes.type, _SHIFTER), _BITS))
    return builder.fsub(builder.bitcast(shifted, lanes.type), _all(lanes.type, _SHIFTER + _BIAS))


@code_of(power_of_two, LANES, LANES)
def _power_of_two(builder: Any, lanes: Any) -> Any:
    biased = builder.bitcast(builder.fadd(lanes, _all(lanes.type, _SHIFTER + _BIAS)), _BITS)
    return builder.bitcast(builder.shl(biased, _all(_BITS, _FRACTION_BITS)), lanes.type)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _compile_operators() -> None:
    build = ir.IRBuilder
    arithmetic = {"add": build.fadd, "sub": build.fsub, "mul": build.fmul, "truediv": build.fdiv}
    comparisons = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
    for pair in (LANES, LANES), (LANES, types.Float), (types.Float, LANES):
        for name, emit in arithmetic.items():
            code_of(getattr(operator, name), LANES, *pair)(emit)
            code_of(getattr(operator, f"i{name}"), LANES, *pair)(emit)
        for name, sign in comparisons.items():
            code_of(getattr(operator, name), _MASK, *pair)(_comparison(sign))
        code_of(where, LANES, _MASK, *pair)(build.select)
    code_of(where, LANES, _MASK, types.Float, types.Float)(build.select)
    code_of(operator.and_, _MASK, _MASK, _MASK)(build.and_)
    code_of(operator.or_, _MASK, _MASK, _MASK)(build.or_)
    code_of(spread, LANES, types.Float)(lambda builder, lanes: lanes)
    code_of(lane, types.float64, LANES, types.Integer)(build.extract_element)
    code_of(sqrt, LANES, LANES)(llvm_function("sqrt"))
    code_of(magnitude, LANES, LANES)(llvm_function("fabs"))


_compile_operators()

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
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from driftloop.kernels.arrays import Codes, Floats

WIDTH = 4
Lanes: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def padded(count: int) -> int:
    """The length of an array that holds `count` values in whole lanes."""
    return -(-count // WIDTH) * WIDTH


def spread(value: float) -> Lanes:
    return np.full(WIDTH, value, np.float64)


def load(array: Floats | Codes, start: int) -> Lanes:
    return array[start : start + WIDTH].astype(np.float64)


def gather(array: Floats, indices: Codes, start: int) -> Lanes:
    return array[indices[start : start + WIDTH]]


def store(array: Floats | Codes, start: int, lanes: Lanes) -> None:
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


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any) -> None:
        self.llvm = ir.VectorType(element, WIDTH)
        super().__init__(name)


_LANES, _MASK = _Vector("lanes", ir.DoubleType()), _Vector("mask", ir.IntType(1))
_INDEX = ir.IntType(32)
_BITS, _CODES = ir.VectorType(ir.IntType(64), WIDTH), ir.VectorType(_INDEX, WIDTH)
_FRACTION_BITS, _BIAS = 52, 1023
# Added to a small whole number, this leaves that number in the sum's lowest bits.
_SHIFTER = 2.0**_FRACTION_BITS
_SIGNATURES: dict[Any, list[tuple[Any, Any]]] = {}

register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _fits(given: Any, kind: Any) -> bool:
    if kind is types.Array:
        return isinstance(given, kind) and given.ndim == 1 and given.layout == "C"
    return isinstance(given, kind) if isinstance(kind, type) else bool(given == kind)


def _compile(function: Any, result: Any, *kinds: Any) -> Callable[[Any], None]:
    """Register `emit(builder, *values)` as the code of `function`. Arrays arrive as pointers."""

    signatures = _SIGNATURES.setdefault(function, [])
    signatures.append((kinds, result))

    def typer(*given: Any) -> Any:
        return next((r for kinds, r in signatures if all(map(_fits, given, kinds))), None)

    if len(signatures) == 1:
        # Numba reads the number of arguments from the typer's signature.
        typers = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
        type_callable(function)(lambda context: typers[len(kinds) - 1])

    def register(emit: Callable[..., Any]) -> None:
        @lower_builtin(function, *kinds)  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                _unwrap(context, builder, *argument)
                for argument in zip(kinds, signature.args, arguments, strict=True)
            ]
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

    return register


def _unwrap(context: Any, builder: Any, kind: Any, given: Any, value: Any) -> Any:
    if kind is types.Array:
        return context.make_array(given)(context, builder, value).data
    if kind is types.Integer:
        return context.cast(builder, value, given, types.int64)
    if kind is types.Float:
        return _vector_of(builder, [context.cast(builder, value, given, types.float64)] * WIDTH)
    return value


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = _LANES.llvm(ir.Undefined)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(index))
    return vector


def _all(kind: Any, value: float) -> Any:
    return kind([kind.element(value)] * WIDTH)


def _address(builder: Any, data: Any, start: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), kind.as_pointer())


def _holds_codes(data: Any) -> bool:
    return bool(data.type == _INDEX.as_pointer() and data.type.pointee == _INDEX)


@_compile(load, _LANES, types.Array, types.Integer)
def _load(builder: Any, data: Any, start: Any) -> Any:
    if _holds_codes(data):
        codes = builder.load(_address(builder, data, start, _CODES), align=4)
        return builder.sitofp(codes, _LANES.llvm)
    return builder.load(_address(builder, data, start, _LANES.llvm), align=8)


@_compile(store, types.none, types.Array, types.Integer, _LANES)
def _store(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    value = builder.fptosi(lanes, _CODES) if _holds_codes(data) else lanes
    builder.store(value, _address(builder, data, start, value.type), align=4)


@_compile(gather, _LANES, types.Array, types.Array, types.Integer)
def _gather(builder: Any, data: Any, indices: Any, start: Any) -> Any:
    first = builder.gep(indices, [start])
    places = [builder.load(builder.gep(first, [_INDEX(index)])) for index in range(WIDTH)]
    return _vector_of(builder, [builder.load(builder.gep(data, [place])) for place in places])


@_compile(anywhere, types.boolean, _MASK)
def _anywhere(builder: Any, mask: Any) -> Any:
    packed = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, packed), packed(0))


@_compile(mantissa, _LANES, _LANES)
def _mantissa(builder: Any, lanes: Any) -> Any:
    fraction = builder.and_(builder.bitcast(lanes, _BITS), _all(_BITS, 2**_FRACTION_BITS - 1))
    return builder.bitcast(builder.or_(fraction, _all(_BITS, _BIAS << _FRACTION_BITS)), lanes.type)


@_compile(exponent, _LANES, _LANES)
def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _BITS), _all(_BITS, _FRACTION_BITS))
    shifted = builder.or_(biased, builder.bitcast(_all(lanes.type, _SHIFTER), _BITS))
    return builder.fsub(builder.bitcast(shifted, lanes.type), _all(lanes.type, _SHIFTER + _BIAS))


@_compile(power_of_two, _LANES, _LANES)
def _power_of_two(builder: Any, lanes: Any) -> Any:
    biased = builder.bitcast(builder.fadd(lanes, _all(lanes.type, _SHIFTER + _BIAS)), _BITS)
    return builder.bitcast(builder.shl(biased, _all(_BITS, _FRACTION_BITS)), lanes.type)


def _llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        signature = ir.FunctionType(lanes.type, [lanes.type])
        function = builder.module.declare_intrinsic(f"llvm.{name}.v{WIDTH}f64", (), signature)
        return builder.call(function, [lanes])

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


def _compile_operators() -> None:
    build = ir.IRBuilder
    arithmetic = {"add": build.fadd, "sub": build.fsub, "mul": build.fmul, "truediv": build.fdiv}
    comparisons = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
    for pair in (_LANES, _LANES), (_LANES, types.Float), (types.Float, _LANES):
        for name, emit in arithmetic.items():
            _compile(getattr(operator, name), _LANES, *pair)(emit)
            _compile(getattr(operator, f"i{name}"), _LANES, *pair)(emit)
        for name, sign in comparisons.items():
            _compile(getattr(operator, name), _MASK, *pair)(_comparison(sign))
        _compile(where, _LANES, _MASK, *pair)(build.select)
    _compile(where, _LANES, _MASK, types.Float, types.Float)(build.select)
    _compile(operator.and_, _MASK, _MASK, _MASK)(build.and_)
    _compile(operator.or_, _MASK, _MASK, _MASK)(build.or_)
    _compile(spread, _LANES, types.Float)(lambda builder, lanes: lanes)
    _compile(lane, types.float64, _LANES, types.Integer)(build.extract_element)
    _compile(sqrt, _LANES, _LANES)(_llvm_function("sqrt"))
    _compile(magnitude, _LANES, _LANES)(_llvm_function("fabs"))


_compile_operators()

"""CPython's own API, for compiled code only.

Kernels keep the interpreter's lock, so they may look into objects, which they know by `id()`.
Nothing here leaves an exception set, or keeps a reference.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from driftloop.kernels.jit.layout import StateType


class _BorrowedType(types.Type):  # type: ignore[misc]
    pass


class Borrowed:
    """Annotates an argument that is any object. Such a method is called by its entry point."""

    _numba_type_ = _BorrowedType("borrowed")


class ByAddress(StateType):
    """For a `State` that Python passes as its `_address`, which is slow to look up by name."""


register_model(_BorrowedType)(models.OpaqueModel)
register_model(ByAddress)(models.OpaqueModel)
unbox(ByAddress)(lambda kind, address, c: NativeValue(c.pyapi.long_as_voidptr(address)))
unbox(_BorrowedType)(lambda kind, instance, c: NativeValue(instance))

_WORD = ir.IntType(64)
_OBJECT = cgutils.voidptr_t


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


def _objects(builder: Any, *ids: Any) -> list[Any]:
    return [builder.inttoptr(word, _OBJECT) for word in ids]


def _id_or_zero(context: Any, builder: Any, value: Any) -> Any:
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, value)):
        context.get_python_api(builder).err_clear()
    return builder.ptrtoint(value, _WORD)


@intrinsic  # type: ignore[untyped-decorator]
def id_of(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], _WORD)

    return types.int64(Borrowed._numba_type_), generate


@intrinsic  # type: ignore[untyped-decorator]
def type_of(typing_context: Any, value: Any) -> Any:
    """The id of an object's type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _call(builder, "PyObject_Type", _OBJECT, *_objects(builder, *arguments))
        context.get_python_api(builder).decref(kind)
        return builder.ptrtoint(kind, _WORD)

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def dict_size(typing_context: Any, mapping: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "PyDict_Size", _WORD, *_objects(builder, *arguments))

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def lookup(typing_context: Any, mapping: Any, key: Any) -> Any:
    """The id of `mapping[key]`, or 0 if the key is absent or unhashable."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _call(builder, "PyDict_GetItemWithError", _OBJECT, *_objects(builder, *arguments))
        return _id_or_zero(context, builder, value)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def list_item(typing_context: Any, values: Any, index: Any) -> Any:
    """The id of `values[index]`, or 0 if there is none."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = _objects(builder, arguments[0])
        value = _call(builder, "PyList_GetItem", _OBJECT, values, arguments[1])
        return _id_or_zero(context, builder, value)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def put_float(typing_context: Any, mapping: Any, key: Any, number: Any) -> Any:
    """`mapping[key] = number`. Does nothing if `key` is 0, or memory runs out."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        mapping, key = _objects(builder, *arguments[:2])
        value = python.float_from_double(arguments[2])
        made = _id_or_zero(context, builder, value)
        both = builder.and_(cgutils.is_not_null(builder, made), cgutils.is_not_null(builder, key))
        with cgutils.if_likely(builder, both):
            failed = cgutils.is_not_null(builder, python.dict_setitem(mapping, key, value))
            with cgutils.if_unlikely(builder, failed):
                python.err_clear()
        python.decref(value)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def as_float(typing_context: Any, value: Any) -> Any:
    """An object's value as a float, or infinity if it is not a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        number = python.float_as_double(*_objects(builder, *arguments))
        suspect = builder.fcmp_ordered("==", number, number.type(-1.0))
        failed = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with cgutils.if_unlikely(builder, suspect):
            builder.store(python.c_api_error(), failed)
            python.err_clear()
        return builder.select(builder.load(failed), number.type(math.inf), number)

    return types.float64(types.int64), generate

"""Where a `State` keeps its fields, and how compiled code reaches them.

A state is a pointer to a table of 8-byte words. Word 0 points to its class's method addresses.
Then comes each field, a base class's first: a scalar's value, a member's pointer, or an array as
Numba holds one. This is the only module that extends Numba's type system.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_cast, models, register_model, unbox
from numba.np.numpy_support import as_dtype

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}
_WORD = ir.IntType(64)
# Before an array's shape and strides: owner, parent, size, item size and data.
_ARRAY_HEADER_WORDS = 5


class StateType(types.Type):  # type: ignore[misc]
    """Numba's type for the instances of one `State` class."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    @property
    def key(self) -> Any:
        return self.cls

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, StateType) and issubclass(self.cls, other.cls):
            return Conversion.safe
        return None


@dataclass(frozen=True)
class Field:
    name: str
    numba_type: Any
    word: int
    saved: bool

    @cached_property
    def member_class(self) -> Any:
        """The `State` class of a member; None for a scalar or an array."""
        return getattr(self.numba_type, "cls", None)

    @cached_property
    def dtype_and_rank(self) -> tuple[np.dtype[Any], int]:
        element = getattr(self.numba_type, "dtype", self.numba_type)
        return as_dtype(element), getattr(self.numba_type, "ndim", 0)

    @cached_property
    def words(self) -> int:
        if isinstance(self.numba_type, types.Array):
            return _ARRAY_HEADER_WORDS + 2 * int(self.numba_type.ndim)
        return 1


def numba_type(annotation: Any) -> Any:
    """The Numba type that an annotation stands for, or None if only Python can hold it."""
    if get_origin(annotation) is Annotated:
        array, rank, *_ = get_args(annotation)
        if not isinstance(rank, int):
            return numba_type(array)
        (scalar,) = get_args(get_args(array)[-1]) or get_args(array)
        return types.Array(from_dtype(np.dtype(scalar)), rank, "C")
    return _SCALARS.get(annotation) or getattr(annotation, "_numba_type_", None)


def array_words(array: np.ndarray[Any, Any]) -> tuple[int, ...]:
    return (0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides)


register_model(StateType)(models.OpaqueModel)


@unbox(StateType)  # type: ignore[untyped-decorator]
def _unbox(state_type: Any, instance: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(instance, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@lower_cast(StateType, StateType)  # type: ignore[untyped-decorator]
def _as_base_class(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = StateType

    def generic_resolve(self, state_type: Any, name: str) -> Any:
        cls = state_type.cls
        if name in cls._fields:
            return cls._fields[name].numba_type
        if name in cls._slots or hasattr(getattr(cls, name, None), "jitable"):
            return types.BoundFunction(_call_template(name), state_type)
        return None


def _word_pointer(builder: Any, table: Any, word: int, value_type: Any) -> Any:
    words = builder.bitcast(table, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(word)]), value_type.as_pointer())


def _load_fixed(builder: Any, table: Any, word: int, value_type: Any) -> Any:
    """Load what only Python changes. Saying so lets LLVM lift the load out of loops."""
    if isinstance(value_type, ir.Aggregate):
        value = value_type(ir.Undefined)
        for position, part in enumerate(value_type.elements):
            value = builder.insert_value(value, _load_fixed(builder, table, word, part), position)
            word += len(part) if isinstance(part, ir.Aggregate) else 1
        return value
    value = builder.load(_word_pointer(builder, table, word, value_type))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(StateType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, state_type: Any, table: Any, name: str) -> Any:
    field = state_type.cls._fields[name]
    if isinstance(field.numba_type, types.Array | StateType):
        return _load_fixed(builder, table, field.word, context.get_value_type(field.numba_type))
    pointer = _word_pointer(builder, table, field.word, context.get_data_type(field.numba_type))
    return context.unpack_value(builder, field.numba_type, pointer)


@lower_setattr_generic(StateType)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = signature.args[0].cls._fields[name]
    if isinstance(field.numba_type, types.Array | StateType):
        raise TypeError(f"Only Python can replace {name}: kernels assign to scalar fields alone")
    table, value = arguments
    pointer = _word_pointer(builder, table, field.word, context.get_data_type(field.numba_type))
    value = context.cast(builder, value, signature.args[1], field.numba_type)
    context.pack_value(builder, field.numba_type, value, pointer)


@cache
def _call_template(name: str) -> Any:
    """Teach Numba to type and to lower `state.<name>(...)`."""

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = (StateType, name)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if keywords:
                raise TypeError(f"In a kernel, pass the arguments of {name}() by position")
            cls = self.this.cls
            if name not in cls._slots:
                function = self.context.resolve_value_type(getattr(cls, name))
                signature = function.get_call_type(self.context, (self.this, *arguments), {})
                return signature.as_method()
            signature = cls._slots[name].signature
            if self.context._rate_arguments(arguments, signature.args[1:]) is None:
                return None
            return signature.return_type(*signature.args[1:]).replace(recvr=self.this)

    @lower_builtin(Call.key, StateType, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cls = signature.args[0].cls
        if name in cls._slots:
            return _call_virtual(
                context, builder, list(cls._slots).index(name), signature, arguments
            )
        function = context.typing_context.resolve_value_type(getattr(cls, name))
        signature = function.get_call_type(context.typing_context, signature.args, {})
        return context.get_function(function, signature)(builder, arguments)

    return Call


def _call_virtual(context: Any, builder: Any, slot: int, signature: Any, arguments: Any) -> Any:
    convention = context.call_conv
    function_type = convention.get_function_type(signature.return_type, signature.args)
    addresses = _load_fixed(builder, arguments[0], 0, cgutils.voidptr_t)
    function = _load_fixed(builder, addresses, slot, function_type.as_pointer())
    status, result = convention.call_function(
        builder, function, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result

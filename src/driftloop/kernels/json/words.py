"""Eight bytes of text at a time, as a signed integer whose lowest byte is the first.

An array that is read or written this way needs `PADDING` after its last byte of text.
"""

import re
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from driftloop.kernels.arrays import Bytes

WORD = 8
STRIDE = 2 * WORD
PADDING = bytes(STRIDE)
# Times a byte, this gives a word full of it.
EACH_BYTE = 0x0101010101010101
_INTEGER = ir.IntType(8 * WORD)
_VECTOR = ir.VectorType(ir.IntType(8), STRIDE)
_NOT_PLAIN = re.compile(rb'[^ -\x7f]|["\\]|$')


def load_word(data: Bytes, at: int) -> int:
    return int(data[at : at + WORD].view(np.int64)[0])


def store_word(data: Bytes, at: int, word: int) -> None:
    data[at : at + WORD].view(np.int64)[0] = word


def zero_bytes(word: int) -> int:
    """How many bytes are zero before the first that is not."""
    return ((word & -word).bit_length() - 1) // 8 if word else WORD


def plain_bytes(data: Bytes, at: int) -> int:
    """How many bytes, up to `STRIDE`, are ASCII that stands for itself in a JSON string."""
    return next(_NOT_PLAIN.finditer(data[at : at + STRIDE].tobytes())).start()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _INTEGER.as_pointer())


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=1)


def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)
    return context.get_dummy_value()


def _zero_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.lshr(builder.cttz(arguments[0], ir.IntType(1)(0)), _INTEGER(3))


def _plain_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _address(context, builder, signature, arguments)
    text = builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=1)
    # As signed bytes, those beyond ASCII are below a space too.
    below, quote, backslash = (
        builder.icmp_signed(relation, text, _VECTOR([ord(character)] * STRIDE))
        for relation, character in (("<", " "), ("==", '"'), ("==", "\\"))
    )
    found = builder.bitcast(builder.or_(below, builder.or_(quote, backslash)), ir.IntType(STRIDE))
    return builder.zext(builder.cttz(found, ir.IntType(1)(0)), _INTEGER)


type_callable(plain_bytes)(lambda context: lambda data, at: types.int64)
lower_builtin(plain_bytes, types.Array, types.int64)(_plain_bytes)
type_callable(load_word)(lambda context: lambda data, at: types.int64)
type_callable(store_word)(lambda context: lambda data, at, word: types.none)
type_callable(zero_bytes)(lambda context: lambda word: types.int64)
lower_builtin(load_word, types.Array, types.int64)(_load)
lower_builtin(store_word, types.Array, types.int64, types.int64)(_store)
lower_builtin(zero_bytes, types.int64)(_zero_bytes)

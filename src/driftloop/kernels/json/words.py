"""Eight bytes of text at a time, as a signed integer whose lowest byte is the first.

An array that is read or written this way needs `PADDING` after its last byte of text.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from driftloop.kernels.arrays import Bytes

WORD = 8
PADDING = bytes(WORD)
# Times a byte, this gives a word full of it.
EACH_BYTE = 0x0101010101010101
_INTEGER = ir.IntType(8 * WORD)


def load_word(data: Bytes, at: int) -> int:
    return int(data[at : at + WORD].view(np.int64)[0])


def store_word(data: Bytes, at: int, word: int) -> None:
    data[at : at + WORD].view(np.int64)[0] = word


def zero_bytes(word: int) -> int:
    """How many bytes are zero before the first that is not."""
    return ((word & -word).bit_length() - 1) // 8 if word else WORD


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


type_callable(load_word)(lambda context: lambda data, at: types.int64)
type_callable(store_word)(lambda context: lambda data, at, word: types.none)
type_callable(zero_bytes)(lambda context: lambda word: types.int64)
lower_builtin(load_word, types.Array, types.int64)(_load)
lower_builtin(store_word, types.Array, types.int64, types.int64)(_store)
lower_builtin(zero_bytes, types.int64)(_zero_bytes)

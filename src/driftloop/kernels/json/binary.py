"""Reads Avro's numbers. A record is followed by a zero and `PADDING`, so these stay in the array.

Each gives the position after its number, which the caller compares with the record's end.
"""

import math

import numpy as np

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.json.tokens import QUOTE, UNUSUAL, byte
from driftloop.kernels.json.words import load_word

LEAN = True

# Below this, a float holds every integer.
EXACT = 2**53
_LARGEST = 2**63 - 1
_LONGEST_DECIMAL = 32
_EQUALS = ord("=")
_SIXES = np.full(256, -1)
_SIXES[list(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")] = range(64)


@inlined
def read_long(data: Bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, lowest first, and the sign before them all."""
    here = byte(data, at)
    negative, magnitude, shift = here & 1, (here & 0x7F) >> 1, 6
    while here & 0x80:
        at += 1
        here = byte(data, at)
        if shift == 62 and here > 1:
            return UNUSUAL, 0
        magnitude, shift = magnitude | (here & 0x7F) << shift, shift + 7
    # The lowest integer has no opposite.
    if negative and magnitude == _LARGEST:
        return UNUSUAL, 0
    return at + 1, magnitude ^ -negative


@inlined
def read_ieee(data: Bytes, at: int, is_double: bool) -> tuple[int, float]:
    """JSON has no infinity, and its null is not quite NaN."""
    word = load_word(data, at)
    if is_double:
        value = float(np.int64(word).view(np.float64))
    else:
        value = float(np.float64(np.uint32(word & 0xFFFFFFFF).view(np.float32)))
    return (at + (8 if is_double else 4) if math.isfinite(value) else UNUSUAL), value


@inlined
def _with_byte(value: int, here: int, is_first: bool) -> int:
    """Append to a big-endian integer in two's complement, which sticks once it is too large."""
    if is_first:
        return here - 256 * (here >> 7)
    return 256 * value + here if abs(value) < EXACT else value


@inner
def read_binary(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    value = 0
    for at in range(start, stop):
        value = _with_byte(value, byte(data, at), at == start)
    return (stop if abs(value) < EXACT and stop - start <= _LONGEST_DECIMAL else UNUSUAL), value


@inner
def read_base64(data: Bytes, at: int) -> tuple[int, int]:
    """As `read_binary`, from a JSON string."""
    end, value, bits, count, size = at + 1, 0, 0, 0, 0
    while _SIXES[byte(data, end)] >= 0:
        bits, count = (bits & 0xFF) << 6 | int(_SIXES[byte(data, end)]), count + 6
        if count >= 8:
            count -= 8
            value, size = _with_byte(value, bits >> count & 0xFF, size == 0), size + 1
        end += 1
    while count in (2, 4) and byte(data, end) == _EQUALS:
        end, count = end + 1, count - 2
    sound = count == 0 and byte(data, end) == QUOTE and size <= _LONGEST_DECIMAL
    return (end + 1 if sound and abs(value) < EXACT else UNUSUAL), value

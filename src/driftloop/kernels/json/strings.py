"""Finds the end of a JSON string, and checks its escapes and its UTF-8 as orjson does."""

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.json.tokens import BACKSLASH, NINE, QUOTE, SPACE, UNUSUAL, ZERO, byte
from driftloop.kernels.json.words import STRIDE, plain_bytes

LEAN = True

_SMALL_A, _SMALL_F, _SMALL_U = b"afu"
_SHORT_ESCAPES = tuple(b'"\\/bfnrt')
_HIGH_HALF, _LOW_HALF, _AFTER_HALVES = 0xD800, 0xDC00, 0xE000


@inlined
def plain_end(data: Bytes, at: int) -> int:
    """The end of a stretch of ASCII that needs no escape."""
    count = STRIDE
    while count == STRIDE:
        count = plain_bytes(data, at)
        at += count
    return at


@inlined
def is_plain(data: Bytes, start: int, stop: int) -> bool:
    return plain_end(data, start) >= stop


@inlined
def is_unescaped(data: Bytes, start: int, stop: int) -> bool:
    start = min(plain_end(data, start), stop)
    while start < stop and byte(data, start) != BACKSLASH:
        start += 1
    return start == stop


@inner
def _code_unit(data: Bytes, at: int) -> int:
    """The value of an escape with four hexadecimal digits."""
    if byte(data, at) != BACKSLASH or byte(data, at + 1) != _SMALL_U:
        return UNUSUAL
    unit = 0
    for place in range(at + 2, at + 6):
        digit = byte(data, place)
        if ZERO <= digit <= NINE:
            unit = 16 * unit + digit - ZERO
        elif _SMALL_A <= digit | SPACE <= _SMALL_F:
            unit = 16 * unit + (digit | SPACE) - _SMALL_A + 10
        else:
            return UNUSUAL
    return unit


@inner
def _escape_end(data: Bytes, at: int) -> int:
    for letter in _SHORT_ESCAPES:
        if byte(data, at + 1) == letter:
            return at + 2
    unit = _code_unit(data, at)
    if not _HIGH_HALF <= unit < _AFTER_HALVES:
        return at + 6 if unit >= 0 else UNUSUAL
    paired = unit < _LOW_HALF and _LOW_HALF <= _code_unit(data, at + 6) < _AFTER_HALVES
    return at + 12 if paired else UNUSUAL


@inner
def _character_end(data: Bytes, at: int) -> int:
    """The end of a character beyond ASCII, if it is sound UTF-8."""
    lead = byte(data, at)
    if not 0xC2 <= lead <= 0xF4:
        return UNUSUAL
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    point = lead & (0x7F >> size)
    for place in range(at + 1, at + size):
        if byte(data, place) & 0xC0 != 0x80:
            return UNUSUAL
        point = point << 6 | byte(data, place) & 0x3F
    overlong = size > 2 and point < 1 << (5 * size - 4)
    if overlong or point > 0x10FFFF or _HIGH_HALF <= point < _AFTER_HALVES:
        return UNUSUAL
    return at + size


@inlined
def is_utf8(data: Bytes, at: int, stop: int) -> bool:
    while 0 <= at < stop:
        at = plain_end(data, at)
        if at < stop:
            at = at + 1 if byte(data, at) < 0x80 else _character_end(data, at)
            at = at if at <= stop else UNUSUAL
    return at >= 0


@inner
def _rest_end(data: Bytes, at: int) -> int:
    while byte(data, at) != QUOTE:
        at = _escape_end(data, at) if byte(data, at) == BACKSLASH else _character_end(data, at)
        if at < 0:
            return UNUSUAL
        at = plain_end(data, at)
    return at + 1


@inlined
def string_end(data: Bytes, at: int) -> int:
    if byte(data, at) != QUOTE:
        return UNUSUAL
    at = plain_end(data, at + 1)
    return at + 1 if byte(data, at) == QUOTE else _rest_end(data, at)

"""Passes over a JSON value that nobody reads, and checks that it is one."""

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.json.strings import string_end
from driftloop.kernels.json.tokens import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    FALSE,
    MINUS,
    NINE,
    NULL,
    OPEN_ARRAY,
    OPEN_OBJECT,
    PLUS,
    POINT,
    QUOTE,
    SMALL_E,
    SPACE,
    TRUE,
    UNUSUAL,
    ZERO,
    after_colon,
    byte,
    first_member,
    next_member,
    word_end,
)

LEAN = True

MOST_LEVELS = 16


@inlined
def _digits_end(data: Bytes, at: int) -> int:
    end = at
    while ZERO <= byte(data, end) <= NINE:
        end += 1
    return end if end > at else UNUSUAL


@inner
def number_end(data: Bytes, at: int) -> int:
    at += byte(data, at) == MINUS
    at = at + 1 if byte(data, at) == ZERO else _digits_end(data, at)
    if at >= 0 and byte(data, at) == POINT:
        at = _digits_end(data, at + 1)
    if at >= 0 and byte(data, at) | SPACE == SMALL_E:
        sign = byte(data, at + 1)
        at = _digits_end(data, at + 1 + ((sign == MINUS) | (sign == PLUS)))
    return at


@inlined
def _scalar_end(data: Bytes, at: int) -> int:
    if byte(data, at) == QUOTE:
        return string_end(data, at)
    if byte(data, at) <= NINE:
        return number_end(data, at)
    return max(word_end(data, at, NULL), word_end(data, at, TRUE), word_end(data, at, FALSE))


@inner
def _container_end(data: Bytes, at: int) -> int:
    # After a leading 1, a bit for each open container, which is set for an object.
    nesting = 1
    while at >= 0 and nesting >> MOST_LEVELS == 0:
        is_object = byte(data, at) == OPEN_OBJECT
        if is_object or byte(data, at) == OPEN_ARRAY:
            nesting = 2 * nesting + is_object
            at, more = first_member(data, at, CLOSE_OBJECT if is_object else CLOSE_ARRAY)
        else:
            at = _scalar_end(data, at)
            at, more = next_member(data, at, CLOSE_OBJECT if nesting & 1 else CLOSE_ARRAY)
        while not more:
            nesting >>= 1
            if nesting == 1:
                return at
            at, more = next_member(data, at, CLOSE_OBJECT if nesting & 1 else CLOSE_ARRAY)
        if nesting & 1:
            at = after_colon(data, string_end(data, at))
    return UNUSUAL


@inlined
def value_end(data: Bytes, at: int) -> int:
    is_container = byte(data, at) == OPEN_OBJECT or byte(data, at) == OPEN_ARRAY
    return _container_end(data, at) if is_container else _scalar_end(data, at)

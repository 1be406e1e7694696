"""Reads the plainest JSON tokens from bytes that end in a zero, and `PADDING`.

Each reader gives the position after its token, or `UNUSUAL` for anything else, valid or not.
"""

from fractions import Fraction

import numpy as np

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.json.words import EACH_BYTE, WORD, load_word, store_word, zero_bytes

UNUSUAL = -1
QUOTE, BACKSLASH, MINUS, PLUS, POINT, ZERO, NINE = b'"\\-+.09'
OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT, COMMA, COLON = b"[]{},:"
NULL, TRUE, FALSE = (np.frombuffer(word, np.uint8) for word in (b"null", b"true", b"false"))
SPACE, SMALL_E = b" e"
_BLANKS = sum(1 << blank for blank in b" \t\n\r")

# As many as fit a signed 64-bit integer.
_MOST_DIGITS = 18
_TENS = 10 ** np.arange(_MOST_DIGITS + 1)
_LOW_HALVES = 0x0F * EACH_BYTE
# Within these, no step of `_scaled` underflows, and no number reaches 1e100.
_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -250, 80
_POWERS = [Fraction(10) ** e for e in range(_LOWEST_EXPONENT, _HIGHEST_EXPONENT + 1)]
_POWER_HEADS = np.array([float(power) for power in _POWERS])
_POWER_TAILS = np.array([float(power - Fraction(float(power))) for power in _POWERS])


@inlined
def byte(data: Bytes, at: int) -> int:
    # Unsigned, so that no code is compiled for negative indices.
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inlined
def skip_space(data: Bytes, at: int) -> int:
    while byte(data, at) <= SPACE and _BLANKS >> byte(data, at) & 1:
        at += 1
    return at


@inlined
def copy(data: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    """Gives the new end of `out`, beyond which up to a word is overwritten."""
    end = at + stop - start
    while start < stop:
        store_word(out, at, load_word(data, start))
        start, at = start + WORD, at + WORD
    return end


@inlined
def match_end(data: Bytes, at: int, text: Bytes, first: int, last: int) -> int:
    """The end of a copy of `text[first:last]`."""
    while first < last:
        step = min(last - first, WORD)
        if zero_bytes(load_word(data, at) ^ load_word(text, first)) < step:
            return UNUSUAL
        first, at = first + step, at + step
    return at


@inlined
def word_end(data: Bytes, at: int, word: Bytes) -> int:
    for place in range(len(word)):
        if byte(data, at + place) != byte(word, place):
            return UNUSUAL
    return at + len(word)


@inlined
def integer_end(data: Bytes, at: int) -> int:
    """The end of an integer that is written as Python would write it."""
    first = at + (byte(data, at) == MINUS)
    end = first
    while ZERO <= byte(data, end) <= NINE:
        end += 1
    padded = byte(data, first) == ZERO and end > at + 1
    goes_on = byte(data, end) == POINT or byte(data, end) | SPACE == SMALL_E
    return UNUSUAL if end == first or padded or goes_on or end - first > _MOST_DIGITS else end


@inlined
def bare_end(data: Bytes, at: int) -> int:
    """The end of a boolean or an integer, whose text identifies it as a category or a class."""
    return max(integer_end(data, at), word_end(data, at, TRUE), word_end(data, at, FALSE))


@inlined
def next_member(data: Bytes, at: int, closing: int) -> tuple[int, bool]:
    """After a member: where the next one starts and True, or the container's end and False."""
    if at < 0:
        return UNUSUAL, False
    at = skip_space(data, at)
    if byte(data, at) == COMMA:
        return skip_space(data, at + 1), True
    return (at + 1 if byte(data, at) == closing else UNUSUAL), False


@inlined
def first_member(data: Bytes, at: int, closing: int) -> tuple[int, bool]:
    """As `next_member`, from a container's opening bracket."""
    at = skip_space(data, at + 1)
    return (at + 1, False) if byte(data, at) == closing else (at, True)


@inlined
def after_colon(data: Bytes, at: int) -> int:
    """Where a member's value starts, from the end of its name."""
    if at < 0:
        return UNUSUAL
    at = skip_space(data, at)
    return skip_space(data, at + 1) if byte(data, at) == COLON else UNUSUAL


@inlined
def _digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append a run of digits to `value`. There must be one, and not too many."""
    start = at
    while ZERO <= byte(data, at) <= NINE:
        if value >= 10 ** (_MOST_DIGITS - 1):
            return UNUSUAL, 0
        value = value * 10 + (byte(data, at) - ZERO)
        at += 1
    return (at if at > start else UNUSUAL), value


@inlined
def _many_digits(data: Bytes, at: int, value: int) -> tuple[int, int]:
    """As `_digits`, a word at a time, which pays for the long runs after a point."""
    start, count = at, WORD
    while count == WORD:
        word = load_word(data, at) ^ (ZERO * EACH_BYTE)
        above_nine = ((word & _LOW_HALVES) + 6 * EACH_BYTE) & (0x10 * EACH_BYTE)
        count = zero_bytes((word & ~_LOW_HALVES) | above_nine)
        if value >= _TENS[_MOST_DIGITS - count]:
            return UNUSUAL, 0
        # In two steps, since shifting by a whole word is undefined.
        half = 4 * (WORD - count)
        value = value * int(_TENS[count]) + _eight_digits(word << half << half)
        at += count
    return (at if at > start else UNUSUAL), value


@inlined
def _eight_digits(word: int) -> int:
    twos = (word & 0x000F000F000F000F) * 10 + (word >> 8 & 0x000F000F000F000F)
    fours = (twos & 0x000000FF000000FF) * 100 + (twos >> 16 & 0x000000FF000000FF)
    return (fours & 0xFFFF) * 10_000 + (fours >> 32)


@inlined
def read_number(data: Bytes, at: int) -> tuple[int, float]:
    """A number's end, and the nearest float to it."""
    negative = byte(data, at) == MINUS
    first = at + negative
    whole_end, digits = _digits(data, first, 0)
    if whole_end < 0 or (byte(data, first) == ZERO and whole_end > first + 1):
        return UNUSUAL, 0.0
    at, exponent = whole_end, 0
    if byte(data, at) == POINT:
        at, digits = _many_digits(data, at + 1, digits)
        if at < 0:
            return UNUSUAL, 0.0
        exponent = whole_end + 1 - at
    if byte(data, at) | SPACE == SMALL_E:
        sign = byte(data, at + 1)
        at, written = _digits(data, at + 1 + ((sign == MINUS) | (sign == PLUS)), 0)
        exponent += -written if sign == MINUS else written
    # Parsers differ on whether -0 is an integer.
    if at < 0 or (negative and digits == 0 and at == whole_end):
        return UNUSUAL, 0.0
    value = _scaled(digits, exponent)
    return (at if value == value else UNUSUAL), (-value if negative else value)


@inlined
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to `value`, so that their products are exact (Dekker)."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@inlined
def _scaled(digits: int, exponent: int) -> float:
    """digits × 10^exponent, correctly rounded; NaN if that is out of range or too close to call."""
    if not _LOWEST_EXPONENT <= exponent <= _HIGHEST_EXPONENT:
        return np.nan
    head, power = float(digits), _POWER_HEADS[exponent - _LOWEST_EXPONENT]
    product = head * power
    (a, b), (c, d) = _halves(head), _halves(power)
    rest = a * c - product + a * d + b * c + b * d
    rest += head * _POWER_TAILS[exponent - _LOWEST_EXPONENT] + (digits - int(head)) * power
    # product + rest is right to about 100 bits.
    doubt = product * 2.0**-90
    low, high = product + (rest - doubt), product + (rest + doubt)
    return float(low) if low == high else np.nan

"""Writes JSON's tokens. Each writer gives the new end of `out`, and may overwrite a word more."""

import numpy as np

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.json.times import DAY
from driftloop.kernels.json.tokens import (
    BACKSLASH,
    COLON,
    MINUS,
    NULL,
    POINT,
    QUOTE,
    SPACE,
    ZERO,
    byte,
    copy,
)
from driftloop.kernels.json.words import (
    EACH_BYTE,
    STRIDE,
    WORD,
    load_word,
    plain_bytes,
    store_word,
    zero_bytes,
)

LEAN = True

# The days since 1970 of the years 1 to 9999.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_HEX, _UTC = (np.frombuffer(text, np.uint8) for text in (b"0123456789abcdef", b'+00:00"'))
_T, _U = b"Tu"


@inlined
def copy_until(source: Bytes, start: int, stop_byte: int, out: Bytes, at: int) -> tuple[int, int]:
    """Copy one item. Gives the start of the next, and the new end of `out`."""
    count = WORD
    while count == WORD:
        word = load_word(source, start)
        store_word(out, at, word)
        # Fold each byte's bits into its lowest, which is then clear only at a stop byte.
        differs = word ^ (stop_byte * EACH_BYTE)
        differs |= differs >> 4
        differs |= differs >> 2
        count = zero_bytes(~(differs | differs >> 1) & EACH_BYTE)
        start, at = start + count, at + count
    return start + 1, at


@inlined
def _digits(value: int, count: int, out: Bytes, at: int) -> int:
    place, rest, ten = at + count, np.uint64(value), np.uint64(10)
    while place > at:
        place -= 1
        out[place] = np.uint64(ZERO) + rest % ten
        rest //= ten
    return at + count


@inlined
def write_natural(value: int, out: Bytes, at: int) -> int:
    count, rest, ten = 1, np.uint64(value), np.uint64(10)
    while rest >= ten:
        count, rest = count + 1, rest // ten
    return _digits(value, count, out, at)


@inlined
def write_integer(value: int, out: Bytes, at: int) -> int:
    out[at] = MINUS
    return write_natural(abs(value), out, at + (value < 0))


@inlined
def write_word(word: Bytes, out: Bytes, at: int) -> int:
    for place in range(len(word)):
        out[at + place] = word[place]
    return at + len(word)


@inner
def write_hex(data: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    for place in range(start, stop):
        out[at], out[at + 1] = _HEX[byte(data, place) >> 4], _HEX[byte(data, place) & 15]
        at += 2
    return at


@inlined
def write_text(data: Bytes, start: int, stop: int, out: Bytes, at: int) -> int:
    """What goes between a string's quotes, in up to six times the room. UTF-8 is not checked."""
    while start < stop:
        count = min(plain_bytes(data, start), stop - start)
        at, start = copy(data, start, start + count, out, at), start + count
        if count < STRIDE and start < stop:
            at, start = _write_odd_byte(data, start, out, at), start + 1
    return at


@inner
def _write_odd_byte(data: Bytes, place: int, out: Bytes, at: int) -> int:
    here, out[at] = byte(data, place), BACKSLASH
    if here < SPACE:
        out[at + 1], out[at + 2], out[at + 3] = _U, ZERO, ZERO
        return write_hex(data, place, place + 1, out, at + 4)
    at += (here == QUOTE) | (here == BACKSLASH)
    out[at] = here
    return at + 1


@inlined
def _after(mark: int, value: int, count: int, out: Bytes, at: int) -> int:
    out[at] = mark
    return _digits(value, count, out, at + 1)


@inlined
def _open_date(days: int, out: Bytes, at: int) -> int:
    # Years that start in March have their leap day last, and repeat every 146,097 days.
    since = days - _FIRST_DAY + 306
    in_era = since % 146_097
    years = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (365 * years + years // 4 - years // 100)
    months = (5 * in_year + 2) // 153
    at = _after(QUOTE, since // 146_097 * 400 + years + (months >= 10), 4, out, at)
    at = _after(MINUS, (months + 2) % 12 + 1, 2, out, at)
    return _after(MINUS, in_year - (153 * months + 2) // 5 + 1, 2, out, at)


@inner
def write_day(days: int, out: Bytes, at: int) -> int:
    """As `logical.day` does."""
    if not _FIRST_DAY <= days <= _LAST_DAY:
        return write_word(NULL, out, at)
    at = _open_date(days, out, at)
    out[at] = QUOTE
    return at + 1


@inner
def write_moment(ticks: int, per_second: int, out: Bytes, at: int) -> int:
    """As `logical.moment` does."""
    second = ticks // per_second
    if not _FIRST_DAY <= second // DAY <= _LAST_DAY:
        return write_word(NULL, out, at)
    at = _after(_T, second % DAY // 3600, 2, out, _open_date(second // DAY, out, at))
    at = _after(COLON, second % 60, 2, out, _after(COLON, second % 3600 // 60, 2, out, at))
    microsecond = (ticks - second * per_second) * 1_000_000 // per_second
    if microsecond:
        at = _after(POINT, microsecond, 6, out, at)
    return write_word(_UTC, out, at)

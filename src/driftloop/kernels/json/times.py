"""Reads the commonest ways to write a time, exactly as `encoding.times` does."""

import numpy as np

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.json.skipping import number_end
from driftloop.kernels.json.tokens import (
    MINUS,
    NINE,
    PLUS,
    POINT,
    QUOTE,
    UNUSUAL,
    ZERO,
    byte,
    read_number,
)

LEAN = True

DAY = 86_400
_COLON, _SPACE, _T, _Z = b": TZ"
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_LATEST_EPOCH = 10**11
_MILLION = 10**6


@inlined
def _field(data: Bytes, at: int, before: int, digits: int, highest: int) -> tuple[int, int]:
    """The end and value of a fixed count of digits, which follow the byte `before`."""
    if at < 0 or byte(data, at) != before:
        return UNUSUAL, 0
    value = 0
    for place in range(at + 1, at + 1 + digits):
        if not ZERO <= byte(data, place) <= NINE:
            return UNUSUAL, 0
        value = 10 * value + byte(data, place) - ZERO
    return (at + 1 + digits if value <= highest else UNUSUAL), value


@inner
def _date(data: Bytes, at: int) -> tuple[int, int]:
    """The end of a date that follows a quote, and its days since 1970."""
    at, year = _field(data, at, QUOTE, 4, 9999)
    at, month = _field(data, at, MINUS, 2, 12)
    at, day = _field(data, at, MINUS, 2, 31)
    if at < 0 or min(year, month, day) == 0:
        return UNUSUAL, 0
    leap = int(year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    in_year = int(_MONTH_STARTS[month - 1]) + leap * (month > 2) + day - 1
    if in_year >= _MONTH_STARTS[month] + leap * (month >= 2):
        return UNUSUAL, 0
    past = year - 1
    return at, 365 * past + past // 4 - past // 100 + past // 400 + in_year - _DAYS_BEFORE_1970


@inner
def _clock(data: Bytes, at: int) -> tuple[int, int]:
    """The end and seconds of the hours and minutes that follow the byte at `at`."""
    at, hours = _field(data, at, byte(data, at), 2, 23)
    at, minutes = _field(data, at, _COLON, 2, 59)
    return at, 3600 * hours + 60 * minutes


@inner
def _microseconds(data: Bytes, at: int) -> tuple[int, int]:
    if at < 0 or byte(data, at) != POINT:
        return at, 0
    end, value, unit = at + 1, 0, _MILLION
    while ZERO <= byte(data, end) <= NINE:
        unit //= 10
        value += unit * (byte(data, end) - ZERO)
        end += 1
    return (end if end > at + 1 else UNUSUAL), value


@inner
def _read_iso(data: Bytes, at: int) -> tuple[int, int, int, int]:
    at, days = _date(data, at)
    clock = seconds = microsecond = offset = 0
    if at >= 0 and (byte(data, at) == _T or byte(data, at) == _SPACE):
        at, clock = _clock(data, at)
        at, seconds = _field(data, at, _COLON, 2, 59)
        at, microsecond = _microseconds(data, at)
        zone = byte(data, at) if at >= 0 else 0
        if zone == _Z:
            at += 1
        elif (zone == PLUS) | (zone == MINUS):
            at, offset = _clock(data, at)
            offset = -offset if zone == MINUS else offset
    end = at + 1 if at >= 0 and byte(data, at) == QUOTE else UNUSUAL
    return end, DAY * days + clock + seconds - offset, microsecond, offset


@inlined
def _nanoseconds(data: Bytes, at: int) -> tuple[int, float]:
    """Nineteen digits, which is one more than `read_number` takes."""
    end, value = at, 0
    if ZERO < byte(data, at) < NINE:
        while end < at + 19 and ZERO <= byte(data, end) <= NINE:
            end, value = end + 1, 10 * value + byte(data, end) - ZERO
    is_whole = end == at + 19 and number_end(data, at) == end
    return (end if is_whole else UNUSUAL), float(value)


@inner
def _read_epoch(data: Bytes, at: int) -> tuple[int, int, int, int]:
    end, number = read_number(data, at)
    if end < 0:
        end, number = _nanoseconds(data, at)
    if end < 0 or not 0 <= number < 9e18:
        return UNUSUAL, 0, 0, 0
    whole, per_second = int(number), 1
    while whole // per_second >= _LATEST_EPOCH:
        per_second *= 1000
    micros = whole // 1000 if per_second > _MILLION else whole * (_MILLION // per_second)
    micros += int(np.rint((number - whole) * _MILLION / per_second))
    return end, micros // _MILLION, micros % _MILLION, 0


@inlined
def read_time(data: Bytes, at: int) -> tuple[int, int, int, int]:
    """The end of ISO text or an epoch, its second since 1970, its microsecond, and its offset."""
    return _read_iso(data, at) if byte(data, at) == QUOTE else _read_epoch(data, at)

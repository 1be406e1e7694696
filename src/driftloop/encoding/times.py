"""Reads times: ISO 8601 text, Python's dates, and epochs from seconds to nanoseconds."""

import math
import re
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any, NamedTuple

import numpy as np

from driftloop.encoding.values import describe, is_blank, is_number
from driftloop.errors import InvalidValue

# Stricter than Python's parser, which would take a code such as 20260216 for a date.
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z| ?[+-]\d\d(:?\d\d)?| UTC)?)?", re.ASCII
)
_EPOCH = re.compile(r"-?\d{1,20}(\.\d+)?", re.ASCII)
_ORIGIN = datetime(1970, 1, 1, tzinfo=UTC)
_MILLION = 10**6
# An epoch this large is in a finer unit: it would be the year 5138, and in that unit it is 1973.
_LATEST_EPOCH = 10**11
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799


class Moment(NamedTuple):
    """Whole seconds since 1970, and the seconds by which the local clock was ahead of UTC."""

    second: int
    microsecond: int
    offset: int = 0

    @property
    def epoch(self) -> float:
        return self.second + self.microsecond / _MILLION

    def iso(self) -> str:
        local = min(max(self.second + self.offset, _FIRST_SECOND), _LAST_SECOND)
        clock = _ORIGIN + timedelta(seconds=local, microseconds=self.microsecond)
        return clock.replace(tzinfo=timezone(timedelta(seconds=self.offset))).isoformat()


def is_time(value: object) -> bool:
    """Whether a value can only be a time. A number may be one, but only by declaration."""
    if isinstance(value, str):
        return _from_iso(value) is not None
    return isinstance(value, date | np.datetime64)


def epoch_seconds(value: Any, name: str) -> float:
    """Seconds since 1970; NaN if the value is missing. A time with no offset is in UTC."""
    moment = read_moment(value, name)
    return math.nan if moment is None else moment.epoch


def read_moment(value: Any, name: str) -> Moment | None:
    if is_blank(value):
        return None
    if moment := _parsed(value):
        return moment
    raise InvalidValue(
        f"{name!r} is a time, but its value is {describe(value)}. Send ISO 8601 text, such as "
        "2026-02-16T14:13:37Z, or an epoch in seconds, milliseconds, microseconds or nanoseconds.",
        name,
    )


def _parsed(value: Any) -> Moment | None:
    if isinstance(value, str):
        if not _EPOCH.fullmatch(value := value.strip()):
            return _from_iso(value)
        value = float(value) if "." in value else int(value)
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
        return _from_clock(value) if isinstance(value, datetime) else None
    if isinstance(value, date):
        is_day = not isinstance(value, datetime)
        return _from_clock(datetime(value.year, value.month, value.day) if is_day else value)  # type: ignore[arg-type]
    return _from_epoch(value) if is_number(value) and abs(value) < 10**20 else None


def _from_iso(text: str) -> Moment | None:
    if not _ISO.fullmatch(text):
        return None
    try:
        clock = text[11:].removesuffix(" UTC").replace(" ", "")
        return _from_clock(datetime.fromisoformat(text[:11] + clock))
    except ValueError:
        return None


def _from_clock(clock: datetime) -> Moment:
    ahead = clock.utcoffset()
    offset = int(ahead.total_seconds()) if ahead else 0
    days = clock.toordinal() - _ORIGIN.toordinal()
    local = 86_400 * days + 3600 * clock.hour + 60 * clock.minute + clock.second
    return Moment(local - offset, clock.microsecond, offset)


def _from_epoch(epoch: Any) -> Moment | None:
    # As a float, so that a column of floats gives what its integers would.
    number, per_second = float(epoch), 1
    while abs(number) >= _LATEST_EPOCH * per_second:
        per_second *= 1000
    whole = math.floor(number)
    micros = whole * _MILLION // per_second + round((number - whole) * _MILLION / per_second)
    moment = Moment(*divmod(micros, _MILLION))
    return moment if moment.second >= _FIRST_SECOND else None

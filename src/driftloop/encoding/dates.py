"""Dates in text: ISO 8601, and as people and spreadsheets write them."""

import re
from datetime import datetime

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
} | {"sept": 9}
# A year of two digits is the latest that is no later than this, so that most births are past.
LAST_SHORT_YEAR = 2039

# Java and JavaScript add the zone's name in brackets, after the offset that settles the moment.
_ZONE = r"(?: ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)(?:\[[!\w/+:=-]{1,64}\]){0,2})?"
_CLOCK = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    rf"(?:[ \u202f]?(?P<half>[AP]M))?{_ZONE})?"
)
# Nearly every time is in this form, which Python reads several times as quickly.
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_EITHER_ORDER = re.compile(r"\d\d?[/-]\d")
_DIGITS = re.compile(r"\d\d")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
# Stricter than a general parser, which would take codes such as 20260216 and 1.2.10 for dates.
_FORMS = [
    re.compile(day + _CLOCK, re.ASCII | re.IGNORECASE)
    for day in (
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        r"(?P<year>(?:19|20)\d\d)(/|\.(?=\d\d\.\d\d))(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"{_WEEKDAY}(?P<day>\d\d?)[ -](?P<month>[a-z]{{3,9}})[ -]{_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]{{3,9}})\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
        rf"(?P<one>\d\d?)([/-])(?P<other>\d\d?)\2{_YEAR}",
        rf"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
    )
]


def read_date(text: str, day_first: bool | None = None) -> datetime | None:
    """None if it is no date, or is one such as `03/04/2026` and `day_first` does not settle it."""
    if _ISO.fullmatch(text):
        return _from_iso(text)
    if not _DIGITS.search(text, 0, 32):
        return None
    parts = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if parts is None:
        return None
    if "one" not in parts.re.groupindex:
        return _date(parts, parts["day"], parts["month"])
    orders = {True: (parts["one"], parts["other"]), False: (parts["other"], parts["one"])}
    found = {_date(parts, *order) for first, order in orders.items() if day_first in (None, first)}
    found.discard(None)
    return found.pop() if len(found) == 1 else None


def is_date(text: str) -> bool:
    """Whether it is a date, with the day first or else with the month first."""
    return bool(read_date(text, True) or read_date(text, False))


def shows_day_first(text: str) -> bool | None:
    """True for `13/01/2026`, False for `01/13/2026`, and None for what shows neither."""
    if not _EITHER_ORDER.match(text):
        return None
    day_first, month_first = read_date(text, True), read_date(text, False)
    return None if bool(day_first) == bool(month_first) else bool(day_first)


def _date(parts: re.Match[str], day: str, month: str) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year = LAST_SHORT_YEAR - (LAST_SHORT_YEAR - year) % 100
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    number = int(month) if month.isdigit() else _MONTH_NUMBERS.get(month.lower(), 0)
    zone = "Z" if (parts["zone"] or "").isalpha() else parts["zone"] or ""
    second = (parts["second"] or "00") + (parts["fraction"] or "")
    clock = f"{hour:02}:{parts['minute'] or '00'}:{second}{zone}"
    return _from_iso(f"{year:04}-{number:02}-{int(day):02}T{clock}")


def _from_iso(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None

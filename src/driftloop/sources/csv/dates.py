"""Dates as spreadsheets write them again, in their locale, when a file is saved."""

from collections.abc import Iterable
from datetime import datetime

_DAYS = (
    *(f"%Y{sign}%m{sign}%d" for sign in "/."),
    *(f"%d{sign}%m{sign}{year}" for sign in "/.-" for year in ("%Y", "%y")),
    *(f"%m{sign}%d{sign}{year}" for sign in "/-" for year in ("%Y", "%y")),
    *("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%A, %B %d, %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S.%f")


def as_iso(cell: str, day_format: str) -> str | None:
    """The cell in ISO 8601, or None if it does not start with a day in that format."""
    for clock in _CLOCKS[1:] if ":" in cell else _CLOCKS[:1]:
        try:
            moment = datetime.strptime(cell, day_format + clock)
        except ValueError:
            continue
        return moment.isoformat() if clock else moment.date().isoformat()
    return None


def day_formats(cells: Iterable[str]) -> list[str]:
    """The formats that fit every cell: two, if nothing tells the day from the month."""
    formats = list(_DAYS)
    for cell in cells:
        if not any(sign in cell for sign in "/.- ") or sum(map(str.isdigit, cell)) < 3:
            return []
        formats = [each for each in formats if as_iso(cell, each)]
        if not formats:
            break
    numbered = [each for each in formats if "%m" in each]
    # May is the same in full and in short.
    return numbered or formats[:1]

"""What a CSV file's columns hold, learned from their first values, and their cells as values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import isinf, nan

import numpy as np

from driftloop.encoding.columns import Categories, Column
from driftloop.encoding.dates import is_date, read_date, shows_day_first
from driftloop.encoding.times import DAY, counts_days
from driftloop.encoding.values import Verbatim, is_long_id
from driftloop.sources.base import Batch, Notes, no_labels, recode
from driftloop.sources.csv.layout import TableLayout
from driftloop.sources.csv.numbers import (
    BLANKS,
    MISSING,
    PLAIN_NUMBER,
    Readings,
    readings,
    whole_money_mark,
)
from driftloop.sources.roles import Chosen, label_of, not_a_class, shown

# A column is numeric if at least half of its first cells are numbers.
_TYPING_CELLS = 200
# Whole numbers with some text among them are codes if they are few, or if the text is not rare.
_FEW_CODES, _RARE = 20, 0.05
# As a number, a phone's or an account's would lose its first sign, and a long id its last digits.
_LONG_CODE = re.compile(r"[+0][0-9]{8,30}|(?P<id>-?[0-9]{16,39})")
# pandas writes whole numbers so, if any in their column is missing.
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.0")
_ISO_START = re.compile(r"[0-9]{4}-")
# From 1982 to 2064. As days since 1970, these would all be decades ahead.
_SERIAL_DATE = re.compile(r"[345][0-9]{4}([.,][0-9]+)?")
_FIRST_SERIAL_DAY = datetime(1899, 12, 30)
# Exports put an apostrophe before text that a spreadsheet would take for a formula.
_GUARDED = tuple(f"'{sign}" for sign in "=+-@\t\r'")
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}

# Text among a column's numbers: the column's name, the row and the text.
Stray = tuple[str, int, str]


class CellError(Exception):
    """A column's place, a cell of it, and what is wrong with the cell."""


@dataclass
class _Kind:
    numeric: bool
    # Its text is a category whatever it looks like.
    verbatim: bool = False
    # How its dates are written, if they are to be rewritten in ISO 8601.
    day_first: bool | None = None
    # Its dates have lost their format, and are a spreadsheet's count of days.
    serial: bool = False


class ColumnTypes:
    """Columns go by their places. One that has held nothing yet has no kind.

    Attributes:
        marks: The decimal mark of each column that has shown one.
    """

    def __init__(
        self, layout: TableLayout, chosen: Chosen, decimal: str | None, notes: Notes
    ) -> None:
        self._layout, self._notes, self._decimal = layout, notes, decimal
        places = {name: place for place, name in layout.columns.items()}
        self.target = None if chosen.target is None else places[chosen.target]
        self.features = {places[name]: name for name in chosen.features}
        self._forced = {places[name] for name in chosen.numeric}
        self.kinds = {place: _Kind(True) for place in self._forced}
        self.kinds |= {places[n]: _Kind(False, verbatim=True) for n in chosen.nominal | chosen.text}
        self.marks = dict.fromkeys(self.features, decimal) if decimal else {}
        self._strays: Counter[int] = Counter()

    def is_numeric(self, place: int) -> bool:
        return place in self.features and place in self.kinds and self.kinds[place].numeric

    def batch(self, columns: Sequence[Column]) -> tuple[Batch, list[Stray]]:
        """The rows' values. Columns are unpadded text, or numbers that pyarrow has converted."""
        texts = {p: c for p, c in enumerate(columns) if isinstance(c, Categories)}
        for place in texts.keys() & {*self.features, self.target}:
            self._learn(place, texts[place])
        features, strays = {}, list[Stray]()
        for place, name in self.features.items():
            if place not in texts:
                features[name] = columns[place]
            elif self.is_numeric(place):
                features[name] = self._numbers(place, texts[place], strays)
            else:
                features[name] = self._texts(place, texts[place])
        if self.target is None:
            first = columns[0]
            rows = len(first.codes if isinstance(first, Categories) else first)
            return Batch(features, no_labels(rows)), strays
        cells = texts[self.target]
        return Batch(features, recode(cells, map(self._label, cells.values))), strays

    def _learn(self, place: int, column: Categories) -> None:
        if place not in self.kinds and not MISSING.issuperset(column.values):
            cells = (column.values[code] for code in column.codes.tolist())
            self.kinds[place] = self._judge(place, [cell for cell in cells if cell not in MISSING])
        if self.is_numeric(place) and place not in self.marks:
            marks = (readings(cell).mark for cell in column.values if not cell.isdigit())
            if mark := next(filter(None, marks), None):
                self.marks[place] = mark

    def _numbers(self, place: int, column: Categories, strays: list[Stray]) -> Column:
        codes, cells = column
        if not self.marks and self._is_ambiguous(cells) and (mark := whole_money_mark(cells)):
            self.marks[place] = mark
        numbers = np.array([self._number(place, cell) for cell in cells], np.float64)
        is_text = np.isnan(numbers) & np.array([cell not in MISSING for cell in cells], bool)
        if rows := np.flatnonzero(is_text[codes]).tolist():
            name, forced = self.features[place], place in self._forced
            self._strays[place] += len(rows)
            self._notes[f"text {place}"] = (
                f"{self._strays[place]:,} cell(s) of {shown(name)} are not numbers, such as "
                f"{shown(cells[codes[rows[0]]])}, and are read as missing"
                + ("." if forced else ", unless most are. If they are codes, pass --nominal.")
            )
            strays += [] if forced else [(name, row, cells[codes[row]]) for row in rows]
        return numbers[codes]

    def _texts(self, place: int, column: Categories) -> Column:
        if (kind := self.kinds.get(place)) is None:
            return np.full(len(column.codes), nan)
        cells = [None if cell in BLANKS else _unguarded(cell) for cell in column.values]
        if kind.serial:
            return recode(column, [cell and (_from_serial(cell) or cell) for cell in cells])
        if kind.day_first is not None:
            return recode(column, [cell and _as_iso(cell, kind.day_first) for cell in cells])
        if kind.verbatim:
            return recode(column, [cell and _as_category(cell) for cell in cells])
        return recode(column, [cell and _BOOLEANS.get(cell, cell) for cell in cells])

    def _label(self, cell: str) -> str | int | None:
        assert self.target is not None
        numeric = self.target not in self.kinds or self.kinds[self.target].numeric
        if cell in (MISSING if numeric else BLANKS):
            return None
        label = label_of(_unguarded(cell))
        if not numeric or isinstance(label, int) or not readings(cell).mark:
            return label
        # NumPy writes the class 1 as 1.000e+00.
        if PLAIN_NUMBER.fullmatch(cell) and float(cell).is_integer():
            return int(float(cell))
        raise CellError(self.target, cell, not_a_class(cell, self._layout.columns[self.target]))

    def _judge(self, place: int, cells: list[str]) -> _Kind:
        name, first = shown(self._layout.columns[place]), cells[:_TYPING_CELLS]
        numbers = sum(readings(cell).is_number for cell in first)
        if place == self.target:
            return _Kind(2 * numbers >= len(first))
        if 2 * numbers < len(first):
            if readings(first[0]).is_number and not first[0].isdecimal():
                return _Kind(False, verbatim=True)
            return _Kind(False, day_first=self._day_first(name, list(dict.fromkeys(cells))))
        if counts_days(self._layout.columns[place]) and all(map(_from_serial, first)):
            self._note_times(name, first[0], _from_serial(first[0]))
            return _Kind(False, serial=True)
        if 2 * sum(map(_is_long_code, first)) > len(first):
            return _Kind(False)
        others = [cell for cell in cells if not cell.isdecimal()]
        if not others or any(readings(cell).is_number for cell in others):
            return _Kind(True)
        return _Kind(len(set(cells)) > _FEW_CODES and len(others) < _RARE * len(cells))

    def _day_first(self, name: str, cells: Sequence[str]) -> bool | None:
        """None unless the cells are dates, not in ISO 8601, whose order is clear."""
        if 2 * sum(map(is_date, cells[:_TYPING_CELLS])) <= len(cells[:_TYPING_CELLS]):
            return None
        if not (written := [c for c in cells if not _ISO_START.match(c) and is_date(c)]):
            return None
        orders = Counter(order for order in map(shows_day_first, written) if order is not None)
        if not orders and (unclear := [cell for cell in written if not read_date(cell)]):
            self._notes[f"dates {name}"] = (
                f"{name} is read as categories until a date shows whether the day or the month "
                f"comes first in {shown(unclear[0])}. Save its dates as YYYY-MM-DD."
            )
            return None
        day_first = orders[True] >= orders[False]
        self._note_times(name, written[0], _as_iso(written[0], day_first))
        return day_first

    def _note_times(self, name: str, cell: str, iso: str | None) -> None:
        self._notes[f"dates {name}"] = (
            f"{name} is read as times: {shown(cell)} is {iso}. If it is not, declare its type."
        )

    def _is_ambiguous(self, cells: Sequence[str]) -> bool:
        doubtful = ",." if self._layout.delimiter == ";" else ","
        return any(sign in cell for cell in cells for sign in doubtful)

    def _number(self, place: int, cell: str) -> float:
        if cell in MISSING:
            return nan
        if (self.marks.get(place) == "." and PLAIN_NUMBER.fullmatch(cell)) or cell.isdecimal():
            value = float(cell)
        elif (found := readings(cell)).is_number:
            value = self._choose(place, cell, found)
        else:
            return nan
        if isinf(value):
            raise CellError(place, cell, f"{shown(cell)} is infinite. Empty the cell.")
        return value

    def _choose(self, place: int, cell: str, found: Readings) -> float:
        """`1,234` is settled by the other numbers of its column, or else of the file."""
        values = [value for value in found if value is not None]
        if self._decimal and found.mark not in (None, self._decimal):
            raise CellError(place, cell, f"{shown(cell)} does not fit --decimal {self._decimal!r}.")
        if values[0] == values[-1]:
            return values[0]
        marks = {self.marks[place]} if place in self.marks else set(self.marks.values())
        if not marks and not self._is_ambiguous([cell]):
            marks = {"."}
        if len(marks) == 1:
            return values[0] if marks == {"."} else values[1]
        raise CellError(
            place,
            cell,
            f"{shown(cell)} could be {values[0]:g} or {values[1]:g}, and nothing shows whether "
            "the decimal mark is a point or a comma. Pass --decimal . for the first, or "
            "--decimal , for the second.",
        )


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith(_GUARDED) else cell


def _as_category(cell: str) -> str:
    return Verbatim(cell[:-2] if _WHOLE_FLOAT.fullmatch(cell) else _BOOLEANS.get(cell, cell))


def _is_long_code(cell: str) -> bool:
    found = _LONG_CODE.fullmatch(cell)
    return found is not None and (not found["id"] or is_long_id(int(cell)))


def _from_serial(cell: str) -> str | None:
    if not _SERIAL_DATE.fullmatch(cell):
        return None
    seconds = round(float(cell.replace(",", ".")) * DAY)
    return (_FIRST_SERIAL_DAY + timedelta(seconds=seconds)).isoformat().removesuffix("T00:00:00")


def _as_iso(cell: str, day_first: bool) -> str | None:
    if (moment := read_date(cell, day_first) or read_date(cell)) is None:
        return None if cell in MISSING else cell
    return moment.isoformat() if ":" in cell else moment.date().isoformat()

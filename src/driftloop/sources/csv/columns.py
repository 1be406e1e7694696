"""What a CSV file's columns hold, learned from their first values, and their cells as values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isinf, nan

import numpy as np

from driftloop.encoding.columns import Categories, Column
from driftloop.encoding.values import Verbatim
from driftloop.sources.base import Notes, categories, recode
from driftloop.sources.csv.dates import as_iso, day_formats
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
# Exports put an apostrophe before text that a spreadsheet would take for a formula.
_GUARDED = tuple(f"'{sign}" for sign in "=+-@\t\r'")
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


class CellError(Exception):
    """A column's place, a cell of it, and what is wrong with the cell."""


@dataclass
class _Kind:
    numeric: bool
    # Its text is a category whatever it looks like.
    verbatim: bool = False
    day_format: str | None = None


class ColumnTypes:
    """Columns go by their places. One that has held nothing yet has no kind.

    Attributes:
        marks: The decimal mark of each column that has shown one.
        mixed: For each numeric column in which text turned up, the first such cell.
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
        self.mixed: dict[int, str] = {}
        self._dropped: Counter[int] = Counter()

    def is_numeric(self, place: int) -> bool:
        return place in self.features and place in self.kinds and self.kinds[place].numeric

    def learn(self, place: int, cells: Sequence[str]) -> None:
        if place not in self.kinds and (filled := [c for c in cells if c not in MISSING]):
            self.kinds[place] = self._judge(place, filled)
        if self.is_numeric(place) and place not in self.marks:
            marks = (readings(cell).mark for cell in cells if not cell.isdigit())
            if mark := next(filter(None, marks), None):
                self.marks[place] = mark

    def column(self, place: int, cells: Sequence[str]) -> Column:
        """A column as pyarrow would have read it, had its numbers been plain."""
        if not self.is_numeric(place):
            return categories(cells)
        if not self.marks and self._is_ambiguous(cells) and (mark := whole_money_mark(cells)):
            self.marks[place] = mark
        return np.array([self._number(place, cell) for cell in cells], np.float64)

    def feature(self, place: int, column: Column) -> Column:
        if not isinstance(column, Categories):
            return column
        if (kind := self.kinds.get(place)) is None:
            return np.full(len(column.codes), nan)
        cells = [None if cell in BLANKS else _unguarded(str(cell)) for cell in column.values]
        if kind.day_format:
            cells = [cell and _day(cell, kind.day_format) for cell in cells]
        elif kind.verbatim:
            cells = [cell and Verbatim(_BOOLEANS.get(cell, cell)) for cell in cells]
        else:
            cells = [cell and _BOOLEANS.get(cell, cell) for cell in cells]
        return recode(column, cells)

    def label(self, cell: str) -> str | int | None:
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
            if readings(first[0]).is_number:
                return _Kind(False, verbatim=True)
            return _Kind(False, day_format=self._day_format(name, cells))
        others = [cell for cell in cells if not cell.isdecimal()]
        if not others or any(readings(cell).is_number for cell in others):
            return _Kind(True)
        if len(set(cells)) > _FEW_CODES and len(others) < _RARE * len(cells):
            return _Kind(True)
        self._notes[f"codes {place}"] = (
            f"{name} is read as categories, since it has {shown(others[0])} among its numbers. "
            f"To keep the numbers and drop the rest, pass --numeric {name}."
        )
        return _Kind(False, verbatim=True)

    def _day_format(self, name: str, cells: Sequence[str]) -> str | None:
        formats = day_formats(dict.fromkeys(cells))
        if len(formats) > 1:
            self._notes[f"dates {name}"] = (
                f"{name} is read as categories, since nothing shows whether the day or the month "
                f"comes first in {shown(cells[0])}. Save its dates as YYYY-MM-DD."
            )
        elif formats:
            self._notes[f"dates {name}"] = (
                f"{name} is read as times: {shown(cells[0])} is {as_iso(cells[0], formats[0])}. "
                f"If it is not, pass --nominal {name}."
            )
        return formats[0] if len(formats) == 1 else None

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
            self._count_text(place, cell)
            return nan
        if isinf(value):
            raise CellError(place, cell, f"{shown(cell)} is infinite. Empty the cell.")
        return value

    def _count_text(self, place: int, cell: str) -> None:
        if place not in self._forced:
            self.mixed.setdefault(place, cell)
            return
        self._dropped[place] += 1
        self._notes[f"text {place}"] = (
            f"{self._dropped[place]:,} cell(s) of {shown(self.features[place])} are not numbers, "
            f"such as {shown(cell)}, and are read as missing."
        )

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


def _day(cell: str, day_format: str) -> str | None:
    return None if cell in MISSING else as_iso(cell, day_format) or cell

"""CSV and its relatives, as people and spreadsheets save them.

Tidy chunks go through pyarrow. Any other is read cell by cell, which is slower, but gives the
same values and knows the line of each fault.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from math import isinf, nan

import numpy as np

from driftloop.encoding.columns import Categories, Column
from driftloop.errors import SourceError
from driftloop.sources.arrow import read_tidy
from driftloop.sources.base import Batch, categories, recode
from driftloop.sources.csv.layout import (
    SAMPLE_ROWS,
    Layout,
    Row,
    find_layout,
    row_boundary,
    split_rows,
)
from driftloop.sources.csv.numbers import BLANKS, MISSING, PLAIN_NUMBER, Readings, readings
from driftloop.sources.roles import Roles, label_of, not_a_class, shown
from driftloop.sources.text import PADDING, Chunk, chunks, take_head

# A column is numeric if at least half of its first cells are numbers.
_TYPING_CELLS = 200


def read_csv(text: Iterable[bytes], roles: Roles, *, tidy: bool = True) -> Iterator[Batch]:
    """Read rows; `tidy=False` withholds the shortcut through pyarrow, so tests can compare."""
    head, rest = take_head(text, lambda head: head.count(b"\n") >= SAMPLE_ROWS)
    layout = find_layout(head)
    table = _Table(layout, roles)
    from_header = head.split(b"\n", layout.first_line - 1)[-1]
    boundary = partial(row_boundary, delimiter=layout.delimiter)
    for chunk in chunks(chain([from_header], rest), layout.first_line, boundary):
        batch = table.read_tidy(chunk) if tidy and chunk.line > layout.first_line else None
        yield table.read_carefully(chunk) if batch is None else batch


class _Table:
    """What has been learned of a file's columns, by their places."""

    def __init__(self, layout: Layout, roles: Roles) -> None:
        self.layout = layout
        target, nominal = roles.resolve(list(layout.columns.values()))
        places = {name: place for place, name in layout.columns.items()}
        self.target = places[target]
        self.features = {place: name for place, name in layout.columns.items() if name != target}
        # A column that has held nothing yet has no entry.
        self.numeric = {places[name]: False for name in nominal}
        # The decimal mark of each column that has shown one.
        self.marks: dict[int, str] = {}
        blank = re.escape(layout.delimiter).encode()
        self.blank_row = re.compile(rb'^(?:[ \t"%b]|\xc2\xa0)++$' % blank, re.MULTILINE)

    def read_tidy(self, chunk: Chunk) -> Batch | None:
        layout, marks = self.layout, set(self.marks.values()) or {"."}
        if len(marks) > 1 or layout.delimiter in (" ", *marks) or b"\xef\xbb\xbf" in chunk.data:
            return None
        if not self.marks and layout.delimiter == ";" and b"." in chunk.data:
            return None
        numeric = [i in self.features and self.numeric.get(i, False) for i in range(layout.width)]
        columns = read_tidy(
            chunk.data, numeric, MISSING, delimiter=layout.delimiter, decimal=marks.pop()
        )
        if columns is None:
            return None
        for place, column in enumerate(columns):
            if isinstance(column, Categories):
                cells = [str(value).strip(PADDING) for value in column.values]
                if self._needs_care(place, cells, chunk):
                    return None
                columns[place] = Categories(column.codes, cells)
        try:
            return self._batch(columns)
        except _CellError:
            return None

    def read_carefully(self, chunk: Chunk) -> Batch:
        rows = [row for row in split_rows(chunk, self.layout.delimiter) if self._is_data(row)]
        cells = {place: [row.cells[place] for row in rows] for place in self.layout.columns}
        for place in cells:
            self._learn_type(place, cells[place])
        try:
            columns: dict[int, Column] = {
                place: np.array([self._number(place, cell) for cell in cells[place]], np.float64)
                if place != self.target and self.numeric.get(place)
                else categories(cells[place])
                for place in cells
            }
            return self._batch(columns)
        except _CellError as error:
            place, cell, problem = error.args
            line, name = rows[cells[place].index(cell)].line, self.layout.columns[place]
            raise SourceError(f"line {line}, column {shown(name)}: {problem}") from None

    def _needs_care(self, place: int, cells: Sequence[str], chunk: Chunk) -> bool:
        """Whether a text column hints at something that pyarrow does not see."""
        if place not in self.layout.columns:
            return place > 0 and any(cells)
        if place not in self.numeric and not MISSING.issuperset(cells):
            return True
        if place == self.target and self.layout.columns[place] in cells:
            return True
        if place == self.target and "" in cells and self.blank_row.search(chunk.data):
            return True
        # A quote after padding, or one left open at the end of the file.
        return b'"' in chunk.data and any(c.startswith('"') or c.endswith("\n") for c in cells)

    def _is_data(self, row: Row) -> bool:
        layout, cells = self.layout, row.cells
        if cells == layout.header:
            return False
        last = max(layout.columns)
        if len(cells) > last and not any(cells[last + 1 :]):
            return True
        if cells[0].startswith("#"):
            return False
        raise SourceError(
            f"line {row.line}: expected {last + 1} cells between {shown(layout.delimiter)}, but "
            f"found {len(cells)}: {shown(layout.delimiter.join(cells))}. Quote any cell that holds "
            "the delimiter, and remove totals and notes."
        )

    def _learn_type(self, place: int, cells: Sequence[str]) -> None:
        if place not in self.numeric:
            first = [cell for cell in cells if cell not in MISSING][:_TYPING_CELLS]
            numbers = sum(readings(cell).is_number for cell in first)
            if first:
                self.numeric[place] = 2 * numbers >= len(first)
        if self.numeric.get(place) and place not in self.marks and place != self.target:
            marks = (readings(cell).mark for cell in cells if not cell.isdigit())
            if mark := next(filter(None, marks), None):
                self.marks[place] = mark

    def _number(self, place: int, cell: str) -> float:
        if cell in MISSING:
            return nan
        if (self.marks.get(place) == "." and PLAIN_NUMBER.fullmatch(cell)) or cell.isdecimal():
            value = float(cell)
        else:
            value = self._choose(place, cell, readings(cell))
        if isinf(value):
            raise _CellError(place, cell, f"{shown(cell)} is infinite. Empty the cell.")
        return value

    def _choose(self, place: int, cell: str, found: Readings) -> float:
        """`1,234` is settled by the other numbers of its column, or else of the file."""
        values = [value for value in found if value is not None]
        if not values:
            name = self.features[place]
            raise _CellError(
                place,
                cell,
                f"{shown(cell)} is not a number, though most of the column is. Correct or empty "
                f"the cell or, if the column holds categories, pass --nominal {shown(name)}.",
            )
        if values[0] == values[-1]:
            return values[0]
        marks = {self.marks[place]} if place in self.marks else set(self.marks.values())
        if not marks and "." in cell and self.layout.delimiter != ";":
            marks = {"."}
        if len(marks) == 1:
            return values[0] if marks == {"."} else values[1]
        raise _CellError(
            place,
            cell,
            f"{shown(cell)} could be {values[0]:g} or {values[1]:g}, and nothing shows whether "
            "the decimal mark is a point or a comma. Save the file with commas between cells, "
            "decimal points and no thousands separators.",
        )

    def _batch(self, columns: Sequence[Column] | dict[int, Column]) -> Batch:
        features = {
            name: self._feature(place, columns[place]) for place, name in self.features.items()
        }
        cells = columns[self.target]
        assert isinstance(cells, Categories)
        return Batch(features, recode(cells, (self._label(str(cell)) for cell in cells.values)))

    def _feature(self, place: int, column: Column) -> Column:
        if not isinstance(column, Categories):
            return column
        if place not in self.numeric:
            return np.full(len(column.codes), nan)
        return recode(column, (None if cell in BLANKS else cell for cell in column.values))

    def _label(self, cell: str) -> str | int | None:
        numeric = self.numeric.get(self.target, True)
        if cell in (MISSING if numeric else BLANKS):
            return None
        label = label_of(cell)
        if not numeric or isinstance(label, int) or not readings(cell).mark:
            return label
        # NumPy writes the class 1 as 1.000e+00.
        if PLAIN_NUMBER.fullmatch(cell) and float(cell).is_integer():
            return int(float(cell))
        raise _CellError(self.target, cell, not_a_class(cell, self.layout.columns[self.target]))


class _CellError(Exception):
    """A column's place, a cell of it, and what is wrong with the cell."""

"""CSV and its relatives, as people and spreadsheets save them."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.columns import Categories, Column
from driftloop.errors import SourceError
from driftloop.sources.base import Batch, Findings
from driftloop.sources.csv.columns import CellError, ColumnTypes
from driftloop.sources.csv.layout import (
    SAMPLE_ROWS,
    TableLayout,
    find_layout,
    row_boundary,
    split_rows,
    without_indents,
)
from driftloop.sources.csv.numbers import ERRORS, MISSING
from driftloop.sources.csv.totals import HEADING, Sums, is_headed_total
from driftloop.sources.delimited import read_delimited
from driftloop.sources.roles import Roles, shown
from driftloop.sources.text import PADDING, Chunk, chunks, take_head

Flags = NDArray[np.bool_]

_ERROR = re.compile("|".join(map(re.escape, ERRORS)).encode())


def read_csv(text: Iterable[bytes], roles: Roles, findings: Findings) -> Iterator[Batch]:
    head, rest = take_head(text, lambda head: head.count(b"\n") >= SAMPLE_ROWS)
    layout = find_layout(head, findings.notes)
    table = _Table(layout, roles, findings)
    from_header = head.split(b"\n", layout.first_line - 1)[-1]
    boundary = partial(row_boundary, delimiter=layout.delimiter)
    for chunk in chunks(chain([from_header], rest), layout.first_line, boundary):
        # Files that were joined keep their byte-order marks.
        data = chunk.data.replace(BOM_UTF8, b"") if BOM_UTF8[0] in chunk.data else chunk.data
        yield table.read(Chunk(without_indents(data, layout.delimiter), chunk.line))


class _Table:
    """Reads a file's chunks in order."""

    def __init__(self, layout: TableLayout, roles: Roles, findings: Findings) -> None:
        self._layout, self._notes = layout, findings.notes
        chosen = roles.resolve(list(layout.columns.values()), findings)
        self._types = types = ColumnTypes(layout, chosen, roles.decimal, findings.notes)
        self._label_place = max(types.features) if types.target is None else types.target
        self._sums = Sums()
        self._counts: Counter[str] = Counter()
        self._above: list[str] = []

    def read(self, chunk: Chunk) -> Batch:
        columns = self._with_numbers(chunk) or self._as_text(chunk)
        try:
            batch, strays = self._types.batch(columns)
        except CellError as error:
            place, cell, problem = error.args
            line = self._line(chunk, lambda cells: cells[place : place + 1] == [cell])
            name = shown(self._layout.columns[place])
            raise SourceError(f"line {line}, column {name}: {problem}") from None
        if b"#" in chunk.data:
            self._count_errors(chunk)
        if self._sums.ends_in_total(batch):
            self._count_totals(1, chunk.line + chunk.data.rstrip().count(b"\n"))
            batch = batch[:-1]
        if not strays:
            return batch
        # A column cannot hold both numbers and text, but rows can.
        dicts = batch.dicts()
        for name, row, cell in (stray for stray in strays if stray[1] < len(dicts)):
            dicts[row][name] = cell
        return Batch(dicts, batch.labels)

    def _with_numbers(self, chunk: Chunk) -> list[Column] | None:
        """The columns, if pyarrow can convert the numbers itself and every row is an event."""
        layout, types = self._layout, self._types
        marks = set(types.marks.values()) or {"."}
        unsettled = not types.marks and layout.delimiter == ";" and b"." in chunk.data
        if len(marks) > 1 or layout.delimiter in marks or unsettled:
            return None
        numeric = list(map(types.is_numeric, range(layout.width)))
        read = read_delimited(chunk.data, numeric, MISSING, layout.delimiter, decimal=marks.pop())
        if read is None or self._doubtful(columns := list(map(_unpadded, read))).any():
            return None
        return columns

    def _as_text(self, chunk: Chunk) -> list[Column]:
        """The cells of the rows that are events."""
        columns, ragged = self._all_rows(chunk)
        doubtful = self._doubtful(columns)
        doubtful[list(ragged)] = True
        keep, totals = np.ones(len(doubtful), bool), []
        for row in np.flatnonzero(doubtful).tolist():
            if row and keep[row - 1]:
                self._above = _cells(columns, row - 1)
            cells = ragged[row] if row in ragged else _cells(columns, row)
            if is_total := self._is_total(cells):
                totals.append(cells)
            keep[row] = not is_total and self._is_event(cells, chunk)
        if totals:
            rows = split_rows(chunk, self._layout.delimiter)
            lines = (line for line, cells in rows if cells == totals[-1])
            self._count_totals(len(totals), max(lines, default=chunk.line))
        return [_kept(column, keep) for column in columns]

    def _all_rows(self, chunk: Chunk) -> tuple[list[Categories], dict[int, list[str]]]:
        """As text; and the cells of each row that has too few or too many, by its place."""
        delimiter, width, texts = self._layout.delimiter, self._layout.width, dict[int, str]()
        read = read_delimited(chunk.data, [False] * width, (), delimiter, ragged=texts)
        if read is None:
            raise SourceError(f"line {chunk.line}: the rows below cannot be split into cells.")
        ragged = {}
        for row, text in texts.items():
            rows = split_rows(Chunk(text.encode() + b"\n", 1), delimiter)
            ragged[row] = next((cells for _, cells in rows), [""])
        columns, before = [], [row - count for count, row in enumerate(ragged)]
        for place, column in enumerate(map(_unpadded, read)):
            codes, values = cast(Categories, column)
            cells = ["".join(each[place : place + 1]) for each in ragged.values()]
            codes = np.insert(codes, before, range(len(values), len(values) + len(cells)))
            columns.append(Categories(codes, [*values, *cells]))
        return columns, ragged

    def _doubtful(self, columns: Sequence[Column]) -> Flags:
        """The rows that may be blank, totals or headers, or have a cell beyond the last column."""
        layout, first = self._layout, min(self._layout.columns)
        name = layout.header[first] if layout.header else None
        doubtful = _are_empty(columns[first]) & _are_empty(columns[self._label_place])
        if isinstance(column := columns[first], Categories):
            headings = [cell == name or bool(HEADING.fullmatch(cell)) for cell in column.values]
            doubtful |= np.array(headings, bool)[column.codes]
        for beyond in columns[max(layout.columns) + 1 :]:
            doubtful |= ~_are_empty(beyond)
        return doubtful

    def _is_whole(self, cells: list[str]) -> bool:
        last = max(self._layout.columns)
        return len(cells) > last and not any(cells[last + 1 :])

    def _is_total(self, cells: list[str]) -> bool:
        if cells == self._layout.header or not any(cells):
            return False
        unlabelled = not (self._is_whole(cells) and cells[self._label_place])
        return is_headed_total(cells, self._above, unlabelled)

    def _is_event(self, cells: list[str], chunk: Chunk) -> bool:
        layout, whole = self._layout, self._is_whole(cells)
        if cells == layout.header or not any(cells) or (not whole and cells[0].startswith("#")):
            return False
        if whole:
            return True
        raise SourceError(
            f"line {self._line(chunk, cells.__eq__)}: expected {max(layout.columns) + 1} cells "
            f"between {shown(layout.delimiter)}, but found {len(cells)}: "
            f"{shown(layout.delimiter.join(cells))}. Quote any cell that holds the delimiter, and "
            "remove totals and notes."
        )

    def _line(self, chunk: Chunk, is_it: Callable[[list[str]], bool]) -> int:
        """pyarrow counts rows and not lines, so a fault is looked for again."""
        rows = split_rows(chunk, self._layout.delimiter)
        return next((line for line, cells in rows if is_it(cells)), chunk.line)

    def _count_totals(self, count: int, last_line: int) -> None:
        self._counts["totals"] += count
        others = self._counts["totals"] - 1
        self._notes["totals"] = f"Line {last_line:,} is a total, not an event, and is left out" + (
            f", as are {others:,} above it." if others else "."
        )

    def _count_errors(self, chunk: Chunk) -> None:
        if errors := _ERROR.findall(chunk.data):
            self._counts["errors"] += len(errors)
            self._notes["errors"] = (
                f"{self._counts['errors']:,} cell(s) hold a spreadsheet's error, such as "
                f"{errors[0].decode()}, and are read as missing."
            )


def _unpadded(column: Column) -> Column:
    if not isinstance(column, Categories):
        return column
    return Categories(column.codes, [cell.strip(PADDING) for cell in column.values])


def _are_empty(column: Column) -> Flags:
    if not isinstance(column, Categories):
        return np.isnan(column)
    return np.array([not cell for cell in column.values], bool)[column.codes]


def _cells(columns: Sequence[Categories], row: int) -> list[str]:
    return [values[codes[row]] for codes, values in columns]


def _kept(column: Categories, rows: Flags) -> Categories:
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    return Categories(codes.astype(np.int32), [column.values[code] for code in used.tolist()])

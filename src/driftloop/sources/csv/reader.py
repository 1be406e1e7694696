"""CSV and its relatives, as people and spreadsheets save them.

Tidy chunks go through pyarrow. Any other is read cell by cell, which is slower, but gives the
same values and knows the line of each fault.
"""

import re
import shlex
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from driftloop.encoding.columns import Categories, Column
from driftloop.errors import SourceError
from driftloop.sources.arrow import read_delimited
from driftloop.sources.base import Batch, Findings, no_labels, recode
from driftloop.sources.csv.columns import CellError, ColumnTypes
from driftloop.sources.csv.layout import (
    SAMPLE_ROWS,
    Row,
    TableLayout,
    find_layout,
    row_boundary,
    split_rows,
)
from driftloop.sources.csv.numbers import ERRORS, MISSING
from driftloop.sources.csv.totals import HEADING, Sums, is_headed_total
from driftloop.sources.roles import Roles, shown
from driftloop.sources.text import PADDING, Chunk, chunks, take_head

# After text turns up among one column's numbers, this many more chunks are searched for others.
_CHUNKS_AHEAD = 64
_ERROR = re.compile("|".join(map(re.escape, ERRORS)).encode())


def read_csv(
    text: Iterable[bytes],
    roles: Roles,
    findings: Findings,
    *,
    tidy: bool = True,
    live: bool = False,
) -> Iterator[Batch]:
    """Read rows. Nothing is read ahead of a `live` text, which may keep the reader waiting.

    `tidy=False` withholds that shortcut, so that tests can compare.
    """
    head, rest = take_head(text, lambda head: head.count(b"\n") >= SAMPLE_ROWS)
    layout = find_layout(head)
    table = _Table(layout, roles, findings, tidy)
    from_header = head.split(b"\n", layout.first_line - 1)[-1]
    boundary = partial(row_boundary, delimiter=layout.delimiter)
    remaining = chunks(chain([from_header], rest), layout.first_line, boundary)
    for chunk in remaining:
        batch = table.read(chunk)
        if table.mixed:
            with suppress(SourceError):
                for ahead in islice(remaining, 0 if live else _CHUNKS_AHEAD):
                    table.read(ahead)
            raise SourceError(_mixed_columns(table.mixed))
        yield batch


def _mixed_columns(mixed: dict[str, str]) -> str:
    names = shlex.quote(",".join(mixed))
    return (
        f"{'; '.join(islice(mixed.values(), 10))}: not a number, though most of the column is. "
        f"Correct the cells, or pass --nominal {names} for categories, or --numeric {names} to "
        "read such cells as missing."
    )


class _Table:
    """Reads a file's chunks in order.

    Attributes:
        mixed: For each numeric column in which text turned up, where it first did.
    """

    def __init__(self, layout: TableLayout, roles: Roles, findings: Findings, tidy: bool) -> None:
        self.mixed: dict[str, str] = {}
        self._layout, self._notes, self._tidy = layout, findings.notes, tidy
        chosen = roles.resolve(list(layout.columns.values()), findings)
        self._types = types = ColumnTypes(layout, chosen, roles.decimal, findings.notes)
        self._used = [p for p in layout.columns if p in types.features or p == types.target]
        blank = re.escape(layout.delimiter).encode()
        self._blank_row = re.compile(rb'^(?:[ \t"%b]|\xc2\xa0)++$' % blank, re.MULTILINE)
        self._sums = Sums()
        self._counts: Counter[str] = Counter()
        self._above: list[str] = []

    def read(self, chunk: Chunk) -> Batch:
        tidy = self._tidy and chunk.line > self._layout.first_line
        batch = self._read_tidy(chunk) if tidy else None
        if batch is None:
            batch = self._read_carefully(chunk)
        if b"#" in chunk.data:
            self._count_errors(chunk)
        if self._sums.ends_in_total(batch):
            self._count_total(chunk.line + chunk.data.rstrip().count(b"\n"))
            return batch[:-1]
        return batch

    def _read_tidy(self, chunk: Chunk) -> Batch | None:
        layout, types = self._layout, self._types
        marks = set(types.marks.values()) or {"."}
        if len(marks) > 1 or layout.delimiter in (" ", *marks):
            return None
        # Looking for one byte is many times as quick as looking for three.
        if BOM_UTF8[0] in chunk.data and BOM_UTF8 in chunk.data:
            return None
        if not types.marks and layout.delimiter == ";" and b"." in chunk.data:
            return None
        if types.target is None and self._blank_row.search(chunk.data):
            return None
        numeric = list(map(types.is_numeric, range(layout.width)))
        columns = read_delimited(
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
            return None if self._may_hold_total(columns) else self._batch(dict(enumerate(columns)))
        except CellError:
            return None

    def _read_carefully(self, chunk: Chunk) -> Batch:
        layout, types = self._layout, self._types
        rows = [row for row in split_rows(chunk, layout.delimiter) if self._is_event(row)]
        cells = {place: [row.cells[place] for row in rows] for place in self._used}

        def locate(place: int, cell: str) -> str:
            line = rows[cells[place].index(cell)].line
            return f"line {line}, column {shown(layout.columns[place])}"

        for place in cells:
            types.learn(place, cells[place])
        try:
            batch = self._batch({place: types.column(place, cells[place]) for place in cells})
        except CellError as error:
            place, cell, problem = error.args
            raise SourceError(f"{locate(place, cell)}: {problem}") from None
        for place, cell in types.mixed.items():
            if types.is_numeric(place):
                self.mixed[layout.columns[place]] = f"{locate(place, cell)}: {shown(cell)}"
                types.kinds[place].numeric = False
        return batch

    def _needs_care(self, place: int, cells: Sequence[str], chunk: Chunk) -> bool:
        """Whether a text column hints at something that `read_delimited` does not see."""
        if place not in self._layout.columns:
            return place > 0 and any(cells)
        if place in self._used and place not in self._types.kinds and not MISSING.issuperset(cells):
            return True
        if place == self._label_place and self._layout.columns[place] in cells:
            return True
        if place == self._types.target and "" in cells and self._blank_row.search(chunk.data):
            return True
        # A quote after padding, or one left open at the end of the file.
        return b'"' in chunk.data and any(c.startswith('"') or c.endswith("\n") for c in cells)

    def _may_hold_total(self, columns: Sequence[Column]) -> bool:
        first = columns[min(self._layout.columns)]
        last = columns[self._label_place]
        if not (isinstance(first, Categories) and isinstance(last, Categories)):
            return False
        return "" in last.values and any(HEADING.fullmatch(str(cell)) for cell in first.values)

    @property
    def _label_place(self) -> int:
        return self._used[-1] if self._types.target is None else self._types.target

    def _is_event(self, row: Row) -> bool:
        layout, cells = self._layout, row.cells
        if cells == layout.header:
            return False
        last = max(layout.columns)
        whole = len(cells) > last and not any(cells[last + 1 :])
        if is_headed_total(cells, self._above, not whole or not cells[self._label_place]):
            self._count_total(row.line)
            return False
        if whole:
            self._above = cells
            return True
        if cells[0].startswith("#"):
            return False
        raise SourceError(
            f"line {row.line}: expected {last + 1} cells between {shown(layout.delimiter)}, but "
            f"found {len(cells)}: {shown(layout.delimiter.join(cells))}. Quote any cell that holds "
            "the delimiter, and remove totals and notes."
        )

    def _batch(self, columns: dict[int, Column]) -> Batch:
        types = self._types
        features = {name: types.feature(p, columns[p]) for p, name in types.features.items()}
        cells = columns[self._label_place]
        if types.target is None:
            rows = len(cells.codes if isinstance(cells, Categories) else cells)
            return Batch(features, no_labels(rows))
        assert isinstance(cells, Categories)
        return Batch(features, recode(cells, (types.label(str(cell)) for cell in cells.values)))

    def _count_total(self, line: int) -> None:
        self._counts["totals"] += 1
        others = self._counts["totals"] - 1
        self._notes["totals"] = f"Line {line:,} is a total, not an event, and is left out" + (
            f", as are {others:,} above it." if others else "."
        )

    def _count_errors(self, chunk: Chunk) -> None:
        if errors := _ERROR.findall(chunk.data):
            self._counts["errors"] += len(errors)
            self._notes["errors"] = (
                f"{self._counts['errors']:,} cell(s) hold a spreadsheet's error, such as "
                f"{errors[0].decode()}, and are read as missing."
            )

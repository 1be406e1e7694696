"""Encodes whole columns at once, with the result that their rows would give one by one."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from driftloop.encoding.columns import Block, Categories, Column, Columns, as_categories
from driftloop.encoding.schema import Schema
from driftloop.encoding.types.numbers import Number
from driftloop.encoding.values import HUGE, MAX_FEATURES, MAX_TEXT, read_number, too_many_features
from driftloop.errors import InvalidValue


class _Floats:
    """A column of floats, for a feature that is numeric or will be."""

    def __init__(self, schema: Schema, name: str, column: Block) -> None:
        self._schema, self._name, self._values = schema, name, np.asarray(column, np.float64)
        if (huge := np.flatnonzero(np.abs(self._values) > HUGE)).size:
            self._values = self._values.copy()
            self._values[huge] = [read_number(value, name) for value in self._values[huge]]

    def novelties(self, row: int) -> list[int]:
        if self._name in self._schema.features:
            return []
        return [int(first) for first in np.flatnonzero(~np.isnan(self._values))[:1]]

    def value(self, row: int) -> Any:
        return 0.0

    def settle(self, row: int) -> list[int]:
        return []

    def write(self, by_column: Block, start: int, stop: int) -> None:
        by_column[self._schema.columns[self._name]] = self._values[start:stop]


class _Distinct:
    """Any other column. Each of its distinct values is encoded once, into a table."""

    def __init__(self, schema: Schema, name: str, column: Column) -> None:
        self._schema, self._name = schema, name
        if isinstance(column, Categories):
            codes, values = _compact(column)
            # The last value is the missing one, whose code is -1.
            self._codes, self._values = codes.astype(np.intp), [*as_categories(values), None]
        else:
            distinct, self._codes = np.unique(column, return_inverse=True)
            self._values = distinct.tolist()
        self._table = np.empty((0, len(self._values)))
        self._type: type | None = None

    def novelties(self, row: int) -> list[int]:
        """Encode the values from `row` on. Gives the first row of each that is to be admitted."""
        feature = self._schema.features.get(self._name)
        self._type = type(feature)
        self._table = np.full((len(feature.columns) if feature else 0, len(self._values)), np.nan)
        codes, marked = self._codes[row:], np.zeros(len(self._values), bool)
        marked[codes] = True
        for code in np.flatnonzero(marked).tolist():
            marked[code] = self._encode(code)
        if not marked.any():
            return []
        rows = np.flatnonzero(marked[codes])
        # What a new feature's other values are depends on its first.
        firsts = rows[np.unique(codes[rows], return_index=True)[1]] if feature else rows[:1]
        return [row + first for first in firsts.tolist()]

    def _encode(self, code: int) -> bool:
        cells, fresh = self._schema.cells(self._name, self._values[code])
        self._table[: len(cells), code] = cells
        return fresh

    def value(self, row: int) -> Any:
        return self._values[self._codes[row]]

    def settle(self, row: int) -> list[int]:
        """Follow the schema, now that this row's value is admitted. Gives further novelties."""
        feature = self._schema.features.get(self._name)
        if feature and (type(feature), len(feature.columns)) != (self._type, len(self._table)):
            return self.novelties(row)
        self._encode(self._codes[row])
        return []

    def write(self, by_column: Block, start: int, stop: int) -> None:
        columns, codes = self._schema.features[self._name].columns, self._codes[start:stop]
        for column, cells in zip(columns, self._table, strict=True):
            by_column[column] = cells[codes]


def _compact(column: Categories) -> Categories:
    """Without the values that do not occur, if a slice of rows has kept a whole file's."""
    if len(column.values) <= len(column.codes):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    values = [column.values[code] if code >= 0 else None for code in used.tolist()]
    return Categories(codes.astype(np.int32), values)


def _reader(schema: Schema, name: str, column: Column) -> _Floats | _Distinct:
    if len(name) > MAX_TEXT:
        raise InvalidValue(f"A column's name is longer than {MAX_TEXT} characters.", name)
    feature = schema.features.get(name)
    numeric = type(feature) is Number and not feature.guessed
    if not feature:
        numeric = schema.declared.get(name, "numeric") == "numeric"
    if numeric and not isinstance(column, Categories):
        return _Floats(schema, name, column)
    return _Distinct(schema, name, column)


def encode_columns(
    schema: Schema, columns: Columns, grow: bool, rows: int | None
) -> Iterator[Block]:
    """For columns that hold no lists."""
    if len(columns) > MAX_FEATURES:
        raise too_many_features(None)
    if rows is None:
        first = next(iter(columns.values()), ())
        rows = len(first.codes if isinstance(first, Categories) else first)
    readers = {str(name): _reader(schema, str(name), column) for name, column in columns.items()}
    due = sorted((row, name) for name, reader in readers.items() for row in reader.novelties(0))
    start = 0
    while due and grow:
        row, values = due[0][0], {}
        while due and due[0][0] == row:
            name = heapq.heappop(due)[1]
            values[name] = readers[name].value(row)
        if fresh := {name: value for name, value in values.items() if schema.cells(name, value)[1]}:
            if row > start:
                yield _block(schema, readers, start, row)
            start = row
            schema.admit(fresh)
        for name in values:
            for later in readers[name].settle(row):
                heapq.heappush(due, (later, name))
    if rows > start:
        yield _block(schema, readers, start, rows)


def _block(schema: Schema, readers: dict[str, _Floats | _Distinct], start: int, stop: int) -> Block:
    by_column = np.empty((len(schema.names), stop - start))
    for name, feature in schema.features.items():
        if name in readers:
            readers[name].write(by_column, start, stop)
        else:
            by_column[feature.columns] = np.nan
    return np.ascontiguousarray(by_column.T)

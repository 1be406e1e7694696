"""Encodes whole columns at once, with the result that their rows would give one by one."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.columns import Categories, Column, Columns
from driftloop.encoding.schema import Schema
from driftloop.encoding.values import (
    HUGE,
    MAX_FEATURES,
    MAX_TEXT,
    read_number,
    too_many_features,
)
from driftloop.errors import InvalidValue

Block = NDArray[np.float64]


class _Numbers:
    """A column of a numeric feature."""

    def __init__(self, schema: Schema, name: str, column: Column) -> None:
        if isinstance(column, Categories):
            lookup = np.full(len(column.values) + 1, np.nan)
            for code in _used_codes(column):
                lookup[code] = read_number(column.values[code], name)
            self._values = lookup[column.codes]
        else:
            self._values = np.asarray(column, np.float64)
            if (huge := np.flatnonzero(np.abs(self._values) > HUGE)).size:
                self._values = self._values.copy()
                self._values[huge] = [read_number(value, name) for value in self._values[huge]]
        self.novelties: list[tuple[int, str, Any]] = []
        if name not in schema.columns:
            present = np.flatnonzero(~np.isnan(self._values))
            self.novelties = [(int(row), name, 0.0) for row in present[:1]]

    def settle(self, row: int, encoded: float | None) -> None:
        """Numbers do not depend on the schema."""

    def take(self, start: int, stop: int) -> Block:
        return self._values[start:stop]


class _Codes:
    """A column of a nominal feature."""

    def __init__(self, schema: Schema, name: str, column: Column) -> None:
        if not isinstance(column, Categories):
            values, codes = np.unique(column, return_inverse=True)
            column = Categories(codes.astype(np.int32), values.tolist())
        self._codes = column.codes
        self._lookup = np.full(len(column.values) + 1, np.nan)
        unknown = np.zeros(len(self._lookup), bool)
        for code in _used_codes(column):
            encoded = schema.value_of(name, column.values[code])
            if encoded is None:
                unknown[code] = True
            else:
                self._lookup[code] = encoded
        self.novelties: list[tuple[int, str, Any]] = []
        if unknown.any():
            rows = np.flatnonzero(unknown[self._codes])
            firsts = rows[np.unique(self._codes[rows], return_index=True)[1]].tolist()
            self.novelties = [(row, name, column.values[self._codes[row]]) for row in firsts]

    def settle(self, row: int, encoded: float | None) -> None:
        """Record the code that the schema has given to the category in this row."""
        self._lookup[self._codes[row]] = encoded

    def take(self, start: int, stop: int) -> Block:
        return self._lookup[self._codes[start:stop]]


def _used_codes(column: Categories) -> list[int]:
    used = np.zeros(len(column.values) + 1, bool)
    used[column.codes] = True
    codes: list[int] = np.flatnonzero(used[:-1]).tolist()
    return codes


def _reader(schema: Schema, name: str, column: Column) -> _Numbers | _Codes:
    if len(name) > MAX_TEXT:
        raise InvalidValue(f"A column's name is longer than {MAX_TEXT} characters.", name)
    sample: Any = 0.0
    if isinstance(column, Categories):
        sample = ""
        # Held as categories, numbers are nominal too: their text fixes the type.
        if name not in schema.columns and name not in schema.numeric:
            values = [str(value) if type(value) in (int, float) else value for value in column[1]]
            column = Categories(column.codes, values)
    return (_Codes if schema.is_nominal(name, sample) else _Numbers)(schema, name, column)


def encode_columns(
    schema: Schema, columns: Columns, grow: bool, rows: int | None
) -> Iterator[Block]:
    if len(columns) > MAX_FEATURES:
        raise too_many_features(None)
    if rows is None:
        first = next(iter(columns.values()), ())
        rows = len(first.codes if isinstance(first, Categories) else first)
    readers = {str(name): _reader(schema, str(name), column) for name, column in columns.items()}
    novelties = [novelty for reader in readers.values() for novelty in reader.novelties if grow]
    start = 0
    for row, group in groupby(sorted(novelties, key=itemgetter(0)), key=itemgetter(0)):
        values = {name: value for _, name, value in group}
        if fresh := {n: value for n, value in values.items() if schema.value_of(n, value) is None}:
            if row > start:
                yield _block(schema, readers, start, row)
            start = row
            schema.admit(fresh)
        for name, value in values.items():
            readers[name].settle(row, schema.value_of(name, value))
    if rows > start:
        yield _block(schema, readers, start, rows)


def _block(schema: Schema, readers: dict[str, _Numbers | _Codes], start: int, stop: int) -> Block:
    by_column = np.empty((len(schema.names), stop - start))
    for column, name in enumerate(schema.names):
        by_column[column] = readers[name].take(start, stop) if name in readers else np.nan
    return np.ascontiguousarray(by_column.T)

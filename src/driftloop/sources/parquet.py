"""Typed tables such as Parquet, whose values are read as Arrow records on a topic are."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from driftloop.encoding.columns import Categories, Column, Values, as_values, distinct
from driftloop.encoding.time_columns import epochs_of
from driftloop.encoding.times import is_time
from driftloop.encoding.values import LARGEST_EXACT, Verbatim, is_missing
from driftloop.errors import InvalidValue, SourceError
from driftloop.reading.formats.arrow.table import ArrowTable
from driftloop.sources.base import Batch, Findings, categories, no_labels
from driftloop.sources.roles import Chosen, Roles, category_of, shown, typed_label

_BATCH_VALUES = 2**18


def read_parquet(file: BinaryIO, roles: Roles, findings: Findings) -> Iterator[Batch]:
    from pyarrow import parquet

    try:
        reader = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        schema = reader.schema_arrow
        # pandas stores a frame's index last, where the label is expected.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        names.sort(key=lambda name: name not in index)
        rows = max(_BATCH_VALUES // max(reader.metadata.num_columns, 1), 1)
        tables = reader.iter_batches(rows, columns=names, use_threads=False)
        yield from read_tables(tables, roles, findings)
    except (pa.ArrowException, OverflowError, InvalidValue) as error:
        raise SourceError(f"The Parquet file cannot be read: {error}") from None


def read_tables(tables: Iterable[Any], roles: Roles, findings: Findings) -> Iterator[Batch]:
    """Convert Arrow record batches."""
    row = 1
    for table in tables:
        named = zip(table.schema.names, table.columns, strict=True)
        leaves = [leaf for name, array in named for leaf in _flattened(name, array)]
        columns = dict(leaves)
        if row == 1:
            chosen = roles.resolve([name for name, _ in leaves], findings)
        features = {
            name: _feature(name, column, chosen, row)
            for name, column in columns.items()
            if name != chosen.target and not roles.ignores(name)
        }
        if (target := chosen.target) is None or target not in columns:
            yield Batch(features, no_labels(table.num_rows))
        else:
            values, nominal = as_values(columns[target]), target in chosen.nominal
            yield Batch(features, categories(typed_label(v, target, nominal) for v in values))
        row += table.num_rows


def _flattened(name: str, array: Any) -> Iterator[tuple[str, Values]]:
    """In the file's order, since the last may be the label."""
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", child)
    else:
        if pa.types.is_binary(array.type):
            # Older writers do not mark their text as such.
            with suppress(pa.ArrowInvalid):
                array = array.cast(pa.string())
        columns = ArrowTable(pa.StructArray.from_arrays([array], [name])).columns()
        yield from (each for each in columns.items() if each[0] != name or len(columns) == 1)


def _feature(name: str, column: Values, chosen: Chosen, first_row: int) -> Column:
    nominal = name in chosen.nominal or name in chosen.text
    if not nominal and (numbers := _numbers(name, column, name in chosen.numeric)) is not None:
        for row in np.flatnonzero(np.isinf(numbers))[:1]:
            raise SourceError(f"row {first_row + row}: {shown(name)} is infinite. Make it null.")
        return numbers
    codes, values = distinct(column)
    cells = categories(_cell(value, nominal) for value in values)
    return Categories(cells.codes[codes], cells.values)


def _numbers(name: str, column: Values, declared: bool) -> np.ndarray[Any, Any] | None:
    """None unless the column holds numbers that floats can hold, or is declared to."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        return column
    if not (isinstance(column, np.ndarray) and column.dtype.kind in "iu"):
        values = [value for value in distinct(column)[1] if not is_missing(value)]
        if declared and all(map(is_time, values)):
            return epochs_of(column, name)
        if not {int, float}.issuperset(map(type, values)):
            return None
        column = as_values(column)
    numbers = np.array(column, np.float64)
    whole = not isinstance(column, list) or int in map(type, column)
    return None if whole and not declared and (np.abs(numbers) > LARGEST_EXACT).any() else numbers


def _cell(value: Any, nominal: bool) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, list):
        return tuple(tag for tag in value if tag is not None)
    # Files have their amounts in strings more often than topics do, so those are not verbatim.
    return Verbatim(category_of(value)) if nominal else str(category_of(value))

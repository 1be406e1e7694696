"""Rows held column by column, as files, generators and data frames give them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.values import Verbatim, read_category

Label: TypeAlias = str | int | bool
# Encoded rows.
Block: TypeAlias = NDArray[np.float64]


class Categories(NamedTuple):
    """A column of any values: row `i` holds `values[codes[i]]`, or nothing where its code is -1."""

    codes: NDArray[np.int32]
    values: Sequence[Any]


# A numeric column marks a missing value with NaN.
Column: TypeAlias = NDArray[np.float64] | Categories
Columns: TypeAlias = Mapping[str, Column]


def as_categories(values: Sequence[Any]) -> list[Any]:
    """The values of a `Categories` column. Held there, numbers are nominal too."""
    return [Verbatim(read_category(v, "")) if type(v) in (int, float) else v for v in values]


def as_dicts(columns: Columns, rows: int | None) -> Iterator[dict[str, Any]]:
    cells = zip(*map(_cells, columns.values()), strict=True) if columns else [()] * (rows or 0)
    return (dict(zip(columns, row, strict=True)) for row in cells)


def _cells(column: Column) -> list[Any]:
    if not isinstance(column, Categories):
        return list(column.tolist())
    values = as_categories(column.values)
    return [values[code] if code >= 0 else None for code in column.codes.tolist()]

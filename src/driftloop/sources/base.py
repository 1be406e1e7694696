"""What every source gives: batches of rows with their labels."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from driftloop.encoding.columns import Categories, Column, Columns, Label


@dataclass(frozen=True)
class Batch:
    """Consecutive rows. A label's code is -1 where the row has none."""

    features: Columns | list[dict[str, Any]]
    labels: Categories

    def __len__(self) -> int:
        return len(self.labels.codes)

    def __getitem__(self, rows: slice) -> "Batch":
        labels = Categories(self.labels.codes[rows], self.labels.values)
        if isinstance(self.features, list):
            return Batch(self.features[rows], labels)
        return Batch({name: _cut(column, rows) for name, column in self.features.items()}, labels)

    def dicts(self) -> list[dict[str, Any]]:
        """Each row's features, ready for JSON. A missing value is None."""
        if isinstance(self.features, list):
            return self.features
        names = list(self.features)
        if not names:
            return [{} for _ in range(len(self))]
        rows = zip(*map(_cells, self.features.values()), strict=True)
        return [dict(zip(names, row, strict=False)) for row in rows]

    def label_values(self) -> list[Label | None]:
        """Each row's label, or None."""
        return _cells(self.labels)


Batches: TypeAlias = Generator[Batch, None, None]


class Source(ABC):
    """A stream that can be read from its start, in constant memory.

    `rows` is its length, or None if that is unknown or endless. `drifts` holds the row numbers at
    which the concept is known to change.
    """

    drifts: Sequence[int] = ()

    def __init__(self, name: str, limit: int | None, length: int | None = None) -> None:
        self.name = name
        self.rows = length if limit is None or length is None else min(limit, length)
        self._limit = limit

    def batches(self) -> Iterator[Batch]:
        """The rows in order, from the start. No batch is empty."""
        left = self._limit
        with closing(self._read()) as batches:
            for batch in batches:
                if left is not None and len(batch) >= left:
                    if left:
                        yield batch[:left]
                    return
                if len(batch):
                    yield batch
                if left is not None:
                    left -= len(batch)

    @abstractmethod
    def _read(self) -> Batches: ...


def categories(cells: Iterable[Label | None]) -> Categories:
    """Code the cells in order of first appearance."""
    # Keyed by type too, since Python holds True equal to 1.
    seen: dict[tuple[type, Label], int] = {}
    codes = [-1 if c is None else seen.setdefault((type(c), c), len(seen)) for c in cells]
    return Categories(np.array(codes, np.int32), [value for _, value in seen])


def recode(column: Categories, values: Iterable[Label | None]) -> Categories:
    """Replace each of the column's values, merging those that become equal; None is missing."""
    merged = categories([*values, None])
    return Categories(merged.codes[column.codes], merged.values)


def _cut(column: Column, rows: slice) -> Column:
    if isinstance(column, Categories):
        return Categories(column.codes[rows], column.values)
    return column[rows]


def _cells(column: Column) -> list[Any]:
    if isinstance(column, Categories):
        return list(np.array([*column.values, None], object)[column.codes])
    cells: list[Any] = column.tolist()
    for row in np.flatnonzero(np.isnan(column)):
        cells[row] = None
    return cells

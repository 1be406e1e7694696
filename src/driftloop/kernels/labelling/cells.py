"""Held rows without their missing values, so that one wide row makes no other row wide.

A run of missing values is two cells, NaN and the run's length, and the last run is left out.
"""

import math

import numpy as np

from driftloop.kernels.arrays import Codes, Floats, Floats2
from driftloop.kernels.jit.compile import inlined, kernel


@inlined
def most_cells(n_features: int) -> int:
    return n_features + (n_features + 1) // 2


@inlined
def pack(row: Floats, cells: Floats, at: int) -> int:
    """Write a row at `at`, and return where it ends."""
    missing = 0
    for column in range(len(row)):
        if math.isnan(row[column]):
            missing += 1
            continue
        if missing:
            cells[at], cells[at + 1] = math.nan, missing
            at, missing = at + 2, 0
        cells[at] = row[column]
        at += 1
    return at


@inlined
def unpack(cells: Floats, at: int, stop: int, row: Floats) -> bool:
    """Fill a row of any width. False if the cells, which may be damaged, do not fit it."""
    column = 0
    while at < stop and column < len(row):
        value, run = cells[at], 1
        if math.isnan(value):
            at += 1
            if not (at < stop and 1 <= cells[at] <= len(row) - column):
                return False
            run = int(cells[at])
        for _ in range(run):
            row[column] = value
            column += 1
        at += 1
    for rest in range(column, len(row)):
        row[rest] = math.nan
    return at == stop


@kernel
def _pack_all(rows: Floats2, cells: Floats, lengths: Codes) -> int:
    at = 0
    for index in range(len(rows)):
        lengths[index] = pack(rows[index], cells, at) - at
        at += lengths[index]
    return at


def packed(rows: Floats2) -> tuple[Floats, Codes]:
    """The cells of these rows, and how many each has."""
    cells, lengths = np.empty(len(rows) * most_cells(rows.shape[1])), np.empty(len(rows), np.int32)
    return cells[: _pack_all(rows, cells, lengths)].copy(), lengths

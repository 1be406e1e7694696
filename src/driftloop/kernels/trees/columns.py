"""Where a profile keeps each feature. A profile is one row of floats:

- a header, with the part of the likelihood that is the same for every complete row;
- for every four numeric features, the lanes MEAN to HIGHEST of their Gaussians;
- for each nominal feature, the denominator of its smoothed shares;
- for each nominal feature, a count per category, with room up to the next power of two.

The layout depends on the declared features alone, so equal input gives equal arrays.
"""

from itertools import pairwise
from typing import Final

import numpy as np

from driftloop.kernels.arrays import Codes, Floats, Floats2, Ints, resized
from driftloop.kernels.jit.lanes import WIDTH, padded
from driftloop.kernels.jit.state import State
from driftloop.kernels.kinds import CONTINUED, VECTOR

# NO_CATEGORY is always 0: the count of a missing value. SHARPNESS is 1 / (2 * variance).
NO_CATEGORY, FACTOR, POWER, WEIGHT = range(WIDTH)
HEADER = WIDTH
MEAN, SHARPNESS, SEEN, SQUARES, LOWEST, HIGHEST = range(0, 6 * WIDTH, WIDTH)
GROUP = 6 * WIDTH
# The sharpness of a feature that has not varied: its density is 1 at its value, and 0 elsewhere.
CONSTANT = 1e300


def rooms_for(cardinalities: Codes) -> Ints:
    """The cells that each column has for its categories: a power of two from 2.

    0 for a number or a vector's component, and -1 for a column that trees do not read.
    """
    powers = np.frexp(np.maximum(cardinalities, 2) - 1)[1].astype(np.int64)
    firsts = np.where(cardinalities == CONTINUED, 0, np.arange(len(cardinalities)))
    kinds = cardinalities[np.maximum.accumulate(firsts)]
    return np.where(kinds > 0, 1 << powers, np.where((kinds == 0) | (kinds == VECTOR), 0, -1))


def _in_lanes(values: Ints) -> Codes:
    return resized(values.astype(np.int32), (padded(len(values)),))


class ProfileLayout(State):
    """Each array has an entry per feature of its kind, padded to whole lanes."""

    n_numeric: Final[int]
    numeric_columns: Final[Codes]
    is_numeric: Final[Floats]
    n_nominal: Final[int]
    nominal_columns: Final[Codes]
    nominal_rooms: Final[Codes]
    first_cells: Final[Codes]
    denominators: Final[int]
    size: Final[int]

    def __init__(self, rooms: Ints) -> None:
        numeric, nominal = np.flatnonzero(rooms == 0), np.flatnonzero(rooms > 0)
        self.n_numeric, self.n_nominal = len(numeric), len(nominal)
        self.numeric_columns, self.nominal_columns = _in_lanes(numeric), _in_lanes(nominal)
        self.is_numeric = resized(np.ones(len(numeric)), self.numeric_columns.shape)
        self.denominators = HEADER + padded(len(numeric)) // WIDTH * GROUP
        sizes, counts = rooms[nominal], self.denominators + padded(len(nominal))
        self.nominal_rooms = _in_lanes(sizes)
        self.first_cells = _in_lanes(counts + np.cumsum(sizes) - sizes)
        self.size = counts + padded(int(sizes.sum()))

    def fill(self, profiles: Floats2, old: "ProfileLayout", old_profiles: Floats2) -> None:
        """Copy profiles into rows of zeros, from a layout of fewer features or categories."""
        profiles[:, : old.denominators] = old_profiles[:, : old.denominators]
        new = np.arange(old.n_numeric, len(self.numeric_columns))
        means = HEADER + new // WIDTH * GROUP + new % WIDTH
        for start, value in (SHARPNESS, CONSTANT), (SEEN, 0), (LOWEST, np.inf), (HIGHEST, -np.inf):
            profiles[:, means + start] = value
        count = old.n_nominal
        runs = [(self.denominators, old.denominators, count)]
        # Counts move in runs, each of which ends with a feature that has outgrown its room.
        grown = np.flatnonzero(old.nominal_rooms[:count] < self.nominal_rooms[:count]) + 1
        for first, end in pairwise(sorted({0, *grown.tolist(), count})):
            size = old.nominal_rooms[first:end].sum()
            runs.append((self.first_cells[first], old.first_cells[first], size))
        for to, start, size in runs:
            profiles[:, to : to + size] = old_profiles[:, start : start + size]

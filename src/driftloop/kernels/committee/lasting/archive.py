"""A bounded sample of all labelled rows, with each ordinary value sorted into one of 32 bins."""

import math
from typing import Final

import numpy as np

from driftloop.kernels.arrays import Bytes, Bytes2, Codes, Flags, Floats, Floats2, Ints, resized
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import Arrays, State, method
from driftloop.kernels.random import Random

LEAN = True

BINS = 32
# Later categories share the bin before the missing one.
MISSING, OTHERS = BINS - 1, BINS - 2
# Wide rows are fewer, so that the sample stays within 8 MiB.
_MOST_VALUES, _FEWEST_ROWS = 2**20, 128
_EVICTION_TRIES = 16


class LabelSample(State):
    """Once full, a new row replaces a random one, so old rows thin out but have no last day.

    A class with few rows keeps them.
    """

    size: Final[int]
    used: int
    # By slot. It has room for a power of two of columns, so most new features cost nothing.
    rows: Floats2
    label: Codes
    # By ordinary column: a number's bin is how many of these it exceeds.
    edges: Floats2
    # A bin's rank among the rows held, on about the scale of a normal deviate.
    levels: Floats2
    random: Random

    _first_words: Ints
    _columns: Codes
    _nominal: Flags
    _bins: Bytes2
    _held: Ints

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.random = size, Random(seed, stream=23)
        self._first_words = self.random.words.copy()
        self.rows, self.label = np.zeros((size, 0)), np.zeros(size, np.int32)
        self.edges, self.levels = np.zeros((0, BINS)), np.zeros((0, BINS))
        self._nominal, self._bins = np.zeros(0, bool), np.zeros((0, 0), np.uint8)
        self.declare(np.zeros(0, np.int32), 0)

    @method
    def sort_into_bins(self, row: Floats, bins: Bytes) -> None:
        for feature in range(len(self._columns)):
            value = row[self._columns[feature]]
            if math.isnan(value):
                bins[feature] = MISSING
            elif self._nominal[feature]:
                bins[feature] = int(min(max(value, 0.0), OTHERS))
            else:
                bins[feature] = _bin_of(self.edges[feature], value)

    @inlined
    def store(self, row: Floats, label: int, bins: Bytes) -> int:
        """The row's slot."""
        slot = self._vacate()
        self.label[slot] = label
        self._held[label] += 1
        for column in range(len(row)):
            self.rows[slot, column] = row[column]
        for feature in range(len(bins)):
            self._bins[slot, feature] = bins[feature]
        return slot

    @inlined
    def _vacate(self) -> int:
        if self.used < len(self.label):
            self.used += 1
            return self.used - 1
        slot, spared = 0, self.used // (8 * len(self._held))
        for _ in range(_EVICTION_TRIES):
            slot = self.random.below(self.used)
            if self._held[self.label[slot]] > spared:
                break
        self._held[self.label[slot]] -= 1
        return slot

    @inner
    def find(self, row: Floats, label: int) -> int:
        """The slot of an equal row with that label, or -1."""
        for slot in range(self.used):
            if self.label[slot] == label and same_values(row, self.rows[slot]):
                return slot
        return -1

    @inner
    def remove(self, slot: int) -> None:
        """The last row takes its place."""
        self._held[self.label[slot]] -= 1
        self.used -= 1
        self.label[slot] = self.label[self.used]
        for column in range(self.rows.shape[1]):
            self.rows[slot, column] = self.rows[self.used, column]
        self.sort_into_bins(self.rows[slot], self._bins[slot])

    @inner
    def clear(self) -> None:
        self.used = 0
        for place, word in enumerate(self._first_words):
            self.random.words[place] = word
        self._held.fill(0)
        self.edges.fill(np.inf)
        self.levels.fill(0.0)

    @method
    def _cut(self, feature: int, ordered: Floats, origins: Bytes) -> None:
        """Bins of equal shares, but that a common value takes one only. NaN is sorted last."""
        edges, levels, count = self.edges[feature], self.levels[feature], len(ordered)
        while count and math.isnan(ordered[count - 1]):
            count -= 1
        for writing in (False, True):
            start = 0
            for place in range(MISSING):
                stop = min(start + max((count - start) // (MISSING - place), 1), count)
                while stop < count and ordered[stop] == ordered[stop - 1]:
                    stop += 1
                if writing:
                    last = stop == count
                    edges[place] = math.inf if last else ordered[stop - 1] / 2 + ordered[stop] / 2
                    rank = (start + stop + 1) / (2 * count + 2)
                    levels[place] = math.log(rank / (1.0 - rank)) / 1.7
                elif count:
                    origins[place] = _bin_of(edges, ordered[(start + stop - 1) // 2])
                start = stop

    @method
    def _sort_all(self) -> None:
        for slot in range(self.used):
            self.sort_into_bins(self.rows[slot], self._bins[slot])

    def rebin(self) -> Bytes2:
        """Fit the bins to the rows now held. For each new bin, the old one most like it."""
        origins = np.tile(np.arange(BINS, dtype=np.uint8), (len(self._columns), 1))
        numeric = np.flatnonzero(~self._nominal)
        ordered = np.ascontiguousarray(self.rows[: self.used, self._columns[numeric]].T)
        ordered.sort()
        for feature, values in zip(numeric.tolist(), ordered, strict=True):
            self._cut(feature, values, origins[feature])
        self._sort_all()
        return origins

    def declare(self, kinds: Codes, n_classes: int) -> bool:
        """Whether the rows held were sorted into bins afresh."""
        columns, known = np.flatnonzero(kinds >= 0), self._nominal
        self._columns, self._nominal = columns.astype(np.int32), kinds[columns] > 0
        width = 1 << max(len(kinds) - 1, 0).bit_length()
        shape = (min(self.size, max(_MOST_VALUES // width, _FEWEST_ROWS)), width)
        self.used = min(self.used, shape[0])
        self.rows, self.label = resized(self.rows, shape, np.nan), resized(self.label, shape[:1])
        self.edges = resized(self.edges, (len(columns), BINS), np.inf)
        self.levels = resized(self.levels, (len(columns), BINS))
        self._held = np.bincount(self.label[: self.used], minlength=n_classes)
        if self._bins.shape == shape and np.array_equal(known, self._nominal[: len(known)]):
            return False
        self._bins = np.full(shape, MISSING, np.uint8)
        self._sort_all()
        return True

    def export(self) -> Arrays:
        return super().export() | {"rows": self.rows[: self.used], "label": self.label[: self.used]}

    def check(self, kinds: Codes, n_classes: int) -> None:
        by_bin = (np.count_nonzero(kinds >= 0), BINS)
        self.require(self.edges.shape == self.levels.shape == by_bin, "uneven arrays")
        self.require(len(self.rows) == len(self.label) == self.used, "a bad count")
        self.require(np.all((self.label >= 0) & (self.label < n_classes)), "a class is unknown")
        self.require(np.all(self.edges[:, OTHERS:] == np.inf), "it has too many bins")
        self.require(np.all(np.abs(self.levels) < 100), "a level is out of range")
        self.require(not np.isinf(self.rows).any(), "a value is infinite")
        # Leaves `declare` to sort the restored rows.
        self._bins = np.zeros((0, 0), np.uint8)


@inlined
def same_values(row: Floats, other: Floats) -> bool:
    for column in range(len(row)):
        if row[column] != other[column] and not (
            math.isnan(row[column]) and math.isnan(other[column])
        ):
            return False
    return True


@inlined
def _bin_of(edges: Floats, value: float) -> int:
    # Written out, since a lean loop is not unrolled.
    place = 16 * (value > edges[15])
    place += 8 * (value > edges[place + 7])
    place += 4 * (value > edges[place + 3])
    place += 2 * (value > edges[place + 1])
    place += value > edges[place]
    return int(place)

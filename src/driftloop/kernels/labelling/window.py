"""The rows that a late label can still be joined to."""

from collections.abc import Mapping
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from driftloop.kernels.arrays import Bytes, Codes, Floats, Floats2, Ints, resized
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import Arrays, State
from driftloop.kernels.labelling.requests import REASONS
from driftloop.kernels.labelling.tally import LEFT_OUT

LEAN = True

UNASKED, OPEN, CLOSED = range(3)
NO_LABEL = -1


class Shelf(State):
    """The latest `size` rows put on it, in arrays that grow to that size as they fill."""

    size: Final[int]
    count: int
    # `count % size`, the slot of the next row: a division costs as much as a prediction.
    _next: int
    number: Ints
    features: Floats2
    probabilities: Floats2
    prediction: Codes
    label: Codes
    request: Bytes
    reason: Bytes
    stratum: Bytes
    weight: Floats
    arrived_at: Floats
    asked_at: Floats

    def __init__(self, size: int) -> None:
        self.size = size
        self.number = np.zeros(0, np.int64)
        self.features, self.probabilities = np.zeros((0, 0)), np.zeros((0, 0))
        self.prediction, self.label = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.request, self.reason, self.stratum = (np.zeros(0, np.uint8) for _ in range(3))
        self.weight, self.arrived_at, self.asked_at = (np.zeros(0) for _ in range(3))

    @inlined
    def used(self) -> int:
        return min(self.count, self.size)

    @inlined
    def claim(self, number: int, row: Floats) -> int:
        """The slot of a new row, taken from the oldest if the shelf is full."""
        slot = self._next
        self._next = slot + 1 if slot + 1 < self.size else 0
        self.count += 1
        self.number[slot] = number
        features = self.features[slot]
        for feature in range(len(row)):
            features[feature] = row[feature]
        return slot

    @inner
    def skip(self, rows: int) -> None:
        self.count += rows
        self._next = self.count % self.size

    @inner
    def adopt(self, source: "Shelf", origin: int) -> None:
        """Take over a row, but for its probabilities: those are needed only for asking."""
        slot = self.claim(source.number[origin], source.features[origin])
        self.prediction[slot] = source.prediction[origin]
        self.label[slot] = source.label[origin]
        self.request[slot] = source.request[origin]
        self.reason[slot] = source.reason[origin]
        self.stratum[slot] = source.stratum[origin]
        self.weight[slot] = source.weight[origin]
        self.arrived_at[slot] = source.arrived_at[origin]
        self.asked_at[slot] = source.asked_at[origin]

    @inner
    def search(self, number: int) -> int:
        """The slot of row `number`, or -1. Rows are shelved in the order of their numbers."""
        low, high = self.count - self.used(), self.count
        while low < high:
            middle = (low + high) // 2
            found = self.number[middle % self.size]
            if found == number:
                return middle % self.size
            if found < number:
                low = middle + 1
            else:
                high = middle
        return -1

    def reserve(self, rows: int) -> None:
        slots = len(self.number)
        if slots < min(self.size, self.count + rows):
            self._resize(min(self.size, max(2 * slots, self.count + rows)))

    def widen(self, n_features: int, n_classes: int) -> None:
        slots = len(self.number)
        self.features = resized(self.features, (slots, n_features), np.nan)
        self.probabilities = resized(self.probabilities, (slots, n_classes))

    def _resize(self, slots: int) -> None:
        for name in _PER_ROW:
            array = getattr(self, name)
            setattr(self, name, resized(array, (slots, *array.shape[1:])))

    def export(self) -> Arrays:
        """Oldest row first, so that a shelf of another size can take them."""
        order = np.arange(self.count - self.used(), self.count) % self.size
        rows = {name: getattr(self, name)[order] for name in _PER_ROW}
        return rows | {"count": np.asarray(self.count)}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().restore(arrays)
        # A larger shelf than the saved one cannot bring back rows, so it counts from those kept.
        kept = min(len(self.number), self.size)
        if kept < min(self.count, self.size):
            self.count = kept
        self._next = self.count % self.size
        for name in _PER_ROW:
            rows = getattr(self, name)[len(getattr(self, name)) - kept :]
            setattr(self, name, np.roll(rows, self._next - kept, axis=0))

    def validate(self) -> None:
        rows = len(self.number)
        self.require(all(len(getattr(self, name)) == rows for name in _PER_ROW), "uneven arrays")
        self.require(rows <= self.count < 2**62, "its count is wrong")
        self.require(np.all(np.diff(self.number) > 0), "its rows are out of order")
        self.require(np.all(self.request <= CLOSED), "a request is in no known state")
        self.require(np.all(self.reason < len(REASONS)), "a request has no known reason")
        self.require(np.all(self.stratum <= LEFT_OUT), "a row is in no known stratum")
        self.require(not np.isinf(self.features).any(), "a feature is infinite")
        for array in (self.probabilities, self.weight, self.arrived_at, self.asked_at):
            self.require(np.all((array >= 0) & (array < 1e18)), "a number is out of range")

    def check_codes(self, n_classes: int, cardinalities: Codes) -> None:
        """Check restored rows against the schema, which the shelf does not keep."""
        self.require(self.features.shape[1] == len(cardinalities), "its rows have another width")
        for codes in (self.prediction, self.label):
            self.require(np.all((codes >= -1) & (codes < n_classes)), "a class is unknown")
        nominal = np.flatnonzero(cardinalities)
        values = self.features[:, nominal]
        unknown = (values < 0) | (values >= cardinalities[nominal])
        self.require(not unknown.any(), "a category is unknown")


_PER_ROW = [name for name in Shelf._fields if name not in ("size", "count", "_next")]

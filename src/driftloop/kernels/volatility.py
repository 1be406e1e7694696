"""VACS's volatility window and selector. They run only at checkpoints and drifts, as Python."""

from typing import Final

import numpy as np

from driftloop.kernels.arrays import Floats2, Ints
from driftloop.kernels.random import Random
from driftloop.kernels.state import State

LOW, HIGH = 0, 1


class VolatilityWindow(State):
    """Counts the drifts among the latest `size` labels: γ and T in the paper."""

    size: Final[int]
    interval: Final[int]
    min_difference: Final[float]
    # How many labels had been learned at each drift, oldest first.
    positions: Ints

    def __init__(self, size: int, interval: int, min_difference: float) -> None:
        self.size, self.interval, self.min_difference = size, interval, min_difference
        self.positions = np.zeros(0, np.int64)

    def add(self, position: int) -> None:
        self.positions = np.append(self.positions[self._first_inside(position) :], position)

    def volatility(self, position: int) -> int:
        return len(self.positions) - self._first_inside(position)

    def _first_inside(self, position: int) -> int:
        return int(self.positions.searchsorted(position - self.size, side="right"))


class Selector(State):
    """The double-reservoir selector: is a volatility high, for this stream?"""

    capacity: Final[int]
    reservoirs: Floats2
    filled: Ints
    # Set for good once the reservoirs' means have differed enough.
    active: bool
    random: Random

    def __init__(self, capacity: int, seed: int) -> None:
        self.capacity = capacity
        self.reservoirs = np.zeros((2, capacity))
        self.filled = np.zeros(2, np.int64)
        self.random = Random(seed, stream=10)

    @property
    def threshold(self) -> float:
        """The mean of both reservoirs, pooled."""
        return float(self.reservoirs.sum() / max(self.filled.sum(), 1))

    def sample(self, volatility: float, min_difference: float) -> int | None:
        """Keep a measurement. Returns LOW or HIGH, or None while the stream shows one level."""
        level = HIGH if volatility > self.threshold and self.filled[LOW] else LOW
        if self.filled[level] < self.capacity:
            self.reservoirs[level, self.filled[level]] = volatility
            self.filled[level] += 1
        else:
            self.reservoirs[level, self.random.below(self.capacity)] = volatility
        if not self.active:
            means = self.reservoirs.sum(axis=1) / np.maximum(self.filled, 1)
            self.active = means[HIGH] - means[LOW] > min_difference
        return level if self.active else None

    def validate(self) -> None:
        shapes = self.reservoirs.shape == (2, self.capacity) and self.filled.shape == (2,)
        self.require(shapes, "its reservoirs have another size")
        self.require(0 <= self.filled.min() <= self.filled.max() <= self.capacity, "bad counts")

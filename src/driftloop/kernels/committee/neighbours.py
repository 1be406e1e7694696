"""Nearest neighbours under a distance that is itself learned from the labels.

    distance = floor + age weight × √(age / memory size) + Σ feature weight × capped difference

Each label moves the logarithms of those weights one gradient step towards making its own class
likely, as neighbourhood components analysis does offline. So irrelevant features fade, and age
counts for as much as the stream's drift warrants.
"""

import math
from typing import Final, TypeAlias

import numpy as np

from driftloop.kernels.arrays import Codes, Floats, Singles, resized
from driftloop.kernels.committee.memory import EMPTY, SHELVES, Memory, aligned_singles
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import State, method

# The weights of age and of the floor come first, then one for each feature.
AGE, FLOOR, FIRST_FEATURE = range(3)
_FIRST_AGE_WEIGHT, _FIRST_FLOOR = 0.1, 0.02
# No numeric feature counts for more than this many deviations.
_CAP = 4.0
_NOWHERE = 1e20
# A slot's number rides in the lowest bits of its distance, so one integer minimum finds both.
MAX_SIZE = 4096
# Log weights stay within this of their start, move at most that far at once, and sink back.
_RANGE, _LONGEST_STEP, _DECAY = 6.0, 0.5, 0.001
# Keeps a label that no neighbour shares from giving an endless gradient.
_SMOOTHING = 0.02
# A voter with less of the vote than this has no say in the gradient.
_LEAST_SHARE = 1e-4


# A feature's column of the memory, the value to compare with it, its weight and its cap.
_Term: TypeAlias = tuple[Singles, np.float32, np.float32, np.float32]


@inlined
def _difference(term: _Term, slot: int) -> np.float32:
    column, value, weight, cap = term
    difference: np.float32 = abs(column[slot] - value)
    return weight * (difference if difference < cap else cap)


@inner
def _add_differences(distances: Singles, a: _Term, b: _Term, c: _Term, d: _Term) -> None:
    """Four features in one pass, which spares three loads and stores of every distance."""
    for slot in range(len(distances)):
        distances[slot] += (_difference(a, slot) + _difference(b, slot)) + (
            _difference(c, slot) + _difference(d, slot)
        )


@inner
def _nearest_on_shelf(bits: Codes) -> int:
    """Positive floats are ordered as their bits are, and integer minima vectorise."""
    best = np.int32(2**31 - 1)
    for place in range(len(bits)):
        best = min(best, np.int32(bits[place] & -MAX_SIZE | place))
    return int(best) % MAX_SIZE


class Neighbours(State):
    """The nearest row on each of the memory's shelves votes, with weight 1 / distance⁴.

    That is nearly the 16 nearest rows, and needs neither a sort nor a branch.
    """

    rate: Final[float]
    memory: Memory
    log_weights: Floats
    # The running mean square of the gradient, which steps are divided by the root of.
    gradient_power: float

    _weights: Singles
    # Each slot's distance before any feature is counted.
    _handicap: Singles
    _distances: Singles
    # The first `_used` are the features that counted in the latest search.
    _in_use: Codes
    _used: int
    # The distance to the latest voters' nearest.
    _least: float
    _nearest: Codes
    _shares: Floats
    _gradient: Floats

    def __init__(self, memory: Memory, rate: float) -> None:
        self.memory, self.rate = memory, rate
        self.log_weights = np.zeros(FIRST_FEATURE)
        self._handicap, self._distances = aligned_singles(2, memory.size)
        self._nearest, self._shares = np.zeros(SHELVES, np.int32), np.zeros(SHELVES)
        self.declare(0)

    @inlined
    def _cap(self, feature: int) -> np.float32:
        return np.float32(1.0 if self.memory.nominal[feature] else _CAP)

    @inlined
    def apart(self, feature: int, one: float, other: float) -> float:
        """What one feature adds to a distance; nothing if either value is missing."""
        difference = abs(one - other)
        if math.isnan(difference):
            return 0.0
        return float(self._weights[FIRST_FEATURE + feature] * min(difference, self._cap(feature)))

    @inlined
    def _term(self, point: Singles, index: int) -> _Term:
        """Of the `index`th feature in use. Past the last, one that adds nothing."""
        feature = self._in_use[min(index, self._used - 1)]
        weight = self._weights[FIRST_FEATURE + feature] if index < self._used else np.float32(0.0)
        return self.memory._points[feature], point[feature], weight, self._cap(feature)

    @inlined
    def _measure(self, point: Singles) -> None:
        distances, handicap, count = self._distances, self._handicap, 0
        for slot in range(len(distances)):
            distances[slot] = handicap[slot]
        for feature in range(len(point)):
            self._in_use[count] = feature
            count += self._weights[FIRST_FEATURE + feature] > 0 and not math.isnan(point[feature])
        self._used = count
        for index in range(0, count, 4):
            a, b = self._term(point, index), self._term(point, index + 1)
            c, d = self._term(point, index + 2), self._term(point, index + 3)
            _add_differences(distances, a, b, c, d)

    @inner
    def search(self, point: Singles) -> float:
        """Find the voters for a point, and return the least distance."""
        self._measure(point)
        distances = self._distances
        bits, depth, least = distances.view(np.int32), len(distances) // SHELVES, math.inf
        for shelf in range(SHELVES):
            start = shelf * depth
            slot = self._nearest[shelf] = start + _nearest_on_shelf(bits[start : start + depth])
            least = min(least, float(distances[slot]))
        return least

    @inner
    def vote(self, point: Singles, out: Floats) -> None:
        least, total = self.search(point), 0.0
        self._least = least
        nearest, shares, distances = self._nearest, self._shares, self._distances
        for shelf in range(SHELVES):
            closeness = least / float(distances[nearest[shelf]])
            shares[shelf] = (closeness * closeness) * (closeness * closeness)
            total += shares[shelf]
        out.fill(0.0)
        inverse = 1.0 / total
        for shelf in range(SHELVES):
            shares[shelf] *= inverse
            out[self.memory.label[nearest[shelf]]] += shares[shelf]

    @inner
    def learn(self, row: Floats, point: Singles, label: int, votes: Floats, pace: float) -> None:
        """`votes` must be the latest that `vote` gave, for this point."""
        if self.memory.count >= SHELVES:
            self._find_gradient(point, label, votes[label])
            self._step(pace)
        self.memory.store(row, label)
        self.refresh()

    @inner
    def _find_gradient(self, point: Singles, label: int, chance: float) -> None:
        """Of the label's log chance, by the log weights, less a constant factor."""
        memory, gradient, floor = self.memory, self._gradient, float(self._weights[FLOOR])
        gradient.fill(0.0)
        for shelf in range(SHELVES):
            if self._shares[shelf] < _LEAST_SHARE:
                continue
            slot = self._nearest[shelf]
            agreement = ((memory.label[slot] == label) - chance) / (chance + _SMOOTHING)
            pull = -agreement * self._shares[shelf] / float(self._distances[slot])
            gradient[AGE] += pull * (float(self._handicap[slot]) - floor)
            gradient[FLOOR] += pull * floor
            for feature in self._in_use[: self._used]:
                term = self.apart(feature, point[feature], memory._points[feature, slot])
                gradient[FIRST_FEATURE + feature] += pull * term

    @inner
    def _step(self, pace: float) -> None:
        gradient, log_weights, power = self._gradient, self.log_weights, 0.0
        for slope in gradient:
            power += slope * slope
        fading = max(0.01, 1.0 / (self.memory.count - SHELVES + 1))
        self.gradient_power += fading * (power / len(gradient) - self.gradient_power)
        rate = pace * self.rate / math.sqrt(self.gradient_power + 1e-10)
        for index in range(len(gradient)):
            step = min(max(rate * gradient[index], -_LONGEST_STEP), _LONGEST_STEP)
            moved = log_weights[index] * (1.0 - _DECAY) + step
            log_weights[index] = min(max(moved, -_RANGE), _RANGE)

    @method
    def refresh(self) -> None:
        """Bring the weights and each slot's handicap up to date."""
        memory, weights, log_weights = self.memory, self._weights, self.log_weights
        n_features = len(memory.centre)
        weights[AGE] = _FIRST_AGE_WEIGHT * math.exp(log_weights[AGE])
        weights[FLOOR] = _FIRST_FLOOR * math.exp(log_weights[FLOOR])
        for feature in range(n_features):
            index, varies = FIRST_FEATURE + feature, memory.inverse_scale[feature] > 0.0
            weights[index] = math.exp(log_weights[index]) / n_features if varies else 0.0
        handicap, stored_at, count, size = (
            self._handicap,
            memory.stored_at,
            memory.count,
            memory.size,
        )
        floor, slope = weights[FLOOR], np.float32(weights[AGE] / np.float32(math.sqrt(size)))
        for slot in range(len(handicap)):
            age = np.float32(np.int32(min(count - stored_at[slot], size)))
            aged = floor + slope * np.sqrt(age)
            handicap[slot] = np.float32(_NOWHERE) if stored_at[slot] == EMPTY else aged

    @inner
    def clear(self) -> None:
        self.memory.clear()
        self.log_weights.fill(0.0)
        self.gradient_power = 0.0
        self.refresh()

    def declare(self, n_features: int) -> None:
        """Follow the memory, which must know of the features already."""
        self.log_weights = resized(self.log_weights, (FIRST_FEATURE + n_features,))
        self._weights = np.zeros(FIRST_FEATURE + n_features, np.float32)
        self._gradient = np.zeros(FIRST_FEATURE + n_features)
        self._in_use = np.zeros(n_features, np.int32)
        self.refresh()

    def rebuild(self, n_features: int, n_classes: int) -> None:
        self.memory.rebuild(n_features, n_classes)
        self.require(len(self.log_weights) == FIRST_FEATURE + n_features, "uneven arrays")
        self.require(np.all(np.abs(self.log_weights) <= _RANGE), "a weight is out of range")
        self.require(0 <= self.gradient_power < math.inf, "its step size is out of range")
        self.declare(n_features)

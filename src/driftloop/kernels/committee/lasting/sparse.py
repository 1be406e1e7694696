"""Softmax regression over hashed terms, with a step size for each term.

A term's weights move in proportion to their variance, which shrinks as labels pin them down: a
new merchant is learned from its first label, and a common category hardly stirs. The archive's
rows are rehearsed, each time only by how much its error has changed, as in dual coordinate ascent.
"""

import numpy as np

from driftloop.kernels.arrays import Codes, Codes2, Floats, Singles, Singles2, resized
from driftloop.kernels.committee.lasting.terms import Terms
from driftloop.kernels.committee.linear import softmax
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.lanes import WIDTH, Lanes, load, magnitude, padded, spread, store, where
from driftloop.kernels.jit.maths import starts
from driftloop.kernels.jit.state import State, method

LEAN = True

FEW_BUCKETS, MANY_BUCKETS = 2**12, 2**16
_MOST_ROUNDS, _CLOSE_ENOUGH = 12, 0.05
# Of the prior's, so that no weight ever stops following the stream.
_LEAST_VARIANCE = 0.004
# Weights are whole numbers of this, at half the size of floats that lanes can load.
_UNIT, _LARGEST = 2.0**-22, 2.0**30


@inlined
def _nudge(line: Codes, start: int, change: Lanes) -> None:
    before = load(line, start)
    moved = before + change
    store(line, start, where(magnitude(moved) < _LARGEST, moved, before))


class SparseLinear(State):
    # By bucket, then class.
    weights: Codes2
    variance: Singles
    # By slot of the archive, then class: the error that the weights have been moved by.
    pulls: Singles2

    _chances: Floats
    _scores: Floats
    _change: Floats

    def __init__(self) -> None:
        self.weights = np.zeros((FEW_BUCKETS, 0), np.int32)
        self.variance, self.pulls = np.ones(FEW_BUCKETS, np.float32), np.zeros((0, 0), np.float32)

    @method
    def read(self, terms: Terms) -> None:
        last = len(self.variance) - 1
        for start in starts(self._scores):
            sums = spread(0.0)
            for index in range(terms._count):
                line = self.weights[terms._key[index] & last]
                sums = sums + load(line, start) * terms._value[index]
            store(self._scores, start, sums * _UNIT)

    @inlined
    def score(self, out: Floats) -> None:
        """Of the row last read."""
        for label in range(len(out)):
            out[label] = self._scores[label]

    @method
    def learn(self, terms: Terms, slot: int, label: int, new: bool) -> None:
        """Learn the row last read."""
        last, unsure = len(self.variance) - 1, 0.0
        if new:
            self.pulls[slot].fill(0.0)
        for index in range(terms._count):
            unsure += self.variance[terms._key[index] & last] * terms._value[index] ** 2
        curvature = self._settle(self.pulls[slot], label, unsure)
        self._move(terms, curvature / (1.0 + curvature * unsure) if new else 0.0)

    @inner
    def unlearn(self, terms: Terms, slot: int, successor: int) -> None:
        """Take back a row's pull, as nearly as the variances of today allow, and free its slot."""
        for label in range(self.pulls.shape[1]):
            self._change[label] = -self.pulls[slot, label]
            self.pulls[slot, label] = self.pulls[successor, label]
        self._move(terms, 0.0)

    @inlined
    def _move(self, terms: Terms, narrowing: float) -> None:
        variance, keys, values, count = self.variance, terms._key, terms._value, terms._count
        # Most streams have few classes, whose change then stays in a register.
        first, wide = load(self._change, 0), len(self._change) > WIDTH
        for index in range(count):
            bucket = keys[index] & (len(variance) - 1)
            before = variance[bucket]
            line, step = self.weights[bucket], before * values[index]
            _nudge(line, 0, first * (step / _UNIT))
            if wide:
                for start in range(WIDTH, len(line), WIDTH):
                    _nudge(line, start, load(self._change, start) * (step / _UNIT))
            if narrowing:
                variance[bucket] = max(before - narrowing * step * step, _LEAST_VARIANCE)

    @inlined
    def _settle(self, pulls: Singles, label: int, unsure: float) -> float:
        """Find the change in `pulls` after which they equal the row's error. The loss's bend."""
        chances, change, curvature = self._chances, self._change, 0.0
        for start in starts(change):
            store(change, start, spread(0.0))
        for _ in range(_MOST_ROUNDS):
            for other in range(len(chances)):
                chances[other] = self._scores[other] + unsure * change[other]
            softmax(chances)
            steepest = gap = curvature = 0.0
            for other in range(len(chances)):
                bend = chances[other] * (1.0 - chances[other])
                chances[other] = (other == label) - chances[other] - pulls[other] - change[other]
                steepest, gap = max(steepest, bend), max(gap, abs(chances[other]))
                curvature += bend
            damping = 1.0 / (1.0 + unsure * min(0.5, max(2.0 * steepest, gap)))
            for other in range(len(chances)):
                change[other] += damping * chances[other]
            if gap * damping * unsure < _CLOSE_ENOUGH:
                break
        for other in range(len(pulls)):
            pulls[other] += change[other]
        return curvature / max(len(chances) - 1, 1)

    @inner
    def clear(self) -> None:
        self.weights.fill(0)
        self.variance.fill(1.0)

    def spread_out(self) -> None:
        """Take more buckets. Each term finds a copy of its weights, so no score changes."""
        copies = MANY_BUCKETS // len(self.variance)
        if copies > 1:
            self.weights = np.tile(self.weights, (copies, 1))
            self.variance = np.tile(self.variance, copies)

    def declare(self, slots: int, n_classes: int) -> None:
        self.weights = resized(self.weights, (len(self.variance), padded(n_classes)))
        self.pulls, self._chances = resized(self.pulls, (slots, n_classes)), np.zeros(n_classes)
        self._scores, self._change = np.zeros((2, padded(n_classes)))

    def check(self, rows: int, n_classes: int) -> None:
        buckets = len(self.variance)
        self.require(buckets in (FEW_BUCKETS, MANY_BUCKETS), "it has another size")
        shapes = (self.weights.shape, self.pulls.shape)
        self.require(shapes == ((buckets, padded(n_classes)), (rows, n_classes)), "uneven arrays")
        self.require(np.all(np.abs(self.pulls) < 1e6), "an error is out of range")
        self.require(np.all((self.variance > 0) & (self.variance <= 1)), "a bad variance")

"""The boosted trees' scores for the sample's rows, and the errors that a new tree is fitted to."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Codes2, Floats, Floats2, Singles2, resized
from driftloop.kernels.committee.long_memory.builder import LEAVES
from driftloop.kernels.committee.long_memory.sample import LabelSample
from driftloop.kernels.committee.long_memory.splits import CURVATURE, GRADIENT
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.lanes import (
    WIDTH,
    load,
    magnitude,
    padded,
    spread,
    store,
    strided,
    where,
)
from driftloop.kernels.jit.maths import LOG2_E, exp2, starts, total
from driftloop.kernels.jit.state import State, method

LEAN = True

# Leaves hold whole numbers of this, so a score is the same in whatever order it was summed.
UNIT = 2.0**-12
LONGEST_STEP = 4.0
_RATE, _DAMPING = 0.25, 5.0


class Residuals(State):
    """Lanes go across the classes. Two classes would leave them half empty, so then across rows."""

    n_classes: int
    two_classes: bool
    # By slot of the sample, then class.
    scores: Codes2
    # By slot: the gradient and the curvature.
    slopes: Singles2

    _flat_scores: Codes
    # By slot, then class. Of two classes, only the second's.
    _chances: Floats
    _direction: Floats
    # 1 for a class, and 0 for the padding after them.
    _is_class: Floats
    # By leaf, then class.
    _errors: Floats2
    _bends: Floats2

    def __init__(self, slots: int, n_classes: int) -> None:
        slots, width = padded(slots), padded(n_classes)
        self.n_classes, self.two_classes = n_classes, n_classes == 2
        self.scores, self.slopes = (
            np.zeros((slots, width), np.int32),
            np.zeros((slots, 2), np.float32),
        )
        self._flat_scores, self._chances = self.scores.reshape(-1), np.zeros(slots * width)
        self._direction, self._is_class = np.zeros(width), resized(np.ones(n_classes), (width,))
        self._errors, self._bends = np.zeros((2, LEAVES, width))

    @method
    def credit(self, leaves: Codes2, homes: Bytes, sign: float) -> None:
        """Add a tree to the scores, or take it away. `homes` has each row's leaf."""
        if leaves.shape[1] == WIDTH:
            for slot in range(len(homes)):
                _add(self.scores[slot], leaves[homes[slot]], 0, sign)
            return
        for slot in range(len(homes)):
            for start in starts(self.scores[slot]):
                _add(self.scores[slot], leaves[homes[slot]], start, sign)

    @method
    def find_slopes(self, sample: LabelSample) -> None:
        """The loss's derivatives along one random mix of the classes, which shapes the tree."""
        if self.two_classes:
            self._slopes_of_two(sample)
            return
        direction, n_classes, width = self._direction, self.n_classes, len(self._direction)
        for label in range(n_classes):
            direction[label] = sample.random.normal() if n_classes > 2 else label
        for slot in range(sample.used):
            scores, chances, first = self.scores[slot], self._chances, slot * width
            highest = scores[0]
            for label in range(1, n_classes):
                highest = max(highest, scores[label])
            sums = means = squares = spread(0.0)
            for start in starts(scores):
                gaps = (load(scores, start) - float(highest)) * (UNIT * LOG2_E)
                odds = where(load(self._is_class, start) > 0.0, exp2(gaps), 0.0)
                store(chances, first + start, odds)
                along = load(direction, start)
                sums, means = sums + odds, means + odds * along
                squares = squares + odds * along * along
            inverse = 1.0 / total(sums)
            for start in starts(scores):
                store(chances, first + start, load(chances, first + start) * inverse)
            mean = total(means) * inverse
            own, weight = sample.label[slot], sample.weight[slot]
            self.slopes[slot, GRADIENT] = (direction[own] - mean) * weight
            self.slopes[slot, CURVATURE] = (total(squares) * inverse - mean * mean) * weight
            sample.error[slot] = 1.0 - chances[first + own]

    @inlined
    def _slopes_of_two(self, sample: LabelSample) -> None:
        scores, chances, slopes = self._flat_scores, self._chances, self.slopes
        labels, weights, errors = sample.label[: sample.used], sample.weight, sample.error
        for slot in range(0, len(labels), WIDTH):
            lead = strided(scores, slot * WIDTH + 1, WIDTH) - strided(scores, slot * WIDTH, WIDTH)
            odds = exp2(magnitude(lead) * -(UNIT * LOG2_E))
            store(chances, slot, where(lead < 0.0, odds, 1.0) * (1.0 / (1.0 + odds)))
        for slot in range(len(labels)):
            chance = chances[slot]
            slopes[slot, GRADIENT] = (labels[slot] - chance) * weights[slot]
            slopes[slot, CURVATURE] = (chance - chance * chance) * weights[slot]
            errors[slot] = abs(labels[slot] - chance)

    @method
    def fit_leaves(self, sample: LabelSample, leaves: Codes2, homes: Bytes) -> None:
        """A shortened Newton step for each class, from the chances that `find_slopes` left."""
        self._errors.fill(0.0)
        self._bends.fill(0.0)
        if self.two_classes:
            self._tally_two(homes)
        else:
            self._tally(sample.label, sample.weight, homes)
        rate = _RATE * (self.n_classes - 1) / self.n_classes
        for leaf in range(LEAVES):
            for label in range(self.n_classes):
                step = self._errors[leaf, label] / (self._bends[leaf, label] + _DAMPING)
                step = min(max(step, -LONGEST_STEP), LONGEST_STEP)
                leaves[leaf, label] = int(rate * step / UNIT)

    @inlined
    def _tally(self, labels: Codes, weights: Floats, homes: Bytes) -> None:
        for slot in range(len(homes)):
            errors, bends = self._errors[homes[slot]], self._bends[homes[slot]]
            for start in starts(errors):
                chances = load(self._chances, slot * len(errors) + start)
                weighted = chances * weights[slot]
                store(errors, start, load(errors, start) - weighted)
                store(bends, start, load(bends, start) + weighted * (1.0 - chances))
        for slot in range(len(homes)):
            self._errors[homes[slot], labels[slot]] += weights[slot]

    @inlined
    def _tally_two(self, homes: Bytes) -> None:
        errors, bends, slopes = self._errors, self._bends, self.slopes
        for slot in range(len(homes)):
            errors[homes[slot], 1] += slopes[slot, GRADIENT]
            bends[homes[slot], 1] += slopes[slot, CURVATURE]
        for leaf in range(LEAVES):
            errors[leaf, 0], bends[leaf, 0] = -errors[leaf, 1], bends[leaf, 1]


@inlined
def _add(scores: Codes, leaf: Codes, start: int, sign: float) -> None:
    store(scores, start, load(scores, start) + sign * load(leaf, start))

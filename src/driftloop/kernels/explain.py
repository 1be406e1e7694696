"""Which features moved a row's score most, for any model.

A feature's weight is how far the class's log odds fall, on average, when that feature alone takes
the value that it had in other rows. Leaving it out would not do: being missing is information.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from driftloop.kernels.arrays import Codes, Floats, Floats2, resized
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import Arrays, State, method
from driftloop.kernels.model import Model, most_probable
from driftloop.kernels.random import Random

NO_FEATURE = -1
_OTHER_ROWS = 8
# Wide rows are compared with fewer others, down to one, to stay near this many predictions.
_MOST_TRIALS = 512
# The other rows are a sample of about this many latest ones.
_HORIZON = 5000
_LEAST_CHANCE = 1e-12


class Explainer(State):
    """A feature is known by the first of its columns."""

    # How many reasons a row gets. With 0, nothing is kept or saved.
    count: Final[int]
    seen: int
    others: Floats2
    random: Random

    # The columns of feature `n` are `_columns[_bounds[n] : _bounds[n + 1]]`.
    _columns: Codes
    _bounds: Codes
    _trial: Floats
    _chances: Floats

    def __init__(self, count: int = 0) -> None:
        self.count, self.random = count, Random(0, stream=31)
        self.others = np.zeros((_OTHER_ROWS, 0))
        self.declare([], 0)

    @method
    def explain(
        self, model: Model, row: Floats, label: int, features: Codes, weights: Floats
    ) -> None:
        """Fill in the reasons for class `label`, or with -1 for the likeliest, strongest first."""
        features.fill(NO_FEATURE)
        weights.fill(0.0)
        if len(self._chances) > 1:
            model.predict(row, self._chances)
            label = label if label >= 0 else most_probable(self._chances)
            own = log_odds(self._chances, label)
            for column in range(len(row)):
                self._trial[column] = row[column]
            for feature in range(len(self._bounds) - 1):
                columns = self._columns[self._bounds[feature] : self._bounds[feature + 1]]
                weight = self._weigh(model, row, columns, label, own)
                rank(features, weights, int(columns[0]), weight)
        self.observe(row)

    @inner
    def _weigh(self, model: Model, row: Floats, columns: Codes, label: int, own: float) -> float:
        compared = min(self.seen, _OTHER_ROWS, max(_MOST_TRIALS // (len(self._bounds) - 1), 1))
        fall = 0.0
        for other in self.others[:compared]:
            differs = False
            for column in columns:
                value = self._trial[column] = other[column]
                both_missing = math.isnan(value) and math.isnan(row[column])
                differs |= value != row[column] and not both_missing
            if differs:
                model.predict(self._trial, self._chances)
                fall += own - log_odds(self._chances, label)
        for column in columns:
            self._trial[column] = row[column]
        return fall / max(compared, 1)

    @method
    def observe(self, row: Floats) -> None:
        """Give a row its chance to be one of those that later rows are compared with."""
        place = self.seen
        self.seen += 1
        if place >= _OTHER_ROWS:
            place = self.random.below(min(self.seen, _HORIZON))
        if place < _OTHER_ROWS:
            for column in range(len(row)):
                self.others[place, column] = row[column]

    def declare(self, owners: Sequence[str], n_classes: int) -> None:
        """`owners` names the feature that each column belongs to."""
        first: dict[str, int] = {}
        groups = np.array([first.setdefault(name, len(first)) for name in owners], np.int32)
        self._columns = groups.argsort(kind="stable").astype(np.int32)
        self._bounds = np.append(0, np.bincount(groups).cumsum()).astype(np.int32)
        self.others = resized(self.others, (_OTHER_ROWS, len(owners)), np.nan)
        self._trial, self._chances = np.zeros(len(owners)), np.zeros(n_classes)

    def export(self) -> Arrays:
        return super().export() if self.count else {}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Reasons may be turned on or off at any restart."""
        if self.count and arrays:
            super().restore(arrays)

    def validate(self) -> None:
        self.require(self.others.shape == (_OTHER_ROWS, len(self._trial)), "it has another size")
        self.require(0 <= self.seen < 2**62 and not np.isinf(self.others).any(), "a bad number")


@inlined
def log_odds(chances: Floats, label: int) -> float:
    rest = _LEAST_CHANCE
    for other in range(len(chances)):
        rest += chances[other] if other != label else 0.0
    return math.log((chances[label] + _LEAST_CHANCE) / rest)


@inlined
def rank(features: Codes, weights: Floats, feature: int, weight: float) -> None:
    """Put a reason in its place among the strongest. One that moved nothing is no reason."""
    for place in range(len(features) - 1, -1, -1):
        if not abs(weight) > abs(weights[place]):
            return
        if place + 1 < len(features):
            features[place + 1], weights[place + 1] = features[place], weights[place]
        features[place], weights[place] = feature, weight

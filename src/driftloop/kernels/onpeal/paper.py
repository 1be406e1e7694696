"""OnPEAL's Algorithms 2 to 4 as printed. LOOK-AHEAD: rows are learned before they are scored."""

from typing import Final

import numpy as np

from driftloop.kernels.arrays import Codes, Floats, Floats2
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.model import Model, margin, most_probable
from driftloop.kernels.onpeal.model import FIRST_THRESHOLD, THRESHOLD_STEP
from driftloop.kernels.random import Random


class PaperPair(State):
    """The stable and dynamic trees, working through one buffered chunk at a time."""

    # σ in the paper.
    random_share: Final[float]
    stable: Model
    dynamic: Model
    random: Random
    threshold: float
    # Labels asked for by uncertainty or at random. As printed, a seed may be asked for again.
    asked: int
    _stable_votes: Floats
    _votes: Floats

    def __init__(self, stable: Model, dynamic: Model, random_share: float, seed: int) -> None:
        self.stable, self.dynamic, self.random_share = stable, dynamic, random_share
        self.random = Random(seed, stream=13)
        self._stable_votes, self._votes = np.zeros(stable.n_classes), np.zeros(stable.n_classes)

    def run_chunk(self, rows: Floats2, labels: Codes, seeds: Codes, predictions: Codes) -> None:
        """Learn the rows that `seeds` names, and only then predict every row, those too."""
        self.dynamic.reset()
        for tree in (self.stable, self.dynamic):
            tree.learn_rows(rows[seeds], labels[seeds])
        # As printed θ only ever shrinks, but the paper's label rates imply that it starts afresh.
        self.threshold = FIRST_THRESHOLD / len(self._votes)
        done = 0
        while done < len(rows):
            done = self._deal(rows, labels, done, predictions)
            self.stable.upkeep()
            self.dynamic.upkeep()

    @method
    def _deal(self, rows: Floats2, labels: Codes, start: int, predictions: Codes) -> int:
        """Returns where to go on from, after upkeep."""
        votes = self._votes
        for index in range(start, len(rows)):
            row, label = rows[index], int(labels[index])
            self.stable.predict(row, self._stable_votes)
            self.dynamic.predict(row, votes)
            for candidate in range(len(votes)):
                votes[candidate] = 0.5 * (votes[candidate] + self._stable_votes[candidate])
            predictions[index] = most_probable(votes)
            if margin(votes) < self.threshold:
                self.threshold *= 1.0 - THRESHOLD_STEP / len(votes)
            elif self.random.uniform() >= self.random_share:
                continue
            self.asked += 1
            if self.stable.learn(row, label) | self.dynamic.learn(row, label):
                return index + 1
        return len(rows)

"""Counting a stream's hits, beside those of two baselines that ignore the features."""

import numpy as np

from driftloop.kernels.arrays import Codes, Ints2, resized
from driftloop.kernels.jit.state import State, method

ACTUAL, PREDICTED, BOTH = range(3)


class Hits(State):
    classes: Ints2  # [class, ACTUAL | PREDICTED | BOTH]
    majority: int
    last: int
    majority_hits: int
    last_hits: int

    def __init__(self) -> None:
        self.classes = np.zeros((0, BOTH + 1), np.int64)
        self.majority = self.last = -1

    def widen(self, n_classes: int) -> None:
        self.classes = resized(self.classes, (n_classes, BOTH + 1))

    @method
    def add(self, truths: Codes, predictions: Codes) -> None:
        """Rows whose truth is -1 are not scored; a prediction of -1 is wrong."""
        classes = self.classes
        for index in range(len(truths)):
            truth, predicted = truths[index], predictions[index]
            if truth < 0:
                continue
            classes[truth, ACTUAL] += 1
            if predicted >= 0:
                classes[predicted, PREDICTED] += 1
            classes[truth, BOTH] += predicted == truth
            self.majority_hits += self.majority == truth
            self.last_hits += self.last == truth
            self.last = truth
            if self.majority < 0 or classes[truth, ACTUAL] > classes[self.majority, ACTUAL]:
                self.majority = truth

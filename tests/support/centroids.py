"""A learner simple enough to reason about, for testing what surrounds learners."""

import numpy as np

from driftloop.kernels.arrays import Floats, Floats2, resized
from driftloop.kernels.jit.state import method
from driftloop.kernels.labelling.requests import SEED, UNCERTAIN, Requests
from driftloop.kernels.model import Model, margin


class Centroids(Model):
    """Predicts the class with the nearest mean, asks near the boundary and for old rows."""

    sums: Floats2
    counts: Floats
    learned: int
    upkeeps: int

    def __init__(self):
        self.sums, self.counts = np.zeros((0, 0)), np.zeros(0)

    def declare(self, cardinalities, n_classes):
        super().declare(cardinalities, n_classes)
        self.sums = resized(self.sums, (n_classes, len(cardinalities)))
        self.counts = resized(self.counts, (n_classes,))

    def upkeep(self):
        self.upkeeps += 1

    @method
    def predict(self, row: Floats, out: Floats) -> None:
        total = 0.0
        for label in range(len(out)):
            distance = 1e-3
            for feature in range(len(row)):
                mean = self.sums[label, feature] / max(self.counts[label], 1.0)
                distance += (row[feature] - mean) ** 2
            out[label] = 1 / distance
            total += out[label]
        for label in range(len(out)):
            out[label] /= total

    @method
    def learn(self, row: Floats, label: int) -> bool:
        self.counts[label] += 1
        for feature in range(len(row)):
            self.sums[label, feature] += row[feature]
        self.learned += 1
        return self.learned % 7 == 0

    @method
    def consider(self, requests: Requests, number: int, row: Floats, probabilities: Floats) -> None:
        if requests.share == 1 or margin(probabilities) < 0.1:
            requests.ask(number, UNCERTAIN)
        if number % 50 == 49:
            requests.ask(number - 10, SEED)

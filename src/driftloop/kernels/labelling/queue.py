"""Requests on their way from the kernels to Python."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Floats2, Ints, resized
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State
from driftloop.kernels.labelling.window import RowRing

LEAN = True


class RequestQueue(State):
    """Requests made and not yet collected."""

    count: int
    number: Ints
    at: Ints
    reason: Bytes
    prediction: Codes
    probabilities: Floats2

    def __init__(self) -> None:
        self.number, self.at = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.reason = np.zeros(0, np.uint8)
        self.prediction, self.probabilities = np.zeros(0, np.int32), np.zeros((0, 0))

    def reserve(self, requests: int, n_classes: int) -> None:
        slots = len(self.number)
        if slots < self.count + requests or n_classes != self.probabilities.shape[1]:
            slots = max(slots, 2 * (self.count + requests))
            self.number = resized(self.number, (slots,))
            self.at = resized(self.at, (slots,))
            self.reason = resized(self.reason, (slots,))
            self.prediction = resized(self.prediction, (slots,))
            self.probabilities = resized(self.probabilities, (slots, n_classes))

    @inlined
    def post(self, ring: RowRing, slot: int, at: int) -> None:
        place = self.count
        self.count += 1
        self.number[place] = ring.number[slot]
        self.at[place] = at
        self.reason[place] = ring.reason[slot]
        self.prediction[place] = ring.prediction[slot]
        for label in range(self.probabilities.shape[1]):
            self.probabilities[place, label] = ring.probabilities[slot, label]

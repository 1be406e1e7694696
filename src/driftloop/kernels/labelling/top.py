"""Spends the budget on the rows most likely to be of the positive class."""

import numpy as np

from driftloop.kernels.arrays import Floats, Singles
from driftloop.kernels.jit.state import method
from driftloop.kernels.labelling.ledger import HEAD_START
from driftloop.kernels.labelling.requests import TOP, Requests
from driftloop.kernels.labelling.strategies import Strategy
from driftloop.kernels.model import Model

_RIVALS = 2048
# Saved labels widen the share that is taken, up to this many times, so that a burst is followed.
_BOLDEST = 4.0


class Top(Strategy):
    """Asks for a row that ranks among the best `share` of the latest. Ties are drawn by lot.

    Ranks need no calibration, and follow a model whose scale moves. Until the positive class has
    been seen all rows tie, so the choice is random.
    """

    scores: Singles  # a ring
    seen: int

    def __init__(self, member: Model, seed: int = 0) -> None:
        super().__init__(member, "top", seed)
        self.scores = np.zeros(_RIVALS, np.float32)
        self.audit_share = 0.2

    @method
    def consider(self, requests: Requests, number: int, row: Floats, probabilities: Floats) -> None:
        scores, slot, positive = self.scores, self.seen % _RIVALS, requests._positive
        chance = probabilities[positive] if positive >= 0 else 0.0
        # As odds, which keep their precision near 1.
        scores[slot] = chance / (1.0 - chance + 1e-30)
        self.seen += 1
        score, rivals, above, level = scores[slot], min(self.seen, _RIVALS), 0, 0
        for rival in range(rivals):
            above += scores[rival] > score
            level += scores[rival] == score
        rank = (above + level * self.picks.random.uniform()) / rivals
        if requests.share >= 1 or rank < requests.share * min(
            requests.credit / HEAD_START, _BOLDEST
        ):
            requests.ask(number, TOP)

    def validate(self) -> None:
        super().validate()
        self.require(len(self.scores) == _RIVALS and 0 <= self.seen < 2**62, "its scores are amiss")

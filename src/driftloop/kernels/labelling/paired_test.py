"""Challengers against the champion, on the same labels: sums for an interval, and a running test.

The test bets on the challenger at each label. If it is no better, the bettor's wealth is a
supermartingale, and so passes 1 / alpha with a chance of at most alpha, however often one looks.
"""

import numpy as np

from driftloop.kernels.arrays import Floats, Floats2
from driftloop.kernels.jit.compile import inner
from driftloop.kernels.jit.state import State, method

LEAN = True

SEATS = 4
# With w a label's weight, and d the challenger's hit less the champion's.
LABELS, W, W_HIT, W_D, WW, WW_D, WW_DD = range(7)
# The shares of its wealth that each bettor stakes. No one share suits every size of difference.
_STAKES = (0.02, 0.06, 0.15, 0.3, 0.6)
# Half of the capital is paid in over time, so that a model can live down a poor start.
_PATIENCE = 1000.0


class PairedTest(State):
    sums: Floats2  # [seat, sum]
    wealth: Floats2  # [seat, bettor]
    bets: Floats  # [seat]
    # The greatest weight so far. A bet is scaled by it, so that no loss is total.
    scale: float

    def __init__(self) -> None:
        self.sums, self.bets = np.zeros((SEATS, WW_DD + 1)), np.zeros(SEATS)
        self.wealth = np.full((SEATS, len(_STAKES)), 0.5 / len(_STAKES))
        self.scale = 1.0

    @inner
    def count(self, seat: int, hit: int, gain: int, weight: float) -> None:
        """A negative weight takes a label back."""
        sums, squared = self.sums[seat], weight * abs(weight)
        sums[LABELS] += 1.0 if weight > 0 else -1.0
        sums[W] += weight
        sums[W_HIT] += weight * hit
        sums[W_D] += weight * gain
        sums[WW] += squared
        sums[WW_D] += squared * gain
        sums[WW_DD] += squared * gain * gain

    @method
    def bet(self, seat: int, outcome: float) -> None:
        """`outcome` is from -1 to 1."""
        waited = _PATIENCE + self.bets[seat]
        income = 0.5 * _PATIENCE / (waited * (waited + 1.0)) / len(_STAKES)
        self.bets[seat] += 1.0
        for bettor in range(len(_STAKES)):
            wealth = (self.wealth[seat, bettor] + income) * (1.0 + _STAKES[bettor] * outcome)
            self.wealth[seat, bettor] = min(wealth, 1e12)

    def validate(self) -> None:
        fresh = PairedTest()
        for name in ("sums", "wealth", "bets"):
            array = getattr(self, name)
            sound = array.shape == getattr(fresh, name).shape and np.all(np.abs(array) < 1e30)
            self.require(sound, "its comparison is amiss")
        self.require(1 <= self.scale < 1e18 and self.bets.min() >= 0, "its bets are out of range")

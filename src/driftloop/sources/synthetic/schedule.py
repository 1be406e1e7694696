"""When a generated stream drifts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class DriftSchedule:
    """Blocks of high (H) and low (L) volatility, repeating, each with evenly spaced drifts."""

    pattern: str
    block: int
    high_drifts: int
    low_drifts: int

    def is_high(self, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each of these row numbers lies in a block of high volatility."""
        high = np.array([letter == "H" for letter in self.pattern])
        return high[rows // self.block % len(high)]

    def drifts_between(self, start: int, stop: int) -> NDArray[np.int64]:
        """The row numbers of the drifts' centres, from `start` up to but excluding `stop`."""
        found = [np.empty(0, np.int64)]
        for index in range(max(start, 0) // self.block, -(-stop // self.block)):
            high = self.pattern[index % len(self.pattern)] == "H"
            count = self.high_drifts if high else self.low_drifts
            middles = np.arange(1, 2 * count, 2) * self.block // max(2 * count, 1)
            found.append(index * self.block + middles)
        drifts = np.concatenate(found)
        return drifts[(drifts >= start) & (drifts < stop)]

"""Hands out the rows of a table, and takes them back."""

import numpy as np

from driftloop.kernels.arrays import Codes, resized
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import Arrays, State


class Pool(State):
    """Which row comes next depends only on history, never on how large the table is."""

    # Rows from here on have never been handed out.
    used: int
    n_returned: int
    returned: Codes

    def __init__(self) -> None:
        self.returned = np.zeros(0, np.int32)

    @inlined
    def live(self) -> int:
        return self.used - self.n_returned

    @inlined
    def capacity(self) -> int:
        return len(self.returned)

    @inlined
    def take(self) -> int:
        if self.n_returned:
            self.n_returned -= 1
            return int(self.returned[self.n_returned])
        self.used += 1
        return self.used - 1

    @inlined
    def give_back(self, row: int) -> None:
        self.returned[self.n_returned] = row
        self.n_returned += 1

    @inlined
    def clear(self) -> None:
        self.used = self.n_returned = 0

    def resize(self, capacity: int) -> None:
        """Forget any rows from `capacity` on."""
        returned = self.returned[: self.n_returned]
        returned = returned[returned < capacity]
        self.used, self.n_returned = min(self.used, capacity), len(returned)
        self.returned = resized(returned, (capacity,))

    def accounts_for(self, held: Codes) -> bool:
        """Whether every row handed out is either `held` or returned, exactly once."""
        rows = np.sort(np.concatenate([held, self.returned[: self.n_returned]]))
        return len(rows) == self.used and np.array_equal(rows, np.arange(self.used))

    def export(self) -> Arrays:
        return super().export() | {"returned": self.returned[: self.n_returned]}

    def validate(self) -> None:
        self.require(self.n_returned == len(self.returned) <= self.used, "its counts disagree")

"""How long a batch gathers, and how large it may be."""

import time
from typing import NamedTuple

TARGET_CPU_SECONDS = 0.1
# Where commits are slow, larger batches keep the worker from spending its time waiting for them.
WORK_PER_COMMIT = 2
LONGEST_SECONDS = 3.0
SMALLEST_BYTES = 8 << 10
LARGEST_BYTES = 8 << 20
# A quota allows a burst and then stalls the client. From here, growth is too slow to overshoot far.
CAUTIOUS_BYTES = 256 << 10


class Cost(NamedTuple):
    """Of one batch, in seconds."""

    cpu: float
    """For its instances alone."""
    work: float
    commit: float


class BatchSizer:
    """Batches start at least `interval` apart, unless they are full.

    The interval counts from the last batch, so a record that finds the pipeline idle goes at once.
    Size follows CPU time: by the clock, a busy machine would get small batches when it can least
    afford them.
    """

    def __init__(self, interval: float) -> None:
        self.batch_bytes = 8 * SMALLEST_BYTES
        self._interval = interval
        self._target = max(interval, TARGET_CPU_SECONDS)
        self._next_at = 0.0

    def let_batch_gather(self) -> None:
        if (seconds := self._next_at - time.monotonic()) > 0:
            time.sleep(seconds)

    def note_batch(self, size: int, started: float, cost: Cost) -> None:
        full = size >= self.batch_bytes
        self._next_at = started if full else started + self._interval
        cpu, work = max(cost.cpu, 1e-3), max(cost.work, 1e-3)
        wanted = max(self._target / cpu, WORK_PER_COMMIT * cost.commit / work)
        fastest = 4.0 if self.batch_bytes < CAUTIOUS_BYTES else 1.3
        growth = max(min(wanted, LONGEST_SECONDS / (work + cost.commit), fastest), 0.25)
        if full or growth < 1:
            self.batch_bytes = min(
                max(int(self.batch_bytes * growth), SMALLEST_BYTES), LARGEST_BYTES
            )

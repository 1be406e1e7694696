"""How long a batch gathers, and how large it may be."""

import time

TARGET_SECONDS = 0.1
SMALLEST_BYTES = 8 << 10
LARGEST_BYTES = 8 << 20


class Batching:
    """Batches start at least `interval` apart, and are sized to take about a tenth of a second.

    The interval counts from the last batch, so a record that finds the pipeline idle goes at once.
    """

    def __init__(self, interval: float) -> None:
        self.batch_bytes = 8 * SMALLEST_BYTES
        self._interval = interval
        self._target = max(interval, TARGET_SECONDS)
        self._next_at = 0.0

    def let_batch_gather(self) -> None:
        if (seconds := self._next_at - time.monotonic()) > 0:
            time.sleep(seconds)

    def note_batch(self, size: int, started: float, seconds: float) -> None:
        full = size >= self.batch_bytes
        self._next_at = started if full else started + self._interval
        if full or seconds > self._target:
            growth = min(max(self._target / max(seconds, 1e-3), 0.25), 4.0)
            self.batch_bytes = min(
                max(int(self.batch_bytes * growth), SMALLEST_BYTES), LARGEST_BYTES
            )

"""How long a batch gathers, and how large it may be."""

import time

TARGET_SECONDS = 0.1
SMALLEST_BYTES = 8 << 10
LARGEST_BYTES = 4 << 20


class Batching:
    """Batches start at least `interval` apart, and are sized to take about a tenth of a second.

    The interval counts from the last batch, so a record that finds the pipeline idle goes at once.
    """

    def __init__(self, interval: float) -> None:
        self.batch_bytes = 8 * SMALLEST_BYTES
        self._interval = interval
        self._next_at = 0.0

    def let_batch_gather(self) -> None:
        if (seconds := self._next_at - time.monotonic()) > 0:
            time.sleep(seconds)

    def note_batch(self, size: int, started: float, seconds: float) -> None:
        full = size >= self.batch_bytes // 2
        self._next_at = started if full else started + self._interval
        if seconds > 2 * TARGET_SECONDS:
            self.batch_bytes = max(self.batch_bytes // 2, SMALLEST_BYTES)
        elif full and seconds < TARGET_SECONDS:
            self.batch_bytes = min(self.batch_bytes * 2, LARGEST_BYTES)

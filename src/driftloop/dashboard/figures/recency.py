"""Which partitions the latest rows went to."""

from collections import Counter, deque

RECENT_ROWS = 1_000
# Long enough for every busy partition to have reported.
RECENT_SECONDS = 3.0


class RecentRows:
    """Each partition's share of the latest thousand rows, or of the last few seconds if more."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self.last_time = 0.0
        self._arrivals: deque[tuple[float, int, int]] = deque()
        self._total = 0

    def add(self, time: float, partition: int, rows: int) -> None:
        if rows <= 0:
            return
        self._arrivals.append((time, partition, rows))
        self.counts[partition] += rows
        self._total += rows
        self.last_time = max(self.last_time, time)
        while self._total > RECENT_ROWS and self._arrivals[0][0] < time - RECENT_SECONDS:
            when, oldest, count = self._arrivals.popleft()
            cut = min(count, self._total - RECENT_ROWS)
            self.counts[oldest] -= cut
            self._total -= cut
            if cut < count:
                self._arrivals.appendleft((when, oldest, count - cut))

"""Which partitions the latest rows went to, and how long each has gone without a label."""

from collections import Counter, deque
from dataclasses import dataclass

from driftloop.dashboard.figures.reports import Status

RECENT_ROWS = 1_000
# Long enough for every busy partition to have reported.
RECENT_SECONDS = 3.0
# An estimate is old once, for this long, rows have come that used to bring this many labels.
OLD_AFTER_SECONDS = 10.0
OLD_AFTER_LABELS = 20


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


@dataclass(frozen=True)
class LastLabel:
    """A partition's counts when it last reported a further label."""

    time: float
    rows: int
    labels: int

    @staticmethod
    def count_of(status: Status) -> int:
        """Those scored, since a shard also learns the labels of other shards' rows."""
        scored = status.estimates.labels
        return status.model_version if scored is None else scored

    def is_overdue(self, status: Status, now: float) -> bool:
        if self.labels:
            missed = (status.rows - self.rows) * self.labels / max(self.rows, 1)
        else:
            missed = status.requests
        return missed >= OLD_AFTER_LABELS and now - self.time >= OLD_AFTER_SECONDS

"""A day of each learner's reports, at three resolutions, in bounded memory."""

from collections import deque
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from driftloop.dashboard.reports import Event, Score, Status, parse_report
from driftloop.dashboard.totals import Point, point_of, summary_of

DAY = 86_400
# Seconds shown -> seconds a point. A point is the last report of its interval.
RESOLUTIONS = {300: 1, 3_600: 10, DAY: 240}
MAX_LEARNERS = 50
MAX_EVENTS = 30
SILENT_AFTER = 10.0
STALLED_AFTER = 30.0

T = TypeVar("T")


class Timeline(Generic[T]):
    """Values over time. They may come in any order, and twice."""

    def __init__(self) -> None:
        self._tiers: dict[int, dict[int, tuple[float, T]]] = {span: {} for span in RESOLUTIONS}

    def __len__(self) -> int:
        return sum(map(len, self._tiers.values()))

    def add(self, time: float, value: T) -> None:
        entry = (time, value)
        for span, step in RESOLUTIONS.items():
            tier, slot, size = self._tiers[span], int(time // step), span // step
            if slot not in tier or tier[slot][0] <= time:
                tier[slot] = entry
            if len(tier) > 2 * size:
                self._tiers[span] = {kept: tier[kept] for kept in sorted(tier)[-size:]}

    def since(self, start: float, span: int) -> list[tuple[float, T]]:
        tier = self._tiers[span]
        return [tier[slot] for slot in sorted(tier) if tier[slot][0] >= start]


class LearnerHistory:
    """One learner's latest status on each partition, and its totals over time."""

    def __init__(self, first_time: float) -> None:
        self.partitions: dict[int, Status] = {}
        self.first_time = first_time
        self.true_accuracy: Score | None = None
        self._points: Timeline[Point] = Timeline()
        self._scores: Timeline[float] = Timeline()
        self._moved_at: dict[int, float] = {}

    def add_status(self, status: Status) -> None:
        previous = self.partitions.get(status.partition)
        if previous is None or previous.offsets != status.offsets or not status.lag:
            self._moved_at[status.partition] = status.time
        self.partitions[status.partition] = status
        self._points.add(status.time, point_of(list(self.partitions.values())))

    def add_score(self, score: Score) -> None:
        self._scores.add(score.time, score.accuracy)
        if self.true_accuracy is None or self.true_accuracy.time <= score.time:
            self.true_accuracy = score

    def partition_state(self, partition: int, now: float) -> str:
        """`silent` if it stopped reporting, `stalled` if it reports but leaves input unread."""
        status = self.partitions[partition]
        if now - status.time > SILENT_AFTER:
            return "silent"
        if status.time - self._moved_at[partition] > STALLED_AFTER:
            return "stalled"
        return "running" if status.rows_per_second else "idle"

    def summary(self, now: float) -> dict[str, Any]:
        states = {self.partition_state(partition, now) for partition in self.partitions}
        return summary_of(list(self.partitions.values())) | {
            "state": min(states, key=["silent", "stalled", "running", "idle"].index),
            "true_accuracy": self.true_accuracy and self.true_accuracy.accuracy,
        }

    def series(self, now: float, span: int) -> dict[str, Any]:
        """Columns for the charts: the finest resolution that covers what there is to show."""
        start = now - span
        needed = min(span, now - self.first_time)
        span = min(each for each in RESOLUTIONS if each >= needed)
        entries, scores = self._points.since(start, span), self._scores.since(start, span)
        return {
            "step": RESOLUTIONS[span],
            "time": [time for time, _ in entries],
            **{name: [point[i] for _, point in entries] for i, name in enumerate(Point._fields)},
            "true_time": [time for time, _ in scores],
            "true_accuracy": [accuracy for _, accuracy in scores],
        }


class History:
    """What one pipeline's metrics topic has said."""

    def __init__(self) -> None:
        self.learners: dict[str, LearnerHistory] = {}
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)

    def add_record(self, value: bytes) -> Status | Score | Event | None:
        try:
            report = parse_report(value)
        except ValidationError:
            return None
        if isinstance(report, Event):
            # Drifts are frequent enough to crowd out all else, and the charts mark them.
            if report.type != "drift":
                self.events.append(report)
        elif isinstance(report, Score):
            self.learner(report.learner, report.time).add_score(report)
        else:
            self.learner(report.learner, report.time).add_status(report)
        return report

    def learner(self, name: str, time: float) -> LearnerHistory:
        learner = self.learners.pop(name, None) or LearnerHistory(time)
        self.learners[name] = learner
        if len(self.learners) > MAX_LEARNERS:
            del self.learners[next(iter(self.learners))]
        return learner

    def reporting(self, now: float) -> dict[str, LearnerHistory]:
        """The learners that sent a status in the past day, by name."""
        return {
            name: learner
            for name, learner in sorted(self.learners.items())
            if any(now - status.time < DAY for status in learner.partitions.values())
        }

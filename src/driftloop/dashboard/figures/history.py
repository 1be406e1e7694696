"""A day of each learner's reports, at three resolutions, in bounded memory."""

from collections import deque
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from driftloop.dashboard.figures.recency import RecentRows
from driftloop.dashboard.figures.reports import (
    Event,
    Heartbeat,
    Report,
    Score,
    Status,
    parse_report,
)
from driftloop.dashboard.figures.totals import Part, Point, point_of, summary_of
from driftloop.streaming.runtime.prometheus import LastLabel

DAY = 86_400
# Seconds shown -> seconds a point. A point is the last report of its interval.
RESOLUTIONS = {300: 1, 3_600: 10, DAY: 240}
MAX_LEARNERS = 50
MAX_EVENTS = 30
SILENT_AFTER = 10.0
STALLED_AFTER = 30.0

T = TypeVar("T")


class TimeSeries(Generic[T]):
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
    """One learner's latest status on each partition, and its totals over time.

    `ends` holds the end offsets of the instances topic's partitions, as far as they are known.
    """

    def __init__(self, first_time: float, ends: Mapping[int, int]) -> None:
        self.partitions: dict[int, Status] = {}
        self.last_labels: dict[int, LastLabel] = {}
        self.first_time = first_time
        self._ends = ends
        self._score: Score | None = None
        self._recent = RecentRows()
        self._points: TimeSeries[Point] = TimeSeries()
        self._scores: TimeSeries[float] = TimeSeries()
        self._moved_at: dict[int, float] = {}
        self._unplotted: float | None = None

    @property
    def true_accuracy(self) -> Score | None:
        """A replay's score, until rows follow that have no truth."""
        score = self._score
        return score if score and self._recent.last_time - score.time <= SILENT_AFTER else None

    def add_status(self, status: Status) -> None:
        if int(status.time) != int(self._unplotted or 0):
            self._plot()
        self._drop_other_layouts(status)
        partition, labels = status.partition, status.labels_scored
        previous = self.partitions.get(partition)
        if previous is None or previous.offsets != status.offsets or not status.lag:
            self._moved_at[partition] = status.time
        if previous is None or labels != self.last_labels[partition].labels:
            self.last_labels[partition] = LastLabel(status.time, status.rows, labels)
        self._recent.add(status.time, partition, status.rows - (previous.rows if previous else 0))
        self.partitions[partition], self._unplotted = status, status.time

    def add_heartbeat(self, beat: Heartbeat) -> None:
        for partition in self.partitions.keys() & beat.partitions:
            idle = {"time": beat.time, "rows_per_second": 0.0}
            self.add_status(self.partitions[partition].model_copy(update=idle))

    def add_score(self, score: Score) -> None:
        self._scores.add(score.time, score.accuracy)
        if self._score is None or self._score.time <= score.time:
            self._score = score

    def parts(self, now: float, ends: Mapping[int, int] | None = None) -> list[Part]:
        parts = []
        for partition, status in self.partitions.items():
            silent = now - status.time > SILENT_AFTER
            lag = _lag(status, self._ends if ends is None else ends) if silent else status.lag
            overdue = self.last_labels[partition].is_overdue(
                status.rows, status.requests, status.time
            )
            parts.append(Part(status, self._recent.counts[partition], silent, overdue, lag))
        return parts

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
        parts, score = self.parts(now), self.true_accuracy
        labelled = [last.time for last in self.last_labels.values() if last.labels]
        overdue = [part.status for part in parts if part.unlabelled and part.recent_rows]
        return summary_of(parts) | {
            "state": min(states, key=["silent", "stalled", "running", "idle"].index),
            "true_accuracy": score and score.accuracy,
            "true_time": score and score.time,
            "last_row_time": self._recent.last_time or None,
            "last_label_time": max(labelled, default=None),
            "unlabelled_rows": sum(map(self._rows_since_label, overdue)),
        }

    def series(self, now: float, span: int) -> dict[str, Any]:
        """Columns for the charts: the finest resolution that covers what there is to show."""
        self._plot()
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

    def _rows_since_label(self, status: Status) -> int:
        last = self.last_labels[status.partition]
        return status.rows - (last.rows if last.labels else 0)

    def _plot(self) -> None:
        """Once a second, however many partitions report. Today's ends say nothing of the past."""
        if self._unplotted is not None:
            self._points.add(self._unplotted, point_of(self.parts(self._unplotted, ends={})))
            self._unplotted = None

    def _drop_other_layouts(self, status: Status) -> None:
        shards = status.shards if status.models == "shared" else None
        for partition, other in list(self.partitions.items()):
            if other.models != status.models or (shards is not None and partition >= shards):
                del self.partitions[partition], self.last_labels[partition]


def _lag(status: Status, ends: Mapping[int, int]) -> int | None:
    """What waits for a partition that no longer says so itself."""
    position = status.offsets.get("instances")
    if position is None or not all(partition in ends for partition in status.inputs):
        return None
    return max(sum(ends[partition] for partition in status.inputs) - position, 0)


class History:
    """What one pipeline's metrics topic has said."""

    def __init__(self) -> None:
        self.learners: dict[str, LearnerHistory] = {}
        self.ends: dict[int, int] = {}
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)

    def add_record(self, value: bytes) -> Report | None:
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
        elif isinstance(report, Heartbeat):
            self.learner(report.learner, report.time).add_heartbeat(report)
        else:
            self.learner(report.learner, report.time).add_status(report)
        return report

    def learner(self, name: str, time: float) -> LearnerHistory:
        learner = self.learners.pop(name, None) or LearnerHistory(time, self.ends)
        self.learners[name] = learner
        if len(self.learners) > MAX_LEARNERS:
            del self.learners[next(iter(self.learners))]
        return learner

    def unwatched(self, now: float) -> set[int]:
        """The input partitions whose lag some learner has stopped reporting."""
        statuses = (s for each in self.reporting(now).values() for s in each.partitions.values())
        return {p for status in statuses if now - status.time > SILENT_AFTER for p in status.inputs}

    def reporting(self, now: float) -> dict[str, LearnerHistory]:
        """The learners that sent a status in the past day, by name."""
        return {
            name: learner
            for name, learner in sorted(self.learners.items())
            if any(now - status.time < DAY for status in learner.partitions.values())
        }

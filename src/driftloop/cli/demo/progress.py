"""How the demo's learners are doing, counted from the topics."""

import time
from collections import Counter
from typing import Any

from driftloop.cli.demo.plan import LEARNERS
from driftloop.dashboard.figures.history import History, LearnerHistory
from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import PATIENCE_SECONDS, TopicReader, objects
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.replay.scoring import TopicScorer, TrueScore


class DemoProgress:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, Topics.of(settings)
        self._history = History()
        self._scorer = TopicScorer(settings)
        self._metrics = TopicReader(settings, [self._topics.metrics], None, time.time(), True)
        self._requests = TopicReader(settings, [self._topics.requests], watching=True)
        self._labels: Counter[object] = Counter()
        self._next_refresh = self._refreshed = time.monotonic()
        self._records: int | None = None

    def step(self) -> bool:
        """Read what has come. False if nothing had."""
        if time.monotonic() >= self._next_refresh:
            self._refresh()
        for record in self._metrics.poll():
            self._history.add_record(record.value() or b"")
        requests = self._requests.poll()
        for record in requests:
            self._labels.update(request.get("learner") for request in objects(record.value()))
        return self._scorer.step() or bool(requests)

    def learners(self) -> dict[str, LearnerHistory]:
        known = self._history.learners
        return {name: known[name] for name in LEARNERS if name in known}

    def tally(self, name: str) -> TrueScore:
        return self._scorer.scorer.tallies[name]

    def has_rows(self) -> bool:
        return any(self.tally(name).rows for name in LEARNERS)

    def is_complete(self) -> bool:
        """Whether every record is dealt with, and its outputs counted. Ask once all are sent."""
        if self._records is None:
            self._records = Catalog(self._settings).records_written(self._topics.instances)
        for name, learner in self.learners().items():
            statuses = learner.partitions.values()
            if (
                sum(status.offsets.get("instances") or 0 for status in statuses) < self._records
                or self.tally(name).rows < sum(status.rows for status in statuses)
                or self._labels[name] < sum(status.requests for status in statuses)
            ):
                return False
        return self._scorer.at_end

    def results(self) -> list[dict[str, Any]]:
        results = []
        for name, learner in self.learners().items():
            reported, tally = learner.summary(time.time()), self.tally(name)
            results.append(
                {
                    "learner": name,
                    "budget": reported["budget"],
                    "rows": tally.rows,
                    "labels": self._labels[name],
                    "accuracy": tally.accuracy,
                    "estimated_accuracy": reported["overall_accuracy"],
                    "dead_letters": reported["dead_letters"],
                }
            )
        return results

    def close(self) -> None:
        for each in (self._scorer, self._metrics, self._requests):
            each.close()

    def _refresh(self) -> None:
        try:
            for each in (self._scorer, self._metrics, self._requests):
                each.refresh()
            self._refreshed = time.monotonic()
        except ClusterError:
            if time.monotonic() - self._refreshed > PATIENCE_SECONDS:
                raise
        self._next_refresh = time.monotonic() + 1

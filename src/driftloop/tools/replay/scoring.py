"""True accuracy on replays: the published predictions, joined by id with the truth topic."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from confluent_kafka import Message

from driftloop.encoding.classes import class_key
from driftloop.errors import ClusterError
from driftloop.reading.steps import spelling
from driftloop.settings import Settings
from driftloop.streaming.kafka.reader import (
    PATIENCE_SECONDS,
    PartitionReader,
    TopicReader,
    objects,
    time_of,
)
from driftloop.streaming.kafka.topics import Topics

RECENT_ROWS = 1_000
# How far apart, in rows, learners may be and still all be scored.
CAPACITY = 100_000
# A replay writes the truth of up to a few thousand rows before the rows.
_TRUTH_LEAD = 5_000


@dataclass
class TrueScore:
    """One learner's predictions. A null prediction is wrong."""

    rows: int = 0
    scored: int = 0
    correct: int = 0
    recent: deque[bool] = field(default_factory=lambda: deque(maxlen=RECENT_ROWS))

    def score(self, correct: bool) -> None:
        self.scored += 1
        self.correct += correct
        self.recent.append(correct)

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.scored if self.scored else None

    @property
    def recent_accuracy(self) -> float | None:
        return sum(self.recent) / len(self.recent) if self.recent else None


class Scorer:
    """Joins predictions and truth in either order, holding at most `capacity` ids of each."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self.tallies: defaultdict[str, TrueScore] = defaultdict(TrueScore)
        self._capacity = capacity
        self._truth: OrderedDict[object, object] = OrderedDict()
        self._waiting: OrderedDict[object, dict[str, object]] = OrderedDict()

    @property
    def wants_truth(self) -> bool:
        return bool(self._waiting)

    def add_prediction(self, record: dict[str, Any]) -> None:
        learner, id_ = record.get("learner"), str(record.get("id"))
        if not isinstance(learner, str):
            return
        tally, prediction = self.tallies[learner], _class(spelling(record.get("prediction")))
        tally.rows += 1
        if id_ not in self._truth:
            self._waiting.setdefault(id_, {})[learner] = prediction
            if len(self._waiting) > self._capacity:
                self._waiting.popitem(last=False)
        elif (label := self._truth[id_]) is not None:
            tally.score(prediction == label)

    def add_truth(self, record: dict[str, Any]) -> None:
        id_, label = str(record.get("id")), _class(spelling(record.get("label")))
        self._truth[id_] = label
        if len(self._truth) > self._capacity:
            self._truth.popitem(last=False)
        for learner, prediction in self._waiting.pop(id_, {}).items():
            if label is not None:
                self.tallies[learner].score(prediction == label)


@lru_cache(maxsize=4096)
def _class(label: str | None) -> str | None:
    return label and class_key(label)


class TopicScorer:
    """Feeds a Scorer from a pipeline's topics.

    With `last`, it starts that many predictions from the end, and skips ahead whenever it falls
    far behind, so its cost is bounded. Without, it scores every prediction.
    """

    def __init__(self, settings: Settings, last: int | None = None) -> None:
        self.scorer = Scorer()
        self._settings, self._topics, self._last = settings, Topics.of(settings), last
        self._predictions = TopicReader(settings, [self._topics.predictions], last, watching=True)
        self._truth = TopicReader(settings, [self._topics.truth], last and 0, watching=True)
        self._fetched_truth: deque[Message] = deque()
        self._unscored: deque[Message] = deque()
        self._time = 0.0
        self._aligned = self._is_replay = last is None

    @property
    def at_end(self) -> bool:
        return self._predictions.at_end and not self._unscored and self._truth_is_read()

    def refresh(self) -> None:
        self._truth.refresh()
        # Only replays have a truth; elsewhere the predictions are not even read.
        self._is_replay = self._is_replay or self._truth.has_records()
        if not self._is_replay:
            return
        self._predictions.refresh()
        if self._last is not None and self._predictions.behind() > 2 * self._last:
            self._predictions.restart(last=0)
            self.scorer, self._aligned = Scorer(), False
            self._unscored.clear()

    def step(self, on_second: Callable[[float], None] = lambda time: None) -> bool:
        """Score one batch, calling back after each second of it. False if there was nothing."""
        if worked := self._read_truth():
            on_second(self._time)
        if not self._unscored:
            self._unscored.extend(self._predictions.poll())
        if self._unscored and not self._aligned:
            self._align(self._unscored[0])
        # Predictions wait in the topic, not in memory, until the truth has caught up with them.
        while self._unscored and self._truth_is_read():
            second = int(time_of(self._unscored[0]))
            while self._unscored and int(time := time_of(self._unscored[0])) == second:
                for record in objects(self._unscored.popleft().value()):
                    self.scorer.add_prediction(record)
                self._time = time
            self._read_truth()
            on_second(self._time)
            worked = True
        return worked

    def close(self) -> None:
        self._predictions.close()
        self._truth.close()

    def _truth_is_read(self) -> bool:
        return not self.scorer.wants_truth or (self._truth.at_end and not self._fetched_truth)

    def _read_truth(self) -> bool:
        """Read no further than is needed: a fast replay's truth is far ahead of the learners."""
        if self.scorer.wants_truth and not self._fetched_truth:
            self._fetched_truth.extend(self._truth.poll())
        fetched = len(self._fetched_truth)
        while self.scorer.wants_truth and self._fetched_truth:
            for record in objects(self._fetched_truth.popleft().value()):
                self.scorer.add_truth(record)
        return len(self._fetched_truth) < fetched

    def _align(self, prediction: Message) -> None:
        """Move to this prediction's truth, however far its learner lags."""
        written = self._time_of_row(prediction) or time_of(prediction)
        self._truth.restart(since=written, lead=_TRUTH_LEAD)
        self._fetched_truth.clear()
        self._aligned = True

    def _time_of_row(self, prediction: Message) -> float | None:
        record = next(iter(objects(prediction.value())), {})
        partition, offset = record.get("partition"), record.get("offset")
        if not (isinstance(partition, int) and isinstance(offset, int)):
            return None
        with PartitionReader(self._settings, {}) as reader, suppress(ClusterError):
            reader.assign({(self._topics.instances, partition): offset})
            return next(map(time_of, reader.poll(PATIENCE_SECONDS, 1)), None)
        return None

"""Holding a replay back until the loop has dealt with what was sent.

A file replays in a moment what took months to happen. Unpaced, the learners would predict all of
it before the first label came back.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from driftloop.settings import Settings
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import Topics

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Patience:
    """Seconds to wait for each thing before going on without it."""

    first_prediction: float = 120.0
    prediction: float = 30.0
    first_answer: float = 15.0
    answer: float = 1.0
    unanswered_steps: int = 5


@dataclass
class _Learner:
    rows_done: int = 0
    last_asked: int = -1
    last_answered: int = -1
    heard_at: float | None = None
    given_up: bool = False


class Pacer:
    """Watches the outputs for a replay's rows. `place_of` numbers its ids from 0."""

    def __init__(
        self,
        settings: Settings,
        place_of: Callable[[object], int | None],
        learners: Iterable[str],
        patience: Patience,
    ) -> None:
        self._topics = topics = Topics.of(settings)
        watched = (topics.predictions, topics.dead_letters, topics.answers)
        self._reader = TopicReader(settings, watched, last=0)
        self._place_of = place_of
        self._patience = patience
        self._learners = defaultdict(_Learner, {name: _Learner() for name in learners})
        self._expect_anyone = not self._learners
        self._step_starts = (0, 0)
        self._sent = 0
        self._newest_answer = -1
        self._usual_wait: float | None = None
        self._unanswered_steps = 0

    def close(self) -> None:
        self._reader.close()

    def wait(self, sent: int) -> None:
        """Return once the first `sent` rows are predicted and their requests answered."""
        self._step_starts, self._sent = (self._step_starts[1], self._sent), sent
        self._read(0)
        self._wait_for_predictions()
        if self._unanswered_steps < self._patience.unanswered_steps:
            self._wait_for_answers()
        elif self._newest_answer >= self._step_starts[0]:
            self._unanswered_steps = 0

    def _wait_for_predictions(self) -> None:
        started = time.monotonic()
        while self._expect_anyone and not self._learners:
            self._read(0.2)
            if time.monotonic() - started > self._patience.first_prediction:
                logger.warning("No learner has predicted anything. Going on unpaced.")
                self._expect_anyone = False
        while [name for name in self._learners if self._awaits(name, started)]:
            self._read(0.2)

    def _awaits(self, name: str, since: float) -> bool:
        learner = self._learners[name]
        if learner.given_up and learner.rows_done >= max(self._step_starts[1], 1):
            logger.info("%s has caught up.", name)
            learner.given_up = False
        if learner.given_up or learner.rows_done >= self._sent:
            return False
        limit = self._patience.prediction if learner.heard_at else self._patience.first_prediction
        if time.monotonic() - max(since, learner.heard_at or since) > limit:
            logger.warning("%s has been silent for %g s. Going on without it.", name, limit)
            learner.given_up = True
        return not learner.given_up

    def _wait_for_answers(self) -> None:
        if not self._answers_due():
            return
        started = time.monotonic()
        deadline = started + self._answer_limit()
        while self._answers_due() and (left := deadline - time.monotonic()) > 0:
            self._read(min(left, 0.2))
        if not self._answers_due():
            waited = time.monotonic() - started
            self._usual_wait = 0.8 * (self._usual_wait or waited) + 0.2 * waited
        elif self._usual_wait is None:
            self._usual_wait = self._patience.answer
        self._count_silence()

    def _answer_limit(self) -> float:
        """Short at first, since a dropped label never comes; longer while none come in time."""
        if self._usual_wait is None:
            return self._patience.first_answer if self._newest_answer < 0 else self._patience.answer
        limit = max(3 * self._usual_wait, 0.05) * 2**self._unanswered_steps
        return float(min(limit, self._patience.answer))

    def _count_silence(self) -> None:
        silent = self._newest_answer < self._step_starts[1]
        self._unanswered_steps = self._unanswered_steps + 1 if silent else 0
        if self._unanswered_steps == self._patience.unanswered_steps:
            logger.warning("Labels are slow or absent. Pacing by predictions until they are back.")

    def _answers_due(self) -> bool:
        """Oracles answer roughly in order, so only each learner's latest request is waited for."""
        return any(
            each.last_asked >= self._step_starts[1] and each.last_answered < each.last_asked
            for each in self._learners.values()
        )

    def _read(self, timeout: float) -> None:
        for message in self._reader.poll(timeout):
            is_label = message.topic() == self._topics.answers
            for record in objects(message.value()):
                self._note_label(record) if is_label else self._note_output(record)

    def _note_output(self, record: dict[str, Any]) -> None:
        if record.get("topic", self._topics.instances) != self._topics.instances:
            return
        name, row = str(record.get("learner")), self._place_of(record.get("id"))
        if row is None and name not in self._learners:
            return
        learner = self._learners[name]
        # Working through an older backlog is a sign of life too, but only before our rows begin.
        if row is not None or not learner.rows_done:
            learner.heard_at = time.monotonic()
        if row is not None:
            learner.rows_done += 1
            if record.get("requested"):
                learner.last_asked = max(learner.last_asked, row)

    def _note_label(self, record: dict[str, Any]) -> None:
        if (row := self._place_of(record.get("id"))) is None:
            return
        self._newest_answer = max(self._newest_answer, row)
        for name, learner in self._learners.items():
            if record.get("learner") in (name, None):
                learner.last_answered = max(learner.last_answered, row)

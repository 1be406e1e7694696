"""What the dashboard writes to Kafka: people's answers, and true accuracy."""

import logging
import time
from contextlib import suppress
from functools import partial
from math import inf

import orjson
from confluent_kafka import KafkaError, KafkaException

from driftloop.dashboard.pipeline import Pipeline
from driftloop.dashboard.questions import Answer
from driftloop.dashboard.reports import Score
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.reader import PATIENCE_SECONDS
from driftloop.streaming.kafka.topics import Topics

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._topics = Topics.of(pipeline.settings)
        self._producer = clients.producer(pipeline.settings, **{"message.timeout.ms": 10_000})

    def ping(self) -> None:
        """Raise KafkaException if no broker answers."""
        self._producer.list_topics(self._topics.metrics, PATIENCE_SECONDS)

    def send_due(self, now: float) -> None:
        """Send the answers that can no longer be undone. One that fails is tried again."""
        with self._pipeline.lock:
            due = [(answer, answer.records()) for answer in self._pipeline.inbox.take_due(now)]
        for answer, records in due:
            outcomes: list[KafkaError | None] = []
            done = partial(self._delivered, answer, outcomes, len(records))
            for key, value in records:
                try:
                    self._producer.produce(self._topics.labels, value, key, on_delivery=done)
                except KafkaException as error:
                    done(error.args[0], None)
        self._producer.poll(0)

    def save_score(self, score: Score) -> None:
        """A restart rereads few predictions, and finds the earlier scores on the metrics topic."""
        value = orjson.dumps(score.model_dump() | {"pipeline": self._pipeline.name})
        # Losing one costs a point of a chart.
        with suppress(KafkaException, BufferError):
            self._producer.produce(self._topics.metrics, value)

    def close(self) -> None:
        self.send_due(inf)
        if self._producer.flush(5):
            log.warning("Kafka did not confirm the last answers; their requests may come again.")

    def _delivered(
        self,
        answer: Answer,
        outcomes: list[KafkaError | None],
        expected: int,
        error: KafkaError | None,
        _: object,
    ) -> None:
        outcomes.append(error)
        if len(outcomes) < expected:
            return
        failure = next((outcome for outcome in outcomes if outcome is not None), None)
        with self._pipeline.lock:
            if failure is None:
                self._pipeline.inbox.sent(answer, time.time())
            else:
                log.warning("Cannot write to %s: %s", self._topics.labels, failure.str())
                self._pipeline.inbox.not_sent(answer, time.time())

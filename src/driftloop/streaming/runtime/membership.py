"""Which of a topic's partitions this process serves, as decided by a consumer group."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.deadline import CLOSE_SECONDS
from driftloop.streaming.runtime.task_health import TaskHealth

logger = logging.getLogger(__name__)

# How long a killed worker keeps its partitions. Heartbeats come from a native thread, so a busy
# interpreter does not miss them. This is the shortest session that brokers accept by default.
SESSION_MILLISECONDS = 6000
# How long a rebalance waits for a member. A restarted broker can wait that long for members that
# have since joined under a new id, and the default would stop every partition for five minutes.
REBALANCE_MILLISECONDS = 20_000


class Membership(threading.Thread):
    """Is a member of the group and reads nothing.

    The group only spreads the work. It is the transactional id that keeps a former owner from
    writing, so a late or mistaken callback costs time and never correctness.
    """

    def __init__(
        self,
        settings: Settings,
        group: str,
        topic: str | Callable[[], str],
        on_assigned: Callable[[list[int]], None],
        on_revoked: Callable[[list[int], bool], None],
    ) -> None:
        super().__init__(name=f"{group} membership", daemon=True)
        self.health = TaskHealth(problem="has not joined its consumer group")
        self._settings = settings
        self._group = group
        self._topic = topic
        self._on_assigned = on_assigned
        self._on_revoked = on_revoked
        self._joined = False
        self._leaving = threading.Event()

    def leave(self) -> None:
        self._leaving.set()
        self.join(CLOSE_SECONDS)

    def start(self) -> None:
        # Vendors' snippets set a session longer than the poll interval, which librdkafka refuses.
        session = self._settings.kafka.properties.get("session.timeout.ms")
        properties: dict[str, Any] = {
            "group.id": self._group,
            "enable.auto.commit": False,
            # Workers whose partitions do not change carry on through a rebalance.
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": SESSION_MILLISECONDS,
            "max.poll.interval.ms": max(
                REBALANCE_MILLISECONDS, int(session.get_secret_value()) if session else 0
            ),
            # The assignor and the session's length are the client's to choose only in this one.
            "group.protocol": "classic",
            "heartbeat.interval.ms": 1000,
            "topic.metadata.refresh.interval.ms": 10_000,
        }
        # Made in the caller's thread, where a refused setting ends the app.
        self._consumer = clients.consumer(self._settings, **properties)
        super().start()

    def run(self) -> None:
        consumer = self._consumer
        topic = self._topic() if callable(self._topic) else self._topic
        consumer.subscribe(
            [topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
        )
        try:
            while not self._leaving.is_set():
                self._poll(consumer)
        finally:
            clients.close(consumer)

    def _poll(self, consumer: Consumer) -> None:
        try:
            message = consumer.poll(0.2)
            if message is not None and message.error() is not None:
                raise KafkaException(message.error())
        except KafkaException as error:
            self.health.problem = error.args[0].str()
            logger.warning("%s: %s", self._group, self.health.problem)
        else:
            if self._joined:
                self.health.note_progress()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for partition in partitions:
            partition.offset = OFFSET_END
        consumer.incremental_assign(partitions)
        consumer.pause(partitions)
        self._joined = True
        self._on_assigned([each.partition for each in partitions])

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_revoked([each.partition for each in partitions], True)

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joined = False
        self.health.problem = "lost its place in the consumer group"
        logger.warning("%s %s", self._group, self.health.problem)
        self._on_revoked([each.partition for each in partitions], False)

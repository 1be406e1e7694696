"""Questions about topics, on a connection where no waiting fetch can delay the answer."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, OffsetSpec  # type: ignore[attr-defined]

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.reader import PATIENCE_SECONDS, Source, name_of
from driftloop.streaming.kafka.topics import partition_count

FIRST_TRY_SECONDS = 2.0
T = TypeVar("T")
_SPECS: Any = OffsetSpec
_NO_TOPIC_ID = "A" * 22
_UNSEEN = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class TopicInfo(NamedTuple):
    id: str
    """New each time that the topic is made. Empty on clusters that have no ids."""
    partitions: int


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.admin = clients.admin(settings)

    def start(self, source: Source) -> int:
        """The first offset that the broker still has."""
        return self._offsets([source], _SPECS.earliest())[source]

    def end(self, source: Source, stable: bool = True) -> int:
        return self.ends([source], stable=stable)[source]

    def ends(
        self, sources: Collection[Source], timeout: float = PATIENCE_SECONDS, stable: bool = True
    ) -> dict[Source, int]:
        """The last offsets. If `stable`, those below which no transaction is open."""
        return self._offsets(sources, _SPECS.latest(), timeout, stable)

    def bounds(self, sources: Collection[Source]) -> dict[Source, tuple[int, int]]:
        starts, ends = self._offsets(sources, _SPECS.earliest()), self.ends(sources)
        return {source: (starts[source], ends[source]) for source in sources}

    def describe(
        self, topics: Collection[str], timeout: float = 4 * PATIENCE_SECONDS
    ) -> dict[str, TopicInfo]:
        """Those of `topics` that exist. A lost broker is asked until the cluster has noticed."""

        def ask(seconds: float) -> dict[str, TopicInfo]:
            wanted, found = TopicCollection(list(topics)), {}
            for name, answer in self.admin.describe_topics(wanted, request_timeout=seconds).items():
                try:
                    topic = answer.result()
                except KafkaException as error:
                    if error.args[0].code() not in _UNSEEN:
                        raise
                else:
                    identity = str(topic.topic_id).replace(_NO_TOPIC_ID, "")
                    found[name] = TopicInfo(identity, len(topic.partitions))
            return found

        return self._persist(ask, f"the topic {min(topics)}", timeout) if topics else {}

    def members(self, group: str) -> int:
        """Not for workers: it can crash the process if a broker is lost (librdkafka issue 4605)."""

        def ask(seconds: float) -> int:
            answers = self.admin.describe_consumer_groups([group], request_timeout=seconds)
            try:
                return len(answers[group].result().members)
            except KafkaException as error:
                if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                    return 0
                raise

        return self._persist(ask, f"the group {group}", PATIENCE_SECONDS)

    def sources(self, topic: str) -> list[Source]:
        """A topic's partitions; none if there is no such topic."""
        return [(topic, each) for each in range(partition_count(self.admin, topic))]

    def records_written(self, topic: str) -> int:
        """The sum of a topic's end offsets."""
        return sum(self.ends(self.sources(topic)).values())

    def config(self, topic: str) -> dict[str, str]:
        """Empty if it cannot be read: workers run without that permission."""
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        answers = self.admin.describe_configs([resource], request_timeout=PATIENCE_SECONDS)
        try:
            return {key: entry.value or "" for key, entry in answers[resource].result().items()}
        except KafkaException:
            return {}

    def committed(
        self, group: str, sources: list[Source], stable: bool = True
    ) -> dict[Source, int]:
        """The group's offsets, where it has any. `stable` waits for transactions under way."""
        return {key: each.offset for key, each in self.commits(group, sources, stable).items()}

    def commits(
        self, group: str, sources: list[Source], stable: bool = True
    ) -> dict[Source, TopicPartition]:
        """The same, each with its metadata."""
        # The admin client's call for this crashes the process if the coordinator has just moved
        # (librdkafka issue 5040). A consumer that never subscribes does not disturb the group.
        isolation = "read_committed" if stable else "read_uncommitted"
        consumer = clients.consumer(self._settings, group_id=group, isolation_level=isolation)

        def ask(seconds: float) -> dict[Source, TopicPartition]:
            found = consumer.committed([TopicPartition(*each) for each in sources], seconds)
            if error := next((each.error for each in found if each.error is not None), None):
                raise KafkaException(error)
            return {(each.topic, each.partition): each for each in found if each.offset >= 0}

        try:
            return self._persist(ask, f"the offsets of the group {group}", PATIENCE_SECONDS)
        finally:
            clients.close(consumer)

    def trim(self, source: Source, before: int) -> "Future[Any]":
        (deleting,) = self.admin.delete_records([TopicPartition(*source, before)]).values()
        return deleting

    def _offsets(
        self,
        sources: Collection[Source],
        spec: Any,
        timeout: float = PATIENCE_SECONDS,
        stable: bool = True,
    ) -> dict[Source, int]:
        isolation = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED

        def ask(seconds: float) -> dict[Source, int]:
            wanted = {TopicPartition(*source): spec for source in sources}
            found = self.admin.list_offsets(
                wanted, isolation_level=isolation, request_timeout=seconds
            )
            offsets = {(at.topic, at.partition): each.result().offset for at, each in found.items()}
            # librdkafka gives this, and no error, for a partition whose leader was just lost.
            if min(offsets.values()) < 0:
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return offsets

        return self._persist(ask, name_of(min(sources)), timeout) if sources else {}

    def _persist(self, ask: Callable[[float], T], subject: str, timeout: float) -> T:
        """Leaders move and coordinators load, so a first failure says little."""
        deadline, patience = time.monotonic() + timeout, FIRST_TRY_SECONDS
        while True:
            try:
                return ask(max(min(deadline - time.monotonic(), patience), 0.1))
            except KafkaException as error:
                # A client goes on waiting for a broker that is lost, or quoting its old epoch.
                self.admin, patience = clients.admin(self._settings), 2 * patience
                if time.monotonic() + 0.2 > deadline:
                    raise ClusterError(f"Cannot read {subject}: {error.args[0].str()}") from None
                time.sleep(0.2)

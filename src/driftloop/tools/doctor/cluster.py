"""Checking a cluster and a pipeline's topics, without creating or writing anything."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource  # type: ignore[attr-defined]

from driftloop.errors import DriftloopError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.diagnosis import (
    check_cluster,
    describe_security,
    unreachable_brokers,
)
from driftloop.streaming.kafka.topics import (
    PATIENCE_SECONDS,
    STATE_CONFIG,
    Topics,
    learners_of,
    partition_count,
    refusals_to_create,
)
from driftloop.streaming.kafka.transaction import Transactions


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str


def attempt(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """A check that fails is a finding, and the others still run."""
    try:
        yield from check()
    except DriftloopError as error:
        yield Finding("problem", subject, str(error))


def check_connection(settings: Settings) -> Iterator[Finding]:
    metadata = check_cluster(settings)
    yield Finding("ok", "connection", f"{settings.bootstrap}, over {describe_security(settings)}")
    total = len(metadata.brokers)
    if unreachable := unreachable_brokers(metadata):
        message = f"Cannot reach {', '.join(unreachable)}. Check the brokers' advertised.listeners."
        yield Finding("problem", "listeners", message)
    else:
        yield Finding("ok", "listeners", f"{total} of {total} advertised addresses can be reached")
    if settings.kafka.password and not settings.kafka.uses_tls:
        yield Finding("warning", "credentials", "With tls = false, others can read the traffic.")


class PipelineChecks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics = Topics.of(settings)
        self._admin = clients.admin(settings)
        self._counts: dict[str, int] = {}

    def exists(self, topic: str) -> bool:
        return bool(self._counts.get(topic))

    def run(self) -> Iterator[Finding]:
        for topic in self._topics.public:
            yield from self._look_at(topic)
        yield from attempt("topics", self._creation)
        yield from attempt("partitions", self._partitions)
        yield from attempt("retention", self._retention)
        yield from attempt("consumer groups", self._group)
        yield from attempt("transactions", self._transactions)

    def _look_at(self, topic: str) -> Iterator[Finding]:
        try:
            count = self._counts[topic] = partition_count(self._admin, topic)
        except DriftloopError as error:
            yield self._denied(topic, error)
            return
        if count:
            yield Finding("ok", topic, f"{count} partition{'s' * (count > 1)}")
        elif topic in (self._settings.topics.instances, self._settings.topics.labels):
            yield Finding("warning", topic, "It does not exist. Is its name spelt right?")

    def _denied(self, topic: str, error: DriftloopError) -> Finding:
        only_for_replays = topic == self._topics.truth
        return Finding("warning" if only_for_replays else "problem", topic, str(error))

    def _creation(self) -> Iterator[Finding]:
        missing = [topic for topic, count in self._counts.items() if not count]
        refusals = refusals_to_create(self._settings, missing) if missing else {}
        yield from (self._denied(topic, refusal) for topic, refusal in refusals.items())
        if creatable := [topic for topic in missing if topic not in refusals]:
            yield Finding("ok", "topics", f"will be created: {', '.join(creatable)}")

    def _partitions(self) -> Iterator[Finding]:
        topics = self._topics
        models, labels = self._counts.get(topics.instances), self._counts.get(topics.labels)
        if not models:
            return
        if labels and labels != models:
            yield Finding("ok", "partitions", "the labels' count differs; labels are routed by id")
        for learner in learners_of(self._settings):
            for topic in (topics.state(learner), topics.routed(learner)):
                if (count := partition_count(self._admin, topic)) not in (0, models):
                    message = (
                        f"It has {count} partitions and {topics.instances} has {models}, so "
                        f"{learner} will not start. See 'Partitions' in docs/attaching.md."
                    )
                    yield Finding("problem", topic, message)

    def _retention(self) -> Iterator[Finding]:
        for topic in filter(self.exists, (self._topics.instances, self._topics.labels)):
            if "compact" in self._config(topic).get("cleanup.policy", ""):
                message = "It is compacted, which can remove records that a recovery must replay."
                yield Finding("warning", topic, message)
        for topic in map(self._topics.state, learners_of(self._settings)):
            config = self._config(topic)
            for key in ("cleanup.policy", "retention.ms", "retention.bytes"):
                if config.get(key, STATE_CONFIG[key]) != STATE_CONFIG[key]:
                    message = f"Kafka may delete the model. Set {key}={STATE_CONFIG[key]}."
                    yield Finding("problem", topic, message)

    def _config(self, topic: str) -> dict[str, str]:
        """Empty if it cannot be read: workers run without that permission."""
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        answers = self._admin.describe_configs([resource], request_timeout=PATIENCE_SECONDS)
        try:
            return {key: entry.value or "" for key, entry in answers[resource].result().items()}
        except KafkaException:
            return {}

    def _group(self) -> Iterator[Finding]:
        group = f"{self._settings.pipeline}.doctor"
        if self.exists(self._topics.instances):
            Catalog(self._settings).committed(group, [(self._topics.instances, 0)])
            yield Finding("ok", "consumer groups", f"{self._settings.pipeline}.* can be looked up")

    def _transactions(self) -> Iterator[Finding]:
        # An id of its own: a learner's would fence that learner.
        with closing(Transactions(self._settings, f"{self._settings.pipeline}.doctor")):
            yield Finding("ok", "transactions", "the coordinator gave out a producer id")

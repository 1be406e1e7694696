"""A pipeline's topics: their names, and creating those that are missing."""

import logging
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from driftloop.errors import ClusterError, SettingsError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 30.0
CLUSTER_DEFAULT = -1
# Only the worker trims its state: expiry would lose the model of a pipeline stopped for a week.
STATE_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "segment.bytes": str(64 << 20),
}
_NOT_THERE_YET = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE)


@dataclass(frozen=True)
class Topics:
    pipeline: str
    instances: str
    predictions: str
    requests: str
    labels: str
    dead_letters: str
    metrics: str
    truth: str

    @classmethod
    def of(cls, settings: Settings) -> Self:
        roles = topics_by_role(settings)
        for role, topic in roles.items():
            if (first := next(each for each in roles if roles[each] == topic)) != role:
                raise SettingsError(f"{topic} cannot be both the {first} and the {role} topic.")
        return cls(settings.pipeline, *roles.values())

    @property
    def public(self) -> tuple[str, ...]:
        loop = (self.instances, self.predictions, self.requests, self.labels)
        return (*loop, self.dead_letters, self.metrics, self.truth)

    def state(self, learner: str) -> str:
        return f"{self.pipeline}.{learner}.state"

    def routed(self, learner: str) -> str:
        return f"{self.pipeline}.{learner}.routed"


def topics_by_role(settings: Settings) -> dict[str, str]:
    """Each public topic under its role: `instances`, `label-requests` and so on."""
    named = {key.replace("_", "-"): topic for key, topic in settings.topics}
    return {role: topic or f"{settings.pipeline}.{role}" for role, topic in named.items()}


def ensure_topics(
    settings: Settings, learner: str | None = None, *, needed: Collection[str] | None = None
) -> dict[str, int]:
    """Create the missing topics, alter none, and return the partition count of each.

    With `learner`, that learner's private topics are included. Being denied a topic is an error
    only if it is `needed`: by default, any but the truth, which only replays use.
    """
    topics, client = Topics.of(settings), clients.admin(settings)
    private = [topics.state(learner), topics.routed(learner)] if learner else []
    if needed is None:
        needed = {*topics.public, *private} - {topics.truth}
    counts = _ensure(client, [_new(settings, topics.instances, settings.partitions)], needed)
    # The others follow the instances topic as it really is: it may be the user's own.
    partitions = counts.get(topics.instances, settings.partitions)
    if "partitions" in settings.model_fields_set and partitions != settings.partitions:
        logger.warning(
            "%s exists with %d partition(s), so partitions = %d has no effect.",
            *(topics.instances, partitions, settings.partitions),
        )
    sharded = [topics.predictions, topics.requests, topics.labels, *private[1:]]
    wanted = [_new(settings, name, partitions) for name in sharded]
    wanted += [_new(settings, name, 1) for name in (topics.dead_letters, topics.metrics)]
    wanted += [_new(settings, topics.truth, 1)]
    wanted += [_new(settings, name, partitions, STATE_CONFIG) for name in private[:1]]
    return counts | _ensure(client, wanted, needed)


def refusals_to_create(settings: Settings, names: Iterable[str]) -> dict[str, ClusterError]:
    """Ask the cluster whether it would create these topics, without creating them."""
    wanted = [_new(settings, name, settings.partitions) for name in names]
    return dict(_create(clients.admin(settings), wanted, validate_only=True))


def learners_of(settings: Settings) -> list[str]:
    """The learners that have run on the pipeline: those with a state topic."""
    try:
        existing = clients.admin(settings).list_topics(timeout=PATIENCE_SECONDS).topics
    except KafkaException as error:
        raise ClusterError(f"Cannot list the topics: {error.args[0].str()}") from None
    pattern = re.compile(rf"{re.escape(settings.pipeline)}\.(.+)\.state")
    names = (found[1] for topic in existing if (found := pattern.fullmatch(topic)))
    # `a.b.vacs.state` belongs to the pipeline `a.b`, if there is one, and not to `a`.
    other = f"{settings.pipeline}.{{}}.metrics"
    return sorted(name for name in names if other.format(name.rpartition(".")[0]) not in existing)


def partition_count(client: AdminClient, topic: str) -> int:
    """0 if the topic does not exist. Raises ClusterError if it cannot be looked at."""
    try:
        found = client.list_topics(topic, PATIENCE_SECONDS).topics[topic]
    except KafkaException as error:
        raise ClusterError(f"Cannot look up the topic {topic}: {error.args[0].str()}") from None
    if found.error is None or found.error.code() in _NOT_THERE_YET:
        return len(found.partitions)
    raise _refusal("use", topic, found.error)


def _new(
    settings: Settings, name: str, partitions: int, config: dict[str, str] | None = None
) -> NewTopic:
    return NewTopic(name, partitions, settings.replication or CLUSTER_DEFAULT, config=config or {})


def _ensure(client: AdminClient, wanted: list[NewTopic], needed: Collection[str]) -> dict[str, int]:
    counts: dict[str, int] = {}
    refusals: dict[str, ClusterError] = {}
    for topic in wanted:
        try:
            counts[topic.topic] = partition_count(client, topic.topic)
        except ClusterError:
            if topic.topic in needed:
                raise
    if missing := [topic for topic in wanted if counts.get(topic.topic) == 0]:
        logger.info("Creating %s", ", ".join(topic.topic for topic in missing))
        refusals = dict(_create(client, missing))
    for name, refusal in refusals.items():
        if name in needed:
            raise refusal
        del counts[name]
    return {name: count or _wait_for(client, name) for name, count in counts.items()}


def _create(
    client: AdminClient, missing: list[NewTopic], validate_only: bool = False
) -> Iterable[tuple[str, ClusterError]]:
    outcomes = client.create_topics(
        missing, request_timeout=PATIENCE_SECONDS, validate_only=validate_only
    )
    for name, outcome in outcomes.items():
        try:
            outcome.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                yield name, _refusal("create", name, error.args[0])


def _wait_for(client: AdminClient, topic: str) -> int:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (count := partition_count(client, topic)):
        if time.monotonic() > deadline:
            raise ClusterError(f"The topic {topic} was created, but the brokers do not list it.")
        time.sleep(0.05)
    return count


def _refusal(verb: str, topic: str, error: KafkaError) -> ClusterError:
    denied = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
    if error.code() in denied:
        return ClusterError(
            f"This user may not {verb} the topic {topic}. docs/clusters.md lists the ACLs needed."
        )
    return ClusterError(f"Cannot {verb} the topic {topic}: {error.str()}")

"""Checking a cluster and a pipeline's topics, without creating or writing anything."""

from collections.abc import Iterator

from driftloop.errors import ClusterError, DriftloopError
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.diagnosis import (
    check_cluster,
    describe_security,
    unreachable_brokers,
)
from driftloop.streaming.kafka.topics import (
    Topics,
    partition_count,
    refusals_to_create,
)
from driftloop.streaming.kafka.transaction import Transactions
from driftloop.streaming.worker.layout import keeping_layout, mismatch
from driftloop.tools.doctor.findings import Finding, attempt
from driftloop.tools.doctor.storage import StorageChecks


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
        self._catalog = Catalog(settings)
        self._admin = self._catalog.admin
        self._counts: dict[str, int] = {}

    def exists(self, topic: str) -> bool:
        return bool(self._counts.get(topic))

    def run(self) -> Iterator[Finding]:
        for topic in self._topics.public:
            yield from self._look_at(topic)
        yield from attempt("topics", self._creation)
        yield from attempt("partitions", self._partitions)
        yield from attempt("storage", self._storage)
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
        settings, topics = self._settings, self._topics
        partitions, labels = self._counts.get(topics.instances), self._counts.get(topics.labels)
        if not partitions:
            return
        if labels and labels != partitions:
            yield Finding("ok", "partitions", "the labels' count differs; labels are joined by id")
        named = bool(settings.name or settings.learner)
        settings = keeping_layout(settings, self._catalog) if named else settings
        if named and (problem := mismatch(settings, self._catalog)):
            yield Finding("problem", "partitions", problem)
        elif settings.shards > partitions:
            message = (
                f"There are {settings.shards} shards for {partitions} partitions, so some idle."
            )
            yield Finding("warning", "partitions", message)

    def _storage(self) -> Iterator[Finding]:
        checks = StorageChecks(self._settings, self._catalog)
        for check in (checks.retention, checks.sizes, checks.replication, checks.disk):
            yield from attempt(check.__name__, check)

    def _group(self) -> Iterator[Finding]:
        group = f"{self._settings.pipeline}.doctor"
        if self.exists(self._topics.instances):
            self._catalog.committed(group, [(self._topics.instances, 0)])
            yield Finding("ok", "consumer groups", f"{self._settings.pipeline}.* can be looked up")

    def _transactions(self) -> Iterator[Finding]:
        # An id of its own: a learner's would fence that learner.
        try:
            Transactions(self._settings, f"{self._settings.pipeline}.doctor").close()
        except ClusterError as error:
            hint = "Workers need transactions, which some Kafka-compatible services lack."
            raise ClusterError(f"{error}. {hint}") from None
        yield Finding("ok", "transactions", "the coordinator gave out a producer id")

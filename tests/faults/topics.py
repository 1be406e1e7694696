"""The auditor's view of Kafka: plain consumers that share no code with the workers' readers."""

import threading
import time
from collections import defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from driftloop.reading.records import Record
from driftloop.streaming.state.journal import JOURNAL, SNAPSHOT, JournalEntry, Manifest


def open_consumer(bootstrap, topics, isolation="read_committed", start=OFFSET_BEGINNING):
    """A consumer of every partition of `topics`, and those partitions."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "auditor",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": isolation,
            "auto.offset.reset": "error",
            "fetch.wait.max.ms": 100,
            "fetch.min.bytes": 100_000,
            "fetch.queue.backoff.ms": 10,
            "reconnect.backoff.max.ms": 500,
            "log_level": 0,
        }
    )
    sources = {
        (topic, partition)
        for topic in topics
        for partition in consumer.list_topics(topic, 60).topics[topic].partitions
    }
    consumer.assign([TopicPartition(*source, start) for source in sources])
    return consumer, sources


def scan(bootstrap, topic, isolation="read_committed"):
    """Yield each record of a topic that nothing writes to any more."""
    consumer, unfinished = open_consumer(bootstrap, [topic], isolation)
    try:
        heard_at = time.monotonic()
        while unfinished:
            assert time.monotonic() - heard_at < 120, f"cannot read {topic} to its end"
            for message in consumer.consume(10_000, 0.1):
                heard_at = time.monotonic()
                if not message.error():
                    place = message.partition(), message.offset()
                    yield Record(*place, message.key(), message.value(), message.timestamp()[1])
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard((topic, message.partition()))
    finally:
        consumer.close()


def end_offsets(bootstrap, topics):
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
    known = admin.list_topics(timeout=60).topics
    wanted = {
        TopicPartition(topic, partition): OffsetSpec.latest()
        for topic in topics
        for partition in known[topic].partitions
    }
    answers = admin.list_offsets(wanted, request_timeout=60)
    return {(at.topic, at.partition): answer.result().offset for at, answer in answers.items()}


def by_partition(bootstrap, topic):
    partitions = defaultdict(list)
    for record in scan(bootstrap, topic):
        partitions[record.partition].append(record)
    return partitions


class JournalCopy(threading.Thread):
    """Copies journal entries and snapshot manifests as they commit, before they are trimmed."""

    def __init__(self, bootstrap, state_topics):
        super().__init__(daemon=True)
        self._consumer, sources = open_consumer(bootstrap, state_topics)
        self.records = {source: [] for source in sources}
        self.latest = dict.fromkeys(sources)
        self.offsets = {source: {} for source in sources}
        self.problems = []
        self._read_to = dict.fromkeys(sources, 0)
        self._stopping = threading.Event()

    def run(self):
        while not self._stopping.is_set():
            for message in self._consumer.consume(1000, 0.1):
                self._take(message)

    def _take(self, message):
        source, error = (message.topic(), message.partition()), message.error()
        if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
            self.problems.append(f"the journal of {source} was trimmed before it was copied")
        elif error and error.code() == KafkaError._PARTITION_EOF:
            self._read_to[source] = message.offset()
        elif message.key() == JOURNAL:
            self.latest[source] = JournalEntry.decode(message.value())
            self.records[source].append(self.latest[source])
            self.offsets[source] |= self.latest[source].offsets
        elif message.key() == SNAPSHOT:
            self.records[source].append(Manifest.decode(message.value()))
            self.offsets[source] |= self.records[source][-1].offsets

    def has_read(self, ends):
        return all(self._read_to[source] >= end for source, end in ends.items())

    def close(self):
        self._stopping.set()
        self.join()
        self._consumer.close()

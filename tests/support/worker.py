"""Driving one partition of a learner by hand, on a real broker, and reading what it stores."""

import random
import time
from functools import partial

import orjson
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from driftloop.reading.records import Record
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import TopicReader
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.task_health import TaskHealth
from driftloop.streaming.worker.deployment import Deployment
from driftloop.streaming.worker.task import LearnerTask
from tests.support.kafka import read, send, wait_until


def instances(first, stop, labelled=True):
    """Rows whose label is `a > 0.5`, the same for the same number."""
    for number in range(first, stop):
        generator = random.Random(number)
        features = {"a": generator.random(), "b": generator.random()}
        label = {"label": features["a"] > 0.5} if labelled else {}
        yield {"id": f"row-{number}", "features": features, **label}


def labels(first, stop):
    return [{"id": row["id"], "label": row["label"]} for row in instances(first, stop)]


def records(rows):
    return [Record(0, offset, None, orjson.dumps(row)) for offset, row in enumerate(rows)]


def publish(settings, role, values, **options):
    send(settings.bootstrap, getattr(Topics.of(settings), role), values, **options)


def scatter(settings, role, values, written=None):
    """Send each value to a random partition. Returns the partition and offset of each id."""
    topic, placed = getattr(Topics.of(settings), role), {}
    producer = Producer({"bootstrap.servers": settings.bootstrap, "enable.idempotence": True})
    partitions = len(producer.list_topics(topic, 60).topics[topic].partitions)
    choose = random.Random(0).randrange

    def note(name, error, message):
        placed[name] = error or (message.partition(), message.offset())

    for value in values:
        options = {"timestamp": int(written(value) * 1000)} if written else {}
        options |= {"partition": choose(partitions), "on_delivery": partial(note, value.get("id"))}
        producer.produce(topic, orjson.dumps(value), **options)
    assert producer.flush(60) == 0
    return placed


def add_partitions(settings, role, count):
    topic, catalog = getattr(Topics.of(settings), role), Catalog(settings)
    catalog.admin.create_partitions([NewPartitions(topic, count)])[topic].result()
    wait_until(lambda: len(catalog.sources(topic)) == count)


def published(settings, role, count=0):
    return read(settings.bootstrap, getattr(Topics.of(settings), role), count)


def warnings(settings):
    return [each["message"] for each in published(settings, "metrics") if each["type"] == "warning"]


def state_source(settings):
    return Topics.of(settings).state(settings.learner_name), 0


def state_records(settings):
    with TopicReader(settings, [state_source(settings)[0]]) as reader:
        return [(message.key(), message.value()) for message in reader.until_end()]


def expire(settings, source):
    """Delete all of a partition's records, as retention would."""
    catalog = Catalog(settings)
    catalog.trim(source, catalog.end(source)).result()


def configure(settings, topic, config):
    catalog, setting = Catalog(settings), {"incremental_operation": AlterConfigOpType.SET}
    entries = [ConfigEntry(key, value, **setting) for key, value in config.items()]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    catalog.admin.incremental_alter_configs([resource])[resource].result()
    wait_until(lambda: catalog.config(topic).items() >= config.items(), "the new settings")


def delete_topic(settings, topic):
    admin = clients.admin(settings)
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in admin.list_topics(timeout=30).topics, f"{topic} to go")


class Worker:
    """Some shards' task without a group or Faust. Leaving the block is a crash unless `clean`."""

    def __init__(self, settings, *shards, clean=False):
        deployment = settings if isinstance(settings, Deployment) else Deployment(settings)
        self.task = LearnerTask(deployment, list(shards) or [0], TaskHealth())
        self.loops = [shard.loop for shard in self.task.shards]
        self.loop, self.clean = self.loops[0], clean

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.task.close(self.clean and kind is None)

    def step(self):
        self.task.fetch()
        self.task.run_batch()

    def run_to(self, rows=0, version=0):
        self.step()
        step_until([self], lambda: self.loop.rows >= rows and self.loop.model_version >= version)


def step_until(workers, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out stepping the workers"
        for worker in workers:
            worker.step()


def serve(settings, rows=0, version=0, clean=True):
    """Run until the counts are reached, and return the loop."""
    with Worker(settings, clean=clean) as worker:
        worker.run_to(rows, version)
    return worker.loop


def river_pipeline():
    from river import linear_model, preprocessing

    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def large_model():
    model = river_pipeline()
    model.ballast = random.Random(0).randbytes(15_000_000)
    return model

"""Which partition a prediction goes to."""

import pytest
from confluent_kafka.admin import NewTopic

from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from tests.support.worker import instances, publish, scatter, serve

pytestmark = pytest.mark.kafka

# From Kafka's own test of `Utils.murmur2`.
JAVAS_HASHES = {
    b"21": -973932308,
    b"foobar": -790332482,
    b"a-little-bit-long-string": -985981536,
    b"a-little-bit-longer-string": -1486304829,
    b"abc": 479470107,
}


def with_partitions(broker, pipeline, instances, predictions):
    where = {"bootstrap": broker.bootstrap, "pipeline": pipeline, "partitions": instances}
    settings = Settings(**where, learner="vfdt", models="shared")
    topic, admin = Topics.of(settings).predictions, clients.admin(settings)
    admin.create_topics([NewTopic(topic, predictions)])[topic].result()
    ensure_topics(settings)
    return settings


def predictions(settings):
    with TopicReader(settings, [Topics.of(settings).predictions]) as reader:
        return list(reader.until_end())


@pytest.mark.parametrize("batch_output", [False, True])
def test_a_prediction_goes_to_its_rows_partition(broker, pipeline, batch_output):
    settings = with_partitions(broker, pipeline, 6, 6).replace(batch_output=batch_output)
    placed = scatter(settings, "instances", instances(0, 60))
    serve(settings, rows=60)
    found = {objects(each.value())[0]["id"]: each.partition() for each in predictions(settings)}
    assert found == {name: partition for name, (partition, _) in placed.items()}


def test_with_other_counts_its_key_places_it_as_java_would(broker, pipeline):
    settings = with_partitions(broker, pipeline, 2, 7)
    for key, row in zip(JAVAS_HASHES, instances(0, 5), strict=True):
        publish(settings, "instances", [row], key=key)
    serve(settings, rows=5)
    found = {each.key(): each.partition() for each in predictions(settings)}
    assert found == {key: (hashed & 0x7FFFFFFF) % 7 for key, hashed in JAVAS_HASHES.items()}

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from driftloop.errors import ClusterError, SettingsError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import Topics, ensure_topics, learners_of
from tests.support.kafka import local_broker, wait_until


def retention(admin, topic):
    (found,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    return found.result()["retention.ms"].value


@pytest.mark.kafka
def test_existing_topics_are_left_alone_and_new_ones_follow_them(broker, pipeline, caplog):
    names = {"instances": f"{pipeline}-payments", "labels": f"{pipeline}-chargebacks"}
    settings = Settings(bootstrap=broker.bootstrap, pipeline=pipeline, partitions=5, topics=names)
    settings = settings.replace(models="per-partition")
    admin, topics = clients.admin(settings), Topics.of(settings)
    mine = [
        NewTopic(topics.instances, 3, config={"retention.ms": "1234567"}),
        NewTopic(topics.labels, 2),
    ]
    for created in admin.create_topics(mine).values():
        created.result()

    counts = ensure_topics(settings, "vacs")
    assert counts == ensure_topics(settings, "vacs")
    assert (counts[topics.instances], counts[topics.labels], counts[topics.metrics]) == (3, 2, 1)
    assert counts[topics.state("vacs")] == counts[topics.routed("vacs")] == 3
    assert retention(admin, topics.instances) == "1234567"
    assert retention(admin, topics.state("vacs")) == "-1"
    assert "partitions = 5 has no effect" in caplog.text

    ensure_topics(Settings(bootstrap=broker.bootstrap, pipeline=f"{pipeline}.test"), "onpeal")
    assert learners_of(settings) == ["vacs"]


@pytest.mark.kafka
def test_more_replicas_than_brokers_is_explained(broker, pipeline):
    with pytest.raises(ClusterError, match=r"Cannot create .*replication factor"):
        ensure_topics(Settings(bootstrap=broker.bootstrap, pipeline=pipeline, replication=9))


@pytest.mark.kafka
def test_three_brokers_at_kafkas_defaults_keep_three_replicas_with_two_in_sync(pipeline):
    defaults = {"default.replication.factor": 1, "min.insync.replicas": 1}
    with local_broker(nodes=3, properties=defaults) as cluster:
        settings = Settings(bootstrap=cluster.bootstrap, pipeline=pipeline)
        catalog = Catalog(settings)
        for topic in ensure_topics(settings, "vacs"):
            config = wait_until(lambda topic=topic: catalog.config(topic), topic)
            found = wait_until(
                lambda topic=topic: catalog.admin.list_topics(topic, 30).topics[topic].partitions
            )
            assert (len(found[0].replicas), config["min.insync.replicas"]) == (3, "2")


def test_one_topic_cannot_have_two_roles():
    with pytest.raises(SettingsError, match="both the instances and the labels topic"):
        Topics.of(Settings(topics={"instances": "events", "labels": "events"}))

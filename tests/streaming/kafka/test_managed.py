"""Clusters that other people run: quotas, limits, refused settings and bearer tokens."""

import base64
import subprocess
import time

import orjson
import pytest
from click.testing import CliRunner
from confluent_kafka.admin import NewTopic

from driftloop.cli import main
from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients, topics
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import STATE_CONFIG, Topics, ensure_topics
from driftloop.streaming.runtime.feed import Outdated
from driftloop.streaming.worker.deployment import Deployment
from driftloop.tools.broker.jars import find_jars, find_java
from tests.support.kafka import flags, local_broker, running
from tests.support.worker import Worker, instances, publish, published, serve, step_until

pytestmark = pytest.mark.kafka

_LOGIN = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker";'
)
tokens_given = []


def token():
    """Unsigned, which Kafka's own validator for development accepts. In milliseconds, as MSK's."""
    now = int(time.time())
    parts = [{"alg": "none"}, {"sub": "tester", "iat": now - 1, "exp": now + 4}]
    tokens_given.append(now)
    encoded = (base64.urlsafe_b64encode(orjson.dumps(each)).decode().rstrip("=") for each in parts)
    return ".".join([*encoded, ""]), (now + 4) * 1000


@pytest.fixture(scope="module")
def cluster():
    properties = {
        "listener.name.bearer.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.bearer.oauthbearer.sasl.jaas.config": _LOGIN,
        "listener.name.bearer.oauthbearer.connections.max.reauth.ms": 3_600_000,
    }
    with local_broker(listeners={"BEARER": "SASL_PLAINTEXT"}, properties=properties) as broker:
        yield broker


@pytest.fixture
def settings(cluster, pipeline):
    settings = Settings(bootstrap=cluster.bootstrap, pipeline=pipeline, learner="vfdt")
    ensure_topics(settings)
    return settings


def test_a_token_callback_signs_in_and_is_asked_again_before_the_token_ends(cluster, settings):
    login = {"sasl_mechanism": "OAUTHBEARER", "tls": False}
    kafka = login | {"token_callback": "tests.streaming.kafka.test_managed:token"}
    with Worker(settings.replace(bootstrap=cluster.address("BEARER"), kafka=kafka)) as worker:
        started, rows = time.time(), 0
        while time.time() < started + 6:
            publish(settings, "instances", instances(rows, rows := rows + 5))
            worker.run_to(rows=rows)
    assert len(published(settings, "predictions", rows)) == rows


def test_a_worker_keeps_committing_under_a_producer_quota(cluster, settings):
    command = [find_java(), "-cp", f"{find_jars()}/*", "kafka.admin.ConfigCommand", "--alter"]
    command += ["--bootstrap-server", cluster.bootstrap, "--client", settings.pipeline]
    subprocess.run([*command, "--add-config", "producer_byte_rate=30000"], check=True)
    publish(settings, "instances", instances(0, 3000))
    limited = settings.replace(kafka={"properties": {"client.id": settings.pipeline}})
    deployment = Deployment(limited)
    # The first throttle ends the task, or at worst fails one commit.
    with pytest.raises((Outdated, ClusterError)), Worker(deployment) as worker:
        step_until([worker], lambda: False)
    publish(settings, "instances", instances(3000, 3500))
    with Worker(deployment) as worker:
        worker.run_to(rows=3500)
    assert deployment.limits.was_throttled
    assert len(published(settings, "predictions", 3500)) == 3500


def test_a_vendors_long_session_timeout_is_accepted(settings, tmp_path):
    (tmp_path / "driftloop.toml").write_text("[kafka.properties]\nsession.timeout.ms = 45000\n")
    publish(settings, "instances", instances(0, 5))
    with running("worker", "--learner", "vfdt", *flags(settings), cwd=tmp_path):
        assert len(published(settings, "predictions", 5)) == 5


def test_a_topic_is_made_without_an_optional_setting_that_the_cluster_refuses(
    settings, monkeypatch
):
    monkeypatch.setitem(topics.STATE_CONFIG, "segment.bytes", "1")
    publish(settings, "instances", instances(0, 5))
    serve(settings, rows=5)
    assert Catalog(settings).config(Topics.of(settings).state("vfdt"))["retention.ms"] == "-1"
    monkeypatch.setitem(topics.STATE_CONFIG, "retention.ms", "never")
    with pytest.raises(ClusterError, match=r"other\.state.*retention\.ms"):
        ensure_topics(settings, "other")


def test_snapshots_are_cut_to_fit_a_small_limit_of_which_doctor_warns(settings):
    state, admin = Topics.of(settings).state("vfdt"), clients.admin(settings)
    config = STATE_CONFIG | {"max.message.bytes": "20000"}
    admin.create_topics([NewTopic(state, 1, config=config)])[state].result()
    publish(settings, "instances", instances(0, 5000))
    before = serve(settings, rows=5000)
    assert len(before.snapshot()) > 60_000
    assert serve(settings).rows == 5000
    report = CliRunner().invoke(main, ["doctor", *flags(settings)]).output
    assert f"warning  {state}: max.message.bytes is 20,000" in report
    assert f"ok       {state}: 1 replica(s)" in report

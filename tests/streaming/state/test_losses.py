"""Ordinary accidents: topics that are deleted or set up wrongly, and settings that drop things."""

import subprocess
import time

import pytest
from confluent_kafka.admin import NewTopic

from driftloop.errors import ClusterError, SettingsError, StateError
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.feed import Outdated
from driftloop.streaming.worker.deployment import Deployment
from driftloop.streaming.worker.task import BUSY_CHECK_SECONDS
from tests.support.kafka import flags, running, wait_until
from tests.support.worker import (
    Worker,
    configure,
    delete_topic,
    instances,
    labels,
    publish,
    published,
    serve,
    step_until,
    warnings,
)

pytestmark = pytest.mark.kafka


@pytest.fixture
def settings(kafka_settings, tmp_path):
    return kafka_settings.replace(
        learner="vfdt", models="shared", commit_interval=0, state_dir=tmp_path
    )


def make_again(settings, topic):
    admin, config = clients.admin(settings), {"retention.ms": "-1"}
    delete_topic(settings, topic)
    admin.create_topics([NewTopic(topic, 1, config=config)])[topic].result()
    wait_until(lambda: Catalog(settings).sources(topic), topic)


def end_task(worker):
    """Step until the task has to end, as the worker's supervisor would."""
    with pytest.raises((Outdated, ClusterError)) as ending:
        step_until([worker], lambda: False)
    worker.clean = ending.type is Outdated


def assert_each_predicted_once(settings, rows):
    found = [each["id"] for each in published(settings, "predictions")]
    assert found == [row["id"] for row in instances(0, rows)]


@pytest.mark.parametrize("stopped", [True, False], ids=["stopped", "running"])
def test_an_input_topic_that_is_made_again_is_read_from_its_start(settings, stopped):
    publish(settings, "instances", instances(0, 100))
    deployment = Deployment(settings)
    with Worker(deployment, clean=True) as worker:
        worker.run_to(rows=100)
        if not stopped:
            make_again(settings, Topics.of(settings).instances)
            publish(settings, "instances", instances(100, 250))
            time.sleep(BUSY_CHECK_SECONDS)
            end_task(worker)
    if stopped:
        make_again(settings, Topics.of(settings).instances)
        publish(settings, "instances", instances(100, 250))
    with pytest.raises(StateError, match=r"instances was deleted and made again.*--accept-loss"):
        Worker(settings if stopped else deployment)
    assert serve(settings.replace(accept_loss=True), rows=250).model_version == 250
    assert serve(settings).rows == 250
    assert_each_predicted_once(settings, 250)


def test_so_are_the_other_topics_that_the_state_goes_with(settings):
    settings = settings.replace(hold="1d", window=10, labels={"id": "id"})
    publish(settings, "instances", instances(0, 1200, labelled=False))
    publish(settings, "labels", labels(1190, 1200))
    serve(settings, rows=1200, version=10)
    topics = Topics.of(settings)
    remade = topics.labels, topics.answers, topics.examples("vfdt"), topics.held("vfdt")
    for topic in remade:
        make_again(settings, topic)
    publish(settings, "instances", instances(1200, 2400, labelled=False))
    with pytest.raises(StateError) as refusal:
        Worker(settings)
    assert all(f"{topic} was deleted and made again" in str(refusal.value) for topic in remade)
    serve(settings.replace(accept_loss=True), rows=2400)
    publish(settings, "labels", labels(1200, 1220))
    # On another disk, so that the new changelog alone has these rows.
    serve(settings.replace(state_dir=settings.state_dir / "other"), version=30)


def test_a_learner_whose_state_topic_is_deleted_does_not_go_on_empty(settings):
    publish(settings, "instances", instances(0, 100))
    deployment = Deployment(settings.replace(accept_loss=True))
    with Worker(deployment) as worker:
        worker.run_to(rows=100)
        delete_topic(settings, Topics.of(settings).state("vfdt"))
        publish(settings, "instances", instances(100, 110))
        end_task(worker)
    with pytest.raises(StateError, match="deleted while this worker ran"):
        Worker(deployment)
    with pytest.raises(StateError, match=r"its model in .* is gone.*--accept-loss"):
        Worker(settings)
    assert serve(settings.replace(accept_loss=True), rows=10).rows >= 10


@pytest.mark.parametrize(
    ("before", "after", "loss"),
    [
        ({"hold": "2d"}, {}, "hold was 172,800 s and is not set"),
        ({"hold": "2d"}, {"hold": "1d"}, "is now 86,400 s"),
        ({}, {"window": 10}, "window was 20,000"),
        ({"challengers": {"other": {"learner": "hat"}}}, {}, "challenger other"),
        (
            {"challengers": {"other": {"learner": "hat"}}},
            {"challengers": {"other": {"learner": "vfdt"}}},
            "challenger other",
        ),
    ],
    ids=["no hold", "shorter hold", "smaller window", "no challenger", "another challenger"],
)
def test_settings_that_drop_rows_or_a_model_need_the_loss_accepted(settings, before, after, loss):
    publish(settings, "instances", instances(0, 50))
    serve(settings.replace(**before), rows=50)
    with pytest.raises(StateError, match=f"{loss}.*--accept-loss"):
        Worker(settings.replace(**after))
    serve(settings.replace(**after, accept_loss=True))
    assert serve(settings.replace(**after)).rows == 50
    assert sum(loss in each for each in warnings(settings)) == 1


def test_a_spare_that_could_not_take_over_exits_at_its_start(settings, tmp_path):
    command = ["worker", "--learner=vfdt", "--models=shared", *flags(settings)]
    publish(settings, "instances", instances(0, 5))
    with running(*command, "--hold=1d", cwd=tmp_path):
        published(settings, "predictions", 5)
        with running(*command, cwd=tmp_path, stderr=subprocess.PIPE) as spare:
            assert spare.wait(120) == 1
            assert b"drops held rows" in spare.stderr.read()
        with pytest.raises(StateError, match="--seed 0"):
            Deployment(settings.replace(hold="1d", seed=1))


@pytest.mark.parametrize(
    ("role", "wrong", "right"),
    [
        ("vfdt.state", {"retention.ms": "604800000"}, {"retention.ms": "-1"}),
        ("instances", {"cleanup.policy": "compact"}, {"cleanup.policy": "delete"}),
        ("labels", {"cleanup.policy": "compact"}, {"min.compaction.lag.ms": "604800000"}),
    ],
)
def test_a_topic_that_would_lose_records_is_refused_by_its_setting(settings, role, wrong, right):
    Deployment(settings)
    configure(settings, f"{settings.pipeline}.{role}", wrong)
    ((key, value),) = right.items()
    with pytest.raises(SettingsError, match=f"{role}: .*{key}={value}"):
        Deployment(settings)
    configure(settings, f"{settings.pipeline}.{role}", right)
    Deployment(settings)


def test_a_compacted_output_topic_is_named_and_not_retried(settings):
    configure(settings, Topics.of(settings).predictions, {"cleanup.policy": "compact"})
    publish(settings, "instances", [{"features": {"a": 1}}])
    with pytest.raises(SettingsError, match=r"predictions refuses .*cleanup\.policy=delete"):
        serve(settings, rows=1)


def test_a_refused_trim_shows_in_the_status_until_one_succeeds(settings):
    state, sent = Topics.of(settings).state("vfdt"), iter(range(10_000))

    def reports(failing):
        publish(settings, "instances", instances(row := next(sent), row + 1))
        worker.run_to(rows=row + 1)
        statuses = [each for each in published(settings, "metrics") if each["type"] == "status"]
        return statuses[-1]["trim_failing"] == failing

    with Worker(settings.replace(snapshot_interval=1e-9)) as worker:
        for policy, failing in (("compact", True), ("delete", False)):
            configure(settings, state, {"cleanup.policy": policy})
            wait_until(lambda failing=failing: reports(failing), "the status")

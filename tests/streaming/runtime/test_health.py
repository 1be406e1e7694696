"""A worker's own /metrics."""

import urllib.request

import pytest

from driftloop.tools.broker.local import free_ports
from tests.support.kafka import flags, running, wait_until
from tests.support.worker import instances, publish, published

pytestmark = pytest.mark.kafka


def test_an_estimate_is_given_only_while_labels_come(kafka_settings):
    settings, (port,) = kafka_settings, free_ports(1)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_estimate():
        with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
            return b"driftloop_estimated_accuracy_ratio{" in response.read()

    publish(settings, "instances", instances(0, 200))
    with running("worker", "--learner=vfdt", "--health-port", port, *flags(settings)):
        published(settings, "predictions", 200)
        wait_until(has_estimate, "an estimate")
        publish(settings, "instances", instances(200, 250, labelled=False))
        wait_until(lambda: not has_estimate(), "the estimate to go", timeout=60)
        publish(settings, "instances", instances(250, 260))
        wait_until(has_estimate, "a new estimate")

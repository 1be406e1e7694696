"""A worker's own /metrics."""

import re
import urllib.request

import pytest

from driftloop.tools.broker.local import free_ports
from tests.support.kafka import flags, running, wait_until
from tests.support.worker import instances, publish, published

pytestmark = pytest.mark.kafka


def test_an_estimate_is_given_only_while_labels_come(kafka_settings):
    settings, (port,) = kafka_settings, free_ports(1)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def metrics():
        with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
            return response.read().decode()

    def has_estimate():
        return "driftloop_estimated_accuracy_ratio{" in metrics()

    publish(settings, "instances", instances(0, 2000))
    with running("worker", "--learner=vfdt", "--health-port", port, *flags(settings)):
        published(settings, "predictions", 2000)
        wait_until(lambda: re.search(r"rows_total.* 2000", metrics()), "the status")
        assert has_estimate()
        publish(settings, "instances", instances(2000, 2030, labelled=False))
        wait_until(lambda: not has_estimate(), "the estimate to go", timeout=60)
        publish(settings, "instances", instances(2030, 2040))
        wait_until(has_estimate, "a new estimate")

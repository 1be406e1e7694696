"""The first five minutes, under Docker Compose."""

import json
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from driftloop.tools.broker.local import free_ports
from tests.support.kafka import read, send, wait_until

ROOT = Path(__file__).parents[2]
LEARNERS = {"vacs", "onpeal", "committee"}
PROJECT = f"driftloop-test-{os.getpid()}"


def has_engine():
    checks = (["docker", "info"], ["docker", "compose", "version"])
    return shutil.which("docker") and all(
        subprocess.run(check, capture_output=True).returncode == 0 for check in checks
    )


pytestmark = [
    pytest.mark.docker,
    pytest.mark.timeout(1500),
    pytest.mark.skipif(not has_engine(), reason="no Docker engine with Compose answers here"),
]


def compose(*arguments):
    command = ["docker", "compose", "--project-name", PROJECT, *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="session")
def docker_compose_file():
    return str(ROOT / "docker-compose.yml")


@pytest.fixture(scope="session")
def docker_compose_project_name():
    return PROJECT


@pytest.fixture(scope="session")
def docker_setup():
    """Chooses the ports first, since Kafka advertises its own, and cleans up if `up` fails."""
    with pytest.MonkeyPatch.context() as patch:
        for name, port in zip(("KAFKA_PORT", "DASHBOARD_PORT"), free_ports(2), strict=True):
            patch.setenv(name, str(port))
        yield ["up --detach"]
        compose("down", "--volumes", "--timeout", "1")


@pytest.fixture
def bootstrap(docker_services):
    compose("up", "--detach", "--wait")
    return f"127.0.0.1:{docker_services.port_for('kafka', 9092)}"


def predictions_of(bootstrap, row_id):
    send(bootstrap, "driftloop.instances", [{"id": row_id, "features": {"amount": 990}}])

    def from_every_learner():
        found = [p for p in read(bootstrap, "driftloop.predictions", 1) if p["id"] == row_id]
        return len(found) >= len(LEARNERS) and found

    found = wait_until(from_every_learner, f"the predictions of {row_id}")
    assert sorted(each["learner"] for each in found) == sorted(LEARNERS)
    return {(each["prediction"], each["model_version"]) for each in found}


def test_the_replays_run_and_vacs_switches_mode(bootstrap):
    def switched():
        return any(each["type"] == "switch" for each in read(bootstrap, "synthetic.metrics", 1))

    wait_until(switched, "VACS to switch", timeout=600)
    statuses = [each for each in read(bootstrap, "real.metrics", 1) if each["type"] == "status"]
    assert {each["learner"] for each in statuses if each["model_version"]} == LEARNERS


def test_the_inbox_is_left_payments(bootstrap):
    request = read(bootstrap, "payments.label-requests", 1)[0]
    assert {"amount", "merchant", "note"} <= request["features"].keys()
    assert "--pipelines payments," in compose("ps", "--no-trunc", "dashboard")


def test_the_image_works_on_another_cpu(bootstrap):
    evaluate = ("driftloop", "evaluate", "sea", "--rows", "500", "--learner", "vfdt", "--json")
    run = ("run", "--rm", "--no-deps", "-T")
    here = json.loads(compose(*run, "onpeal", *evaluate))
    there = json.loads(compose(*run, "--env", "NUMBA_CPU_NAME=generic", "onpeal", *evaluate))
    assert here["accuracy"] == there["accuracy"] > 0.5


def test_the_printed_address_opens_the_dashboard(bootstrap):
    address = re.findall(r"is at (http\S+)", compose("logs", "dashboard"))[-1]
    with urllib.request.urlopen(address, timeout=30) as page:
        assert b"driftloop" in page.read()


def test_nothing_runs_as_root_compiles_or_listens_beyond_loopback(bootstrap):
    assert compose("exec", "-T", "vacs", "id", "-u").strip() != "0"
    assert "compiling" not in compose("logs")
    services = map(json.loads, compose("ps", "--format", "json").splitlines())
    ports = [port for each in services for port in each["Publishers"] or ()]
    assert {port["URL"] for port in ports if port["PublishedPort"]} == {"127.0.0.1"}


def test_models_serve_the_host_and_outlive_a_kill_and_a_down(bootstrap):
    rows = [
        {"features": {"amount": amount}, "label": "high" if amount > 500 else "low"}
        for amount in (37 * step % 1000 for step in range(400))
    ]
    send(bootstrap, "driftloop.instances", rows)
    assert predictions_of(bootstrap, "first") == {("high", 400)}
    compose("kill", "vacs")
    compose("start", "vacs")
    assert predictions_of(bootstrap, "after a kill") == {("high", 400)}
    compose("down")
    compose("up", "--detach", "--wait")
    assert predictions_of(bootstrap, "after a down") == {("high", 400)}

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.kafka", "tests.support.registry"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


# `scripts/test --quick` leaves out a test that has one of these markers, uses one of these
# fixtures, or whose id starts with one of these paths. `--quick --durations 20` shows what to add.
SLOW_MARKERS = {"kafka", "browser", "docker"}
SLOW_FIXTURES = {"broker", "registry", "data_dir"}
SLOW_PATHS = (
    "tests/evaluation/inputs/test_awkward.py",
    "tests/evaluation/test_backlog.py",
    "tests/evaluation/test_reproduce.py",
    "tests/evaluation/test_worker_agreement.py",
    "tests/kernels/jit/",
    "tests/kernels/trees/test_accuracy.py",
    "tests/kernels/trees/test_references.py",
    "tests/labelling/test_estimates.py",
    "tests/learners/test_conformance.py",
    "tests/loop/test_fuzz.py",
    "tests/loop/test_invariance.py",
    "tests/test_manual.py::test_the_examples_of_evaluate_run",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out brokers and slow tests.")


def is_slow(item):
    markers = {marker.name for marker in item.iter_markers()}
    fixtures = set(getattr(item, "fixturenames", ()))
    return markers & SLOW_MARKERS or fixtures & SLOW_FIXTURES or item.nodeid.startswith(SLOW_PATHS)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]
    # Tests that mostly wait go first, so that they overlap with those that compute.
    items.sort(key=lambda item: item.get_closest_marker("kafka") is None)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("DRIFTLOOP_DATA")
    if not folder:
        pytest.skip("DRIFTLOOP_DATA is not set, so the real datasets are not available")
    return Path(folder).resolve()

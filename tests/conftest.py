import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.kafka"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Tests that mostly wait go first, so that they overlap with those that compute."""
    items.sort(key=lambda item: item.get_closest_marker("kafka") is None)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("DRIFTLOOP_DATA")
    if not folder:
        pytest.skip("DRIFTLOOP_DATA is not set, so the real datasets are not available")
    return Path(folder).resolve()

import json

import numpy as np
import pytest

from driftloop.learners.spec import KINDS
from driftloop.loop import Loop
from driftloop.storage import container
from tests.support.formats import FOLDER, opinions


@pytest.mark.parametrize("version", range(1, container.FORMAT + 1))
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_ever_written_still_loads_and_predicts_the_same(version, kind):
    folder = FOLDER / str(version)
    expected = json.loads((folder / "expected.json").read_text())[kind]
    loop = Loop.restore((folder / f"{kind}.snapshot").read_bytes())
    assert [loop.rows, loop.model_version, loop.status()["open_requests"]] == expected["counts"]
    for model in (loop.model_file(), (folder / f"{kind}.model").read_bytes()):
        np.testing.assert_allclose(opinions(model), expected["probabilities"], atol=1e-6)

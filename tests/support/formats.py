"""Small samples of each stored format, which every later version must still read."""

import json
from pathlib import Path

from driftloop.learners.spec import KINDS
from driftloop.loop import Loop
from driftloop.storage import container, model_file
from tests.support.loops import BRISK, config_for, eventful_input, play

FOLDER = Path(__file__).parents[1] / "storage" / "formats"
PROBES = [{"a": n / 7, "b": n, "c": "xy"[n % 2]} for n in range(8)]


def opinions(model):
    estimator = model_file.load(model)
    return [list(estimator.predict_proba_one(features).values()) for features in PROBES]


def write_samples(parent=FOLDER):
    """A snapshot and a model file of each learner in today's format, and what they should give."""
    folder = parent / str(container.FORMAT)
    folder.mkdir(parents=True)
    expected = {}
    for kind in KINDS:
        loop = Loop(config_for(kind, 0.3, {"window": 30}, options=BRISK[kind]))
        play(loop, eventful_input(0, 400))
        (folder / f"{kind}.snapshot").write_bytes(loop.snapshot())
        (folder / f"{kind}.model").write_bytes(loop.model_file())
        counts = [loop.rows, loop.model_version, loop.status()["open_requests"]]
        expected[kind] = {"counts": counts, "probabilities": opinions(loop.model_file())}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    return folder

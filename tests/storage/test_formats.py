"""What each release stored still opens whole, and goes on learning."""

import gzip
import json
import pickle

import numpy as np
import pytest

import driftloop
from driftloop.errors import StateError
from driftloop.learners.spec import KINDS
from driftloop.loop import Loop
from driftloop.storage import container, migrations, model_file
from tests.support import pickles
from tests.support.formats import FOLDER, OWN_MODELS, VERSIONS, opinions, own_opinions
from tests.support.killed_worker import SIGNING_KEY
from tests.support.loops import BRISK, Driver, config_for, share_right, stream

each_format = pytest.mark.parametrize("version", VERSIONS)


def expected(version, name):
    return json.loads((FOLDER / str(version) / "expected.json").read_text())[name]


def sample(version, name):
    return (FOLDER / str(version) / name).read_bytes()


@each_format
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_ever_written_still_loads_and_predicts_the_same(version, kind):
    loop, wanted = Loop.restore(sample(version, f"{kind}.snapshot")), expected(version, kind)
    assert [loop.rows, loop.model_version, loop.status()["open_requests"]] == wanted["counts"]
    for model in (loop.model_file(), sample(version, f"{kind}.model")):
        np.testing.assert_allclose(opinions(model), wanted["probabilities"], atol=1e-6)


@each_format
@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_learner_goes_on_to_learn_a_new_rule(version, kind):
    config = config_for(kind, 0.3, {"window": 30}, options=BRISK[kind])
    driver = Driver(loop=Loop.restore(sample(version, f"{kind}.snapshot"), config))
    rows = list(stream(3000, start=1000, rule=lambda x: int(x["a"] > 0.3)))
    predictions = driver.send(rows)
    assert share_right(predictions[-300:], [row["label"] for row in rows[-300:]]) > 0.9


@each_format
@pytest.mark.parametrize("name", OWN_MODELS)
def test_a_users_own_model_still_loads_and_predicts_the_same(version, name):
    found = own_opinions(FOLDER / str(version) / f"{name}.model")
    np.testing.assert_allclose(found, expected(version, name)["probabilities"], atol=1e-6)


@each_format
def test_pickles_of_the_public_classes_still_load_predict_and_learn(version):
    stored = pickle.loads(gzip.decompress(sample(version, "classes.pickle.gz")))
    data, open_requests = stored.pop("ActiveLearner")
    active = pickle.loads(data)
    assert active.status()["open_requests"] == open_requests
    for features, label in pickles.examples(range(300, 600)):
        assert active.answer(active.observe(features).row, label)
    for name, (data, wanted) in stored.items():
        classifier = pickle.loads(data)
        np.testing.assert_allclose(pickles.opinions(classifier), wanted, atol=1e-6, err_msg=name)
        for features, label in pickles.examples(range(300, 1500)):
            classifier.learn_one(features, label)
        hits = [classifier.predict_one(x) == y for x, y in pickles.examples(range(2000, 2100))]
        assert sum(hits) > 85, name


def test_load_model_takes_the_signing_key_from_the_environment(monkeypatch):
    path = FOLDER / "1" / "own.model"
    with pytest.raises(StateError, match="Set DRIFTLOOP_SIGNING_KEY"):
        driftloop.load_model(path)
    monkeypatch.setenv("DRIFTLOOP_SIGNING_KEY", SIGNING_KEY)
    assert driftloop.load_model(path).predict_one({"a": 0.99, "b": 0.5}) is True


def test_an_older_format_passes_through_every_later_migration_in_order(monkeypatch):
    def rename_a_class(document, arrays):
        assert "defaults" in document["learner"]
        document["classes"][0] = "renamed"

    monkeypatch.setitem(migrations.STEPS, migrations.FORMAT, (rename_a_class,))
    monkeypatch.setattr(migrations, "FORMAT", migrations.FORMAT + 1)
    assert model_file.load(sample(1, "vfdt.model")).classes.values[0] == "renamed"


def test_state_too_large_to_load_is_never_written(monkeypatch):
    driver = Driver("vfdt")
    driver.send(stream(2000))
    monkeypatch.setattr(container, "MAX_STATE_BYTES", 20_000)
    with pytest.raises(StateError, match=r"not written.*--window"):
        driver.loop.snapshot()


@pytest.mark.parametrize("memory", [512, "512", 512.0])
def test_giving_an_option_its_default_is_no_change(memory):
    saved = Loop(config_for("committee")).snapshot()
    Loop.restore(saved, config_for("committee", options={"memory": memory}))
    with pytest.raises(StateError, match="memory=256"):
        Loop.restore(saved, config_for("committee", options={"memory": 256}))


def test_a_changed_default_leaves_stored_state_as_it_was(monkeypatch):
    driver = Driver("onpeal", options={"member": "vfdt"})
    driver.send(stream(300))
    saved = driver.loop.snapshot()
    monkeypatch.setitem(driftloop.OnPEAL.__init__.__kwdefaults__, "chunk_size", 50)
    monkeypatch.setitem(driftloop.HoeffdingTree.__init__.__kwdefaults__, "grace_period", 5)
    restored = Loop.restore(saved, driver.loop.config)
    assert restored.snapshot() == saved
    estimator = model_file.load(restored.model_file())
    assert (estimator.chunk_size, estimator.member.grace_period) == (500, 200)

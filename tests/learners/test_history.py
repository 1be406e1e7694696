"""History in Python programs."""

import pickle
import tomllib

import pytest
from river import compose, linear_model

from driftloop import ActiveLearner, EntityHistory
from driftloop.settings import Settings
from tests.support.history import payments, small_table, truth
from tests.support.manual import examples


def rows(first, stop, cards=60):
    return [{k: row[k] for k in ("at", "card", "amount")} for row in payments(first, stop, cards)]


def test_a_pipeline_learns_from_history_and_predicting_changes_nothing():
    history = EntityHistory(time="at")
    model = history | compose.Discard("at", "card", "amount") | linear_model.LogisticRegression()
    for number, row in enumerate(rows(0, 900)):
        model.learn_one(row, truth(number) == "fraud")
    before = pickle.dumps(history)
    right = [
        model.predict_one(row) == (truth(n) == "fraud")
        for n, row in enumerate(rows(900, 1000), 900)
    ]
    assert sum(right) >= 85 and pickle.dumps(history) == before


def test_a_late_label_can_be_taken_back_and_a_pickle_keeps_every_entity():
    with small_table():
        history = EntityHistory(["card"], "at")
        seen = [history.observe(row) for row in rows(0, 400, 200)]
        history.label(seen[0], "a")
        history.label(seen[1], "b")
        asked = rows(2, 3, 200)[0] | {"at": 1e9 + 60 * 400}
        before = history.transform_one(asked)
        history.label(seen[2], "b")
        assert history.transform_one(asked)["card:rate_7d:b"] > before["card:rate_7d:b"]
        history.label(seen[2], None, earlier="b")
        twin = pickle.loads(pickle.dumps(history))
        assert twin.transform_one(asked) == pytest.approx(before)
        assert all(twin.transform_one(x) == history.transform_one(x) for x in rows(400, 430, 200))


@pytest.mark.parametrize(
    ("arguments", "has_history"),
    [({}, True), ({"history": False}, False), ({"learner": "hat", "entities": ["card"]}, True)],
)
def test_an_active_learner_has_history_as_a_worker_would(arguments, has_history):
    def run(learner, first, stop):
        for number, row in enumerate(rows(first, stop), first):
            at = row.pop("at")
            yield learner.observe(row, at).probabilities
            if number >= 20:
                learner.answer(number - 20, truth(number - 20))

    learner = ActiveLearner(**arguments)
    list(run(learner, 0, 600))
    twin = pickle.loads(pickle.dumps(learner))
    assert list(run(twin, 600, 650)) == list(run(learner, 600, 650))
    assert (learner.status()["history"] or {}).get("entities") == (
        ["card"] if has_history else None
    )


def test_the_manuals_examples_hold(capsys):
    exec(*examples("history", "python"), {})
    assert capsys.readouterr().out == "ok\n"
    tables = (tomllib.loads(text) for text in examples("history", "toml"))
    entities, windows = (Settings(learner="hat", **each).loop_config().history for each in tables)
    assert len(entities.entities) == 3 and windows.windows[0].over == 3600

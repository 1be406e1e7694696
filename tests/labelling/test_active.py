import numpy as np
import pytest

from driftloop import ActiveLearner, DriftloopError, evaluate


def rows(count):
    return [
        ({"a": a, "b": b}, bool(a > 0.5)) for a, b in np.random.default_rng(0).random((count, 2))
    ]


@pytest.mark.parametrize("kind", ["onpeal", "committee"])
def test_answering_by_hand_gives_what_evaluate_gives(kind):
    stream, learner, correct = rows(2000), ActiveLearner(kind, budget=0.1), 0
    for features, label in stream:
        decision = learner.observe(features)
        correct += decision.prediction is label
        for request in decision.requests:
            assert request.features == stream[request.row][0]
            assert learner.answer(request.row, stream[request.row][1])
    result = evaluate(stream, kind, budget=0.1)
    assert (correct / 2000, learner.status()["requests"]) == (result.accuracy, result.labels)


def test_a_repeat_or_an_unknown_row_is_not_learned():
    learner = ActiveLearner("vfdt")
    first = learner.observe({"a": 1.0})
    assert (first.prediction, first.probabilities) == (None, {})
    assert [learner.answer(row, "x") for row in (0, 0, 7)] == [True, False, False]
    with pytest.raises(DriftloopError, match="label"):
        learner.answer(0, None)
    assert learner.observe({"a": 1.0}).probabilities == {"x": 1.0}

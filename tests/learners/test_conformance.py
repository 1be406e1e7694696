"""What every estimator must do."""

import copy
import gc
import pickle
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import base, checks, evaluate, metrics, preprocessing

from driftloop.errors import InvalidValue
from driftloop.learners.registry import build
from driftloop.learners.spec import KINDS, LearnerSpec
from tests.support.learners import changing_rows, hits, same_arrays, simple_rows

SPECS = {kind: LearnerSpec(kind) for kind in KINDS} | {
    "switching": LearnerSpec(
        "vacs", 0.1, options={"volatility_window": 500, "min_difference": 0, "interval": 100}
    )
}
ROWS = changing_rows(4000)


class AnyClassifier(base.MiniBatchClassifier):
    """Lets river name its checks without compiling a learner."""

    _multiclass = True
    learn_one = learn_many = None


RIVER_CHECKS = [check.__name__ for check in checks.yield_checks(AnyClassifier())]


@pytest.fixture(scope="module", params=SPECS)
def untrained(request):
    estimator = build(SPECS[request.param])
    # river's memory check collects garbage, which would take its time over Numba's objects.
    gc.freeze()
    yield estimator
    gc.unfreeze()


@pytest.fixture(scope="module")
def trained(untrained):
    estimator = untrained.clone()
    return estimator, hits(estimator, ROWS)


def frame(rows):
    return pd.DataFrame([x for x, _ in rows]), pd.Series([y for _, y in rows])


@pytest.mark.parametrize("index", range(len(RIVER_CHECKS)), ids=RIVER_CHECKS)
def test_passes_rivers_check(untrained, index):
    check = next(islice(checks.yield_checks(untrained), index, None))
    assert check.__name__ == RIVER_CHECKS[index]
    check(untrained.clone())


def test_learns_inside_a_river_pipeline(untrained):
    pipeline = preprocessing.StandardScaler() | untrained.clone()
    assert (
        evaluate.progressive_val_score(simple_rows(2000), pipeline, metrics.Accuracy()).get() > 0.95
    )


def test_predicts_nothing_before_its_first_label(untrained):
    X, _ = frame(ROWS[:3])
    assert untrained.predict_one({"a": 1}) is None
    assert untrained.predict_proba_one({"a": 1}) == {}
    assert untrained.predict_many(X).tolist() == [None] * 3
    assert untrained.predict_proba_many(X).shape == (3, 0)


@settings(max_examples=5)
@given(cuts=st.lists(st.integers(0, len(ROWS)), max_size=4))
def test_batches_teach_what_single_rows_do(untrained, trained, cuts):
    estimator = untrained.clone()
    for start, stop in pairwise([0, *sorted(cuts), len(ROWS)]):
        estimator.learn_many(*frame(ROWS[start:stop]))
    assert same_arrays(estimator.model.export(), trained[0].model.export())


def test_batches_are_predicted_as_single_rows_are(trained):
    estimator, rows = trained[0], [*ROWS[-50:], ({"colour": "unseen", "other": 1}, "no")]
    X = frame(rows)[0].set_axis(range(100, 151))
    assert estimator.predict_many(X).to_dict() == {
        index: estimator.predict_one(x) for index, (x, _) in enumerate(rows, 100)
    }
    assert estimator.predict_proba_many(X).to_dict("records") == [
        estimator.predict_proba_one(x) for x, _ in rows
    ]
    assert "other" not in estimator.features.names


def restored(estimator):
    twin = estimator.clone()
    twin.features.restore(estimator.features.export())
    twin.classes.restore(estimator.classes.export())
    twin.model.declare(np.array(twin.features.cardinalities, np.int32), len(twin.classes))
    twin.model.restore(estimator.model.export())
    return twin


def unpickled(estimator):
    return pickle.loads(pickle.dumps(estimator))


def cloned(estimator):
    return estimator.clone(include_attributes=True)


@settings(max_examples=6)
@given(cut=st.integers(1, len(ROWS)), more=st.sampled_from([unpickled, cloned, copy.deepcopy]))
def test_a_restored_or_copied_estimator_goes_on_as_the_original(untrained, trained, more, cut):
    original = untrained.clone()
    original.learn_many(*frame(ROWS[:cut]))
    source = restored(original)
    twin = more(source)
    assert np.array_equal(hits(twin, ROWS[cut : cut + 200]), trained[1][cut : cut + 200])
    twin.learn_many(*frame(ROWS[cut + 200 :]))
    assert same_arrays(twin.model.export(), trained[0].model.export())
    assert same_arrays(source.model.export(), original.model.export())


@pytest.mark.parametrize(
    ("x", "y", "field"),
    [
        ({"a": "inf", "fresh": 1}, "unseen", "a"),
        ({"a": float("inf")}, "unseen", "a"),
        ({"fresh": 1}, None, "label"),
        ({"fresh": 1}, 0.5, "label"),
    ],
)
def test_a_refused_row_changes_nothing(trained, x, y, field):
    estimator = trained[0]
    before = pickle.dumps(estimator)
    for learn in (estimator.learn_one, lambda x, y: estimator.learn_many(*frame([(x, y)]))):
        with pytest.raises(InvalidValue) as error:
            learn(x, y)
        assert error.value.field == field
    assert pickle.dumps(estimator) == before

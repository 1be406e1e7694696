"""Dicts read by compiled code must give what the encoder would."""

import sys
from collections import OrderedDict
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftloop.errors import InvalidValue
from driftloop.learners.trees import HoeffdingTree
from tests.support.learners import same_arrays

ODD = [None, "", "1", "1.5", "oops", True, -1, -1.0, 10**400, 1e200, np.float32(2), Decimal(3)]
values = st.floats() | st.sampled_from([*ODD, np.int64(1), "red", "blue", [1], {"b": 1}, b"x"])
rows = st.dictionaries(st.sampled_from(["a", "colour", "a.b", 0, "0"]), values, max_size=3)


def outcome(method, *arguments):
    try:
        return method(*arguments)
    except InvalidValue as error:
        return str(error)


@settings(max_examples=150)
@given(st.lists(st.tuples(rows, st.sampled_from("xyz")), max_size=12))
def test_a_plain_dict_gives_what_any_other_mapping_does(stream):
    direct, encoded = HoeffdingTree(), HoeffdingTree()
    for x, y in [({"a": 1.0, "colour": "red", 0: 2.0}, "x"), *stream]:
        for name, label in (("predict_one", ()), ("predict_proba_one", ()), ("learn_one", (y,))):
            assert outcome(getattr(direct, name), x, *label) == outcome(
                getattr(encoded, name), OrderedDict(x), *label
            )
    assert same_arrays(direct.model.export(), encoded.model.export())


def test_usual_rows_skip_the_encoder_and_keep_no_reference(monkeypatch):
    model, x = HoeffdingTree(), {0: 1234.5, "colour": "red", "size": -1}
    model.learn_one(x, "x")
    monkeypatch.setattr(model.features, "encode", None)
    references = [sys.getrefcount(part) for part in (x, *x.values())][:2]
    for row in (x, {"colour": None}, {}):
        model.learn_one(row, "x")
        assert model.predict_one(row) == "x"
    assert [sys.getrefcount(part) for part in (x, *x.values())][:2] == references


def test_probabilities_belong_to_the_caller_alone(monkeypatch):
    model = HoeffdingTree()
    for label in ("first class", "second class", "first class"):
        model.learn_one({"a": 1.0}, label)
    monkeypatch.setattr(model.features, "encode", None)
    references = list(map(sys.getrefcount, model.classes.values))
    shares = model.predict_proba_one({})
    assert shares == pytest.approx({"first class": 2 / 3, "second class": 1 / 3})
    share = shares.pop("first class")
    del shares
    assert sys.getrefcount(share) == 2
    assert list(map(sys.getrefcount, model.classes.values)) == references


def test_classes_that_are_one_key_share_their_probability():
    model = HoeffdingTree()
    for label in (True, 1, 0, 0):
        model.learn_one({"a": 1.0}, label)
    assert model.predict_proba_one({"a": 1.0}) == pytest.approx({1: 0.5, 0: 0.5})


def test_a_dict_that_changes_after_its_prediction_is_learned_as_it_then_is():
    reused, fresh, x = HoeffdingTree(), HoeffdingTree(), {"a": 0.0}
    for step in range(20):
        reused.predict_one(x)
        x["a"] = float(step)
        reused.learn_one(x, step % 2)
        fresh.learn_one({"a": float(step)}, step % 2)
    assert same_arrays(reused.model.export(), fresh.model.export())

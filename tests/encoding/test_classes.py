import math

import numpy as np
import pandas as pd
import pytest

from driftloop import HoeffdingTree
from driftloop.encoding.classes import MAX_CLASSES, ClassEncoder
from driftloop.errors import InvalidValue
from tests.encoding.test_features import as_categories
from tests.support.loops import Driver


def test_labels_that_read_alike_are_one_class_published_as_first_seen():
    classes = ClassEncoder()
    labels = [1.0, "1", 1, True, np.int64(1), np.True_, None, "", math.nan, "a"]
    assert [classes.code(label) for label in labels * 2] == [0, 0, 0, 1, 0, 1, -1, -1, -1, 2] * 2
    assert repr(classes.values) == "[1, True, 'a']"
    assert classes.texts == ["1", "true", "a"]


def test_a_column_of_labels_is_numbered_in_order_of_appearance():
    classes = ClassEncoder()
    assert classes.codes(as_categories(["b", None, "a", "b"])).tolist() == [0, -1, 1, 0]


@pytest.mark.parametrize(
    "label", [0.5, math.inf, 2**70, [1], {}, "x" * 257], ids=lambda v: type(v).__name__
)
def test_what_cannot_be_a_label_is_refused(label):
    with pytest.raises(InvalidValue, match="A label is a string"):
        ClassEncoder().code(label)


def test_a_class_past_the_limit_is_refused():
    classes = ClassEncoder()
    classes.restore(list(range(MAX_CLASSES)))
    with pytest.raises(InvalidValue, match="limit"):
        classes.code("one more")
    assert classes.code(3) == 3


@pytest.mark.parametrize(
    "spellings",
    [
        ["True", "true", "TRUE", True, " true"],
        ["fraud", " fraud", "fraud\t", "fraud\xa0", "\ufefffraud"],
        ["caf\u00e9", "cafe\u0301"],
        ["Fraud", "fraud", "FRAUD."],
        ["card_arrival", "Card arrival.", "card-arrival"],
        [1, "1.0", 1.0, "1", "1.00 "],
    ],
    ids=str,
)
def test_spellings_that_cannot_be_meant_as_two_are_one_class(spellings):
    for order in (spellings, spellings[::-1]):
        classes = ClassEncoder()
        assert {classes.code(label) for label in order} == {0}
        assert classes.warnings() == []


@pytest.mark.parametrize("pair", [("01", 1), ("1.1", "1.10"), (True, 1)], ids=str)
def test_look_alikes_are_two_classes_with_a_warning_that_names_both(pair):
    classes = ClassEncoder()
    assert [classes.code(label) for label in (*pair, "other")] == [0, 1, 2]
    (warning,) = classes.warnings()
    assert f"{pair[0]!r} and {pair[1]!r}" in warning
    classes.accept_only(pair)
    assert classes.warnings() == []


@pytest.mark.parametrize("blank", [pd.NA, pd.NaT, "  "], ids=repr)
def test_a_blank_is_no_label(blank):
    assert ClassEncoder().code(blank) == -1


def test_a_model_saved_with_pandas_booleans_knows_json_true():
    classes = ClassEncoder()
    classes.restore(["True", "False"])
    assert [classes.code(label) for label in (True, False)] == [0, 1]


def test_a_loop_takes_pandas_booleans_and_json_booleans_as_one():
    driver = Driver()
    for label in ("True", "False", True, False, True):
        driver.send([{"features": {"a": 1.5}, "label": label}])
    assert list(driver.predict(a=1.5)["probabilities"]) == ["True", "False"]


def test_spellings_that_were_saved_as_two_classes_stay_two():
    classes = ClassEncoder()
    classes.restore(["True", "true"])
    assert [classes.code(label) for label in ("True", "true", "TRUE")] == [0, 1, 1]
    assert len(classes.warnings()) == 1


def test_probabilities_sum_to_one_with_the_classes_true_and_1():
    model = HoeffdingTree()
    for label in (True, True, 1, "other"):
        model.learn_one({}, label)
    assert model.predict_proba_one({}) == {True: 0.75, "other": 0.25}


def test_only_the_named_classes_are_accepted_and_are_published_as_named():
    classes = ClassEncoder()
    assert classes.code("fruad") == classes.code("fruad") == 0
    classes.accept_only(["fraud", True])
    assert [classes.code(label) for label in ("TRUE", " fraud", None)] == [1, 2, -1]
    assert classes.values[1:] == [True, "fraud"]
    assert classes.code("Fraud.") == 2
    with pytest.raises(InvalidValue, match=r"not one of `classes` .'fraud', True"):
        classes.code("fruad")


def test_signs_that_carry_meaning_keep_classes_apart():
    labels = ["A", "A-", "A+", "-1", "1", "1-2", "1 2", "C#", "C", "?", "."]
    classes = ClassEncoder()
    assert [classes.code(label) for label in labels] == list(range(len(labels)))


def test_two_spellings_are_two_classes_if_both_are_named_or_stored():
    named, stored = ClassEncoder(), ClassEncoder()
    named.accept_only(["mW", "MW"])
    stored.restore(["MW", "mW"])
    for classes in named, stored:
        assert [classes.code(label) for label in ("MW", "mW", "MW")] == [0, 1, 0]

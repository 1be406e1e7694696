"""Being missing as information."""

import numpy as np
import pytest

from driftloop.kernels.kinds import CARRIED, CONTINUED, HASHED, TEXT, VECTOR
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.kernels.trees.nodes import FEATURE, ROOT
from tests.support.trees import (
    MIXED,
    accuracy,
    compiled_only,
    declared,
    every_tree,
    half_plane,
    mixed_stream,
    play,
    predicted,
    saved,
)

pytestmark = compiled_only

EAGER = {"grace_period": 20, "tie_threshold": 1.0, "use_missing": True}


@every_tree
def test_with_no_gaps_it_changes_nothing(kind):
    rows, labels = mixed_stream(3000, missing=0)
    using, passing = (declared(kind(**EAGER | {"use_missing": u}), MIXED, 3) for u in (True, False))
    np.testing.assert_array_equal(play(using, rows, labels), play(passing, rows, labels))


@pytest.mark.parametrize("cardinality", [0, 1, 3])
def test_a_leaf_votes_by_each_classs_share_of_gaps(cardinality):
    model = declared(Tree(use_missing=True), [cardinality], 2)
    play(
        model, np.array([[np.nan]] * 3 + [[0.0]] * 5), np.array([1, 1, 0, 0, 0, 0, 0, 1], np.int32)
    )
    model.nodes.numbers[ROOT] = 0
    votes = np.array([5 * (1 + 3 / 8) / 6, 3 * (2 + 3 / 8) / 4])
    np.testing.assert_allclose(predicted(model, [np.nan]), votes / votes.sum(), rtol=1e-6)


@pytest.mark.parametrize("cardinality", [0, 1, 3])
def test_a_gap_is_split_on_where_naive_bayes_cannot_cope(cardinality):
    rows, labels = half_plane(8000, width=3)
    gaps = rows[:, 1] < 0.3
    rows[:, 1] = np.where(gaps, np.nan, np.floor(rows[:, 2] * cardinality))
    labels = np.where(gaps, rows[:, 0] < 0.9, rows[:, 0] > 0.9).astype(np.int32)
    model = declared(Tree(use_missing=True), [0, cardinality, 0], 2)
    assert accuracy(model, rows, labels) > 0.97
    assert model.nodes.links[ROOT, FEATURE] == 1


@every_tree
def test_snapshots_change_nothing_while_features_appear(kind):
    rows, labels = mixed_stream(2800, missing=0.2)
    whole, model = kind(**EAGER), kind(**EAGER)
    for width in range(1, len(MIXED) + 1):
        part = slice(400 * (width - 1), 400 * width)
        arrays = declared(model, MIXED[:width], 3).export()
        model = kind(**EAGER)
        model.restore(arrays)
        expected = play(declared(whole, MIXED[:width], 3), rows[part, :width], labels[part])
        np.testing.assert_array_equal(play(model, rows[part, :width], labels[part]), expected)
    assert saved(model) == saved(whole)


def test_hundreds_of_gaps_do_not_underflow():
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 600, np.int32)
    rows = np.where(random.random((600, 1500)) < 0.4 + 0.2 * labels[:, None], np.nan, 0.0)
    assert (
        accuracy(declared(Tree(use_missing=True, max_depth=0), [1] * 1500, 2), rows, labels) > 0.99
    )


def test_text_and_hashes_are_passed_over_and_vectors_are_numbers():
    rows, labels = half_plane(2000, width=6)
    rows[:, 2:] = labels[:, None]
    kinds = [VECTOR, CONTINUED, TEXT, CONTINUED, HASHED, CARRIED]
    expected = play(declared(Tree(**EAGER), [0, 0], 2), rows[:, :2], labels)
    np.testing.assert_array_equal(play(declared(Tree(**EAGER), kinds, 2), rows, labels), expected)

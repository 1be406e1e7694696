from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop.errors import StateError
from driftloop.kernels.trees.adaptive import AdaptiveTree
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.kernels.trees.nodes import ALTERNATE, CHILD, FEATURE, MAJORITY, ROOT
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

EAGER = {"grace_period": 20, "tie_threshold": 1.0}


def restored(model, **options):
    fresh = type(model)(**options)
    fresh.restore(model.export())
    return fresh


@every_tree
@given(
    seed=st.integers(0, 100),
    cuts=st.lists(st.integers(0, 3000), max_size=4),
    max_bytes=st.sampled_from([20_000, 2**25]),
)
def test_batches_and_snapshots_change_nothing(kind, seed, cuts, max_bytes):
    rows, labels = mixed_stream(3000, seed)
    options = EAGER | {"max_bytes": max_bytes}
    whole, model = (declared(kind(**options), MIXED, 3) for _ in range(2))
    parts = []
    for start, stop in pairwise([0, *sorted(cuts), 3000]):
        parts.append(play(model, rows[start:stop], labels[start:stop]))
        model = restored(model, **options)
    np.testing.assert_array_equal(np.concatenate(parts), play(whole, rows, labels))
    assert saved(model) == saved(whole)


@every_tree
@pytest.mark.parametrize("max_bytes", [5000, 20_000, 2**25])
@pytest.mark.parametrize("use_missing", [False, True])
def test_blocks_of_rows_give_what_single_rows_do(kind, max_bytes, use_missing):
    rows, labels = mixed_stream(3000, missing=0.1)
    options = {"grace_period": 7, "max_bytes": max_bytes, "use_missing": use_missing}
    whole, single = (declared(kind(**EAGER | options), MIXED, 3) for _ in range(2))
    expected = np.empty((len(rows), 3))
    for row, label, out in zip(rows, labels.tolist(), expected, strict=True):
        if single.predict_learn(row, label, out):
            single.upkeep()
    np.testing.assert_array_equal(play(whole, rows, labels), expected)
    assert saved(whole) == saved(single)


@every_tree
def test_predict_then_learn_is_predict_learn(kind):
    rows, labels = mixed_stream(2000)
    fused, model = (declared(kind(**EAGER), MIXED, 3) for _ in range(2))
    for row, label, expected in zip(rows, labels.tolist(), play(fused, rows, labels), strict=True):
        assert (predicted(model, row) == expected).all()
        if model.learn(row, label):
            model.upkeep()
    assert saved(model) == saved(fused)


@every_tree
def test_at_its_bound_on_bytes_a_tree_stops_growing_and_goes_on_predicting(kind):
    model = declared(kind(max_bytes=40_000, **EAGER), [0, 0], 2)
    assert model.status()["bounds"] == []
    assert accuracy(model, *half_plane(20_000, noise=0.05)) > 0.9
    assert model.status()["bounds"] == ["tree_bytes"]
    assert 20_000 < model.nbytes <= 40_000


def test_a_full_adaptive_tree_still_follows_a_drift():
    rows, labels = half_plane(20_000, noise=0.05)
    model = declared(AdaptiveTree(max_bytes=40_000, **EAGER), [0, 0], 2)
    play(model, rows, labels)
    assert model.status()["bounds"] == ["tree_bytes"]
    assert accuracy(model, rows[:3000], 1 - labels[:3000]) > 0.9


@every_tree
@pytest.mark.parametrize(("width", "n_classes"), [(60, 2), (2, 500), (3000, 2)])
def test_a_wider_schema_cannot_pass_the_bound(kind, width, n_classes):
    model = declared(kind(max_bytes=40_000, **EAGER), [0, 0], 2)
    play(model, *half_plane(1000, noise=0.05))
    declared(model, [0] * width, n_classes)
    play(model, *half_plane(500, width))
    assert model.nbytes <= 40_000
    assert model.status()["bounds"] == ["tree_bytes"]
    assert saved(restored(model, max_bytes=40_000)) == saved(model)


@every_tree
def test_at_its_bound_on_depth_a_tree_stops_splitting(kind):
    model = declared(kind(max_depth=2, **EAGER), [0, 0], 2)
    assert accuracy(model, *half_plane(5000, noise=0.05)) > 0.9
    assert (model.status()["depth"], model.status()["bounds"]) == (2, ["tree_depth"])


@pytest.mark.parametrize("kind", [Tree, AdaptiveTree])
def test_a_tree_500_levels_deep_is_saved_and_restored(kind):
    # With values that only rise, every split is below the one before.
    rows, labels = np.arange(16_000.0)[:, None], np.arange(16_000, dtype=np.int32) % 2
    model = declared(kind(**EAGER), [0], 2)
    play(model, rows[:15_000], labels[:15_000])
    assert model.status()["depth"] >= 500
    again = restored(model, **EAGER)
    rest = rows[15_000:], labels[15_000:]
    np.testing.assert_array_equal(play(again, *rest), play(model, *rest))


def grown_arrays(kind):
    model = declared(kind(**EAGER), MIXED, 3)
    play(model, *mixed_stream(1100))
    return {name: array.copy() for name, array in model.export().items()}


@pytest.mark.parametrize(
    ("name", "place", "value", "problem"),
    [
        ("nodes.links", (ROOT, CHILD), ROOT, "do not form a tree"),
        ("nodes.links", (ROOT, CHILD), 10**6, "do not form a tree"),
        ("nodes.links", (ROOT, CHILD), -2, "do not form a tree"),
        ("nodes.links", (ROOT, ALTERNATE), 1, "do not form a tree"),
        ("nodes.links", (ROOT, FEATURE), len(MIXED), "feature is unknown"),
        ("nodes.links", (ROOT, MAJORITY), 3, "class is unknown"),
        ("nodes.profile_of", (ROOT, 0), 0, "lost or shared"),
        ("nodes.counts", (ROOT, 0), np.nan, "out of range"),
        ("nodes.profiles.table", (0, -1), -1, "out of range"),
        ("nodes.profiles.rooms", 1, 2**30, "shape is wrong"),
        ("nodes.pool.used", (), 2**40, "shape is wrong"),
        ("nodes.windows", (ROOT, 0), 10**6, "does not add up"),
        ("n_classes", (), 4, "disagree"),
    ],
)
def test_a_damaged_tree_is_refused(name, place, value, problem):
    arrays = grown_arrays(AdaptiveTree)
    arrays[name][place] = value
    with pytest.raises(StateError, match=problem):
        AdaptiveTree().restore(arrays)


@every_tree
def test_any_change_to_a_snapshot_is_refused_or_harmless(kind):
    original, random = grown_arrays(kind), np.random.default_rng(0)
    names = [name for name, array in original.items() if array.size]
    rows, labels = mixed_stream(300, seed=1)
    refused = 0
    for name in random.choice(names, 400):
        array = original[name].copy()
        extremes = [np.inf, -np.inf, 1e308, -1e308] if array.dtype.kind == "f" else [2**31 - 1]
        array.flat[random.integers(array.size)] = random.choice([-2, -1, 0, 1, 7, *extremes])
        model = kind(**EAGER)
        try:
            model.restore(original | {name: array})
        except StateError:
            refused += 1
        else:
            play(model, rows, labels)
    assert 0 < refused < 400

import numpy as np
import pytest

from driftloop.kernels.random import Random
from driftloop.kernels.trees.adaptive import AdaptiveTree
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.kernels.trees.resetting import ResettingTree
from tests.support import naive_trees as naive
from tests.support.trees import KINDS, MIXED, compiled_only, declared, mixed_stream, play
from tests.support.uncompiled import without_compiling

OPTIONS = {"grace_period": 60, "tie_threshold": naive.TIE_THRESHOLD}
NAIVE_OPTIONS = 3, set(np.flatnonzero(MIXED)), 60


def assert_agree(model, reference, rows, labels):
    expected = [reference.predict_learn(*pair) for pair in zip(rows.tolist(), labels, strict=True)]
    np.testing.assert_allclose(play(declared(model, MIXED, 3), rows, labels), expected, atol=1e-5)
    assert model.drifts == reference.drifts


def test_the_tree_agrees_with_a_naive_one():
    model = Tree(**OPTIONS)
    assert_agree(model, naive.NaiveTree(*NAIVE_OPTIONS), *mixed_stream(1500))
    assert model.status()["depth"] >= 3


@pytest.mark.parametrize("pause", [0, 500])
def test_the_resetting_tree_agrees_with_a_naive_one(pause):
    model = ResettingTree(pause=pause, **OPTIONS)
    reference = naive.NaiveResettingTree(*NAIVE_OPTIONS, pause=pause)
    assert_agree(model, reference, *mixed_stream(1400))
    assert model.drifts


def test_the_adaptive_tree_agrees_with_a_naive_one():
    model = AdaptiveTree(seed=3, **OPTIONS)
    reference = naive.NaiveAdaptiveTree(*NAIVE_OPTIONS, uniform=Random(3).uniform)
    assert_agree(model, reference, *mixed_stream(2000, drift_every=700))
    assert model.drifts


def every_output():
    stream = mixed_stream(1200)
    return np.array([play(declared(kind(**OPTIONS), MIXED, 3), *stream) for kind in KINDS])


@compiled_only
def test_plain_python_gives_the_same_bits_as_compiled_code(tmp_path):
    np.testing.assert_array_equal(without_compiling(every_output, tmp_path), every_output())

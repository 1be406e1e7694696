"""Streams of encoded rows for the tree kernels, and ways to run them."""

import numpy as np
import pytest

from driftloop.kernels.jit.compile import JIT_DISABLED
from driftloop.kernels.trees.adaptive import AdaptiveTree
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.kernels.trees.resetting import ResettingTree

KINDS = [Tree, ResettingTree, AdaptiveTree]
MIXED = [0, 3, 0, 0, 5, 0, 0]

every_tree = pytest.mark.parametrize("kind", KINDS)
compiled_only = pytest.mark.skipif(JIT_DISABLED, reason="too many rows for plain Python")


def mixed_stream(length, seed=0, drift_every=600, missing=0.03):
    """Rows of MIXED features and three classes, which change places at each drift."""
    random = np.random.default_rng(seed)
    rows = random.random((length, len(MIXED)))
    for column in np.flatnonzero(MIXED):
        rows[:, column] = np.floor(rows[:, column] * MIXED[column])
    labels = (rows[:, 0] > 0.4).astype(int) + (rows[:, 1] == 1) + np.arange(length) // drift_every
    labels = np.where(random.random(length) < 0.05, labels + 1, labels) % 3
    rows[random.random(rows.shape) < missing] = np.nan
    return rows, labels.astype(np.int32)


def half_plane(length, width=2, noise=0.0, boundary=0.5):
    random = np.random.default_rng(1)
    rows = random.random((length, width))
    return rows, ((rows[:, 0] > boundary) ^ (random.random(length) < noise)).astype(np.int32)


def declared(model, cardinalities, n_classes):
    model.declare(np.array(cardinalities, np.int32), n_classes)
    return model


def play(model, rows, labels):
    """Test, then train. Returns the probabilities, having checked that they are such."""
    out = np.zeros((len(rows), model.n_classes))
    model.learn_rows(np.ascontiguousarray(rows), labels, out)
    assert (out >= 0).all()
    np.testing.assert_allclose(out.sum(axis=1), 1)
    return out


def accuracy(model, rows, labels):
    """Over the second half."""
    return (play(model, rows, labels).argmax(axis=1) == labels)[len(rows) // 2 :].mean()


def predicted(model, row):
    out = np.zeros(model.n_classes)
    model.predict(np.array(row, float), out)
    return out


def saved(model):
    return {name: (array.shape, array.tobytes()) for name, array in model.export().items()}

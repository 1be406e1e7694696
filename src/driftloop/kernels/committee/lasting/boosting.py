"""Gradient-boosted trees that are refitted one at a time.

Every so many labels the oldest tree is dropped, and a new one is fitted to what the others get
wrong on the archive. So the ensemble follows the archive at a fixed cost for each label, and no
refit takes long enough to need a thread.
"""

import math

import numpy as np

from driftloop.kernels.arrays import (
    Bytes,
    Bytes2,
    Codes,
    Codes2,
    Floats,
    Floats2,
    Ints2,
    Singles2,
    resized,
)
from driftloop.kernels.committee.lasting.archive import BINS, LabelSample
from driftloop.kernels.committee.lasting.splits import CANDIDATES, CURVATURE, GRADIENT, best_split
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.lanes import load, padded, spread, store, where
from driftloop.kernels.jit.maths import LOG2_E, exp2, starts, total
from driftloop.kernels.jit.state import State

LEAN = True

_TREES, _DEPTH = 24, 5
_LEAVES = 2**_DEPTH
# Leaves hold whole numbers of this, so a score is the same in whatever order it was summed.
_UNIT = 2.0**-12
_LONGEST_STEP = 4.0
_RATE, _DAMPING, _MERIT_KEPT = 0.25, 5.0, 0.95
# Each label pays for fitting a tree to this many rows.
_ROWS_A_LABEL, _SHORTEST_WAIT = 40, 4


class BoostedTrees(State):
    """Complete trees, whose node `n` has children `2n` and `2n + 1`. Leaves score every class."""

    fitted: int
    # Labels since the latest tree.
    waited: int
    # By tree, then node: the feature tested, and a bit for each bin that goes right.
    feature: Codes2
    mask: Ints2
    # By tree and leaf, then class.
    leaves: Codes2
    # What splits on each feature have lately gained.
    merit: Floats

    # By slot of the archive, then class.
    _scores: Codes2
    _chances: Floats2
    _slopes: Singles2
    _node: Codes
    _reached: Codes
    _sum: Codes
    _direction: Floats
    # 1 for a class, and 0 for the padding after them.
    _is_class: Floats
    _n_classes: int
    _candidates: Codes
    _luck: Floats
    _histograms: Singles2
    # By leaf, then class.
    _errors: Floats2
    _bends: Floats2

    def __init__(self) -> None:
        self.feature = np.zeros((_TREES, _LEAVES), np.int32)
        self.mask = np.zeros((_TREES, _LEAVES), np.int64)
        self.leaves, self.merit = np.zeros((_TREES * _LEAVES, 0), np.int32), np.zeros(0)
        self._scores = np.zeros((0, 0), np.int32)
        self._reached, self._candidates = np.zeros(_TREES, np.int32), np.zeros(CANDIDATES, np.int32)
        self._histograms = np.zeros((_LEAVES // 2 * CANDIDATES, 2 * BINS), np.float32)

    @inlined
    def _child(self, tree: int, node: int, bins: Bytes) -> int:
        child: int = 2 * node + (self.mask[tree, node] >> bins[self.feature[tree, node]] & 1)
        return child

    @inner
    def _add_up(self, bins: Bytes, out: Codes) -> None:
        reached, trees = self._reached, min(self.fitted, _TREES)
        reached.fill(1)
        # Level by level, so that the processor works on many trees at once.
        for _ in range(_DEPTH):
            for tree in range(trees):
                reached[tree] = self._child(tree, reached[tree], bins)
        for start in starts(out):
            sums = spread(0.0)
            for tree in range(trees):
                sums = sums + load(self.leaves[(tree - 1) * _LEAVES + reached[tree]], start)
            store(out, start, sums)

    @inner
    def score(self, bins: Bytes, out: Floats) -> None:
        self._add_up(bins, self._sum)
        for label in range(len(out)):
            out[label] = self._sum[label] * _UNIT

    @inlined
    def rescore(self, archive: LabelSample, slot: int) -> None:
        self._add_up(archive._bins[slot], self._scores[slot])

    @inner
    def learn(self, archive: LabelSample, slot: int) -> None:
        """Take note of the archive's newest row, and replace a tree if one is due."""
        self.rescore(archive, slot)
        self.waited += 1
        if self.waited < max(_SHORTEST_WAIT, archive.used / _ROWS_A_LABEL) or not len(self.merit):
            return
        tree = self.fitted % _TREES
        self._drop(archive, tree)
        self._find_slopes(archive)
        self._grow(archive, tree, self._draw_candidates(archive))
        self._fill_leaves(archive, tree)
        self.fitted, self.waited = self.fitted + 1, 0

    @inner
    def _drop(self, archive: LabelSample, tree: int) -> None:
        nodes = self._node[: archive.used]
        nodes.fill(1)
        for _ in range(_DEPTH):
            self._descend(archive, tree)
        self._credit(tree, nodes, -1.0)

    @inner
    def _descend(self, archive: LabelSample, tree: int) -> None:
        for slot in range(archive.used):
            self._node[slot] = self._child(tree, self._node[slot], archive._bins[slot])

    @inner
    def _credit(self, tree: int, nodes: Codes, sign: float) -> None:
        for slot in range(len(nodes)):
            scores, leaf = self._scores[slot], self.leaves[(tree - 1) * _LEAVES + nodes[slot]]
            for start in starts(scores):
                store(scores, start, load(scores, start) + sign * load(leaf, start))

    @inner
    def _find_slopes(self, archive: LabelSample) -> None:
        """The loss's derivatives along one random mix of the classes, which shapes the tree."""
        direction, n_classes = self._direction, self._n_classes
        for label in range(n_classes):
            direction[label] = archive.random.normal() if n_classes > 2 else label
        for slot in range(archive.used):
            scores, chances = self._scores[slot], self._chances[slot]
            highest = scores[0]
            for label in range(1, n_classes):
                highest = max(highest, scores[label])
            sums = means = squares = spread(0.0)
            for start in starts(scores):
                gaps = (load(scores, start) - float(highest)) * (_UNIT * LOG2_E)
                odds = where(load(self._is_class, start) > 0.0, exp2(gaps), 0.0)
                store(chances, start, odds)
                along = load(direction, start)
                sums, means = sums + odds, means + odds * along
                squares = squares + odds * along * along
            inverse = 1.0 / total(sums)
            for start in starts(scores):
                store(chances, start, load(chances, start) * inverse)
            mean = total(means) * inverse
            self._slopes[slot, GRADIENT] = direction[archive.label[slot]] - mean
            self._slopes[slot, CURVATURE] = total(squares) * inverse - mean * mean

    @inner
    def _draw_candidates(self, archive: LabelSample) -> int:
        """Choose the features that a tree may test, favouring those that have been of use."""
        merit, luck, summed = self.merit, self._luck, 1e-9
        for feature in range(len(merit)):
            merit[feature] *= _MERIT_KEPT
            summed += merit[feature]
        for feature in range(len(merit)):
            wait = -math.log(1.0 - archive.random.uniform())
            luck[feature] = wait / (merit[feature] + summed / len(merit))
        count = min(len(merit), CANDIDATES)
        for place in range(count):
            feature = self._candidates[place] = int(luck.argmin())
            luck[feature] = math.inf
        return count

    @inner
    def _grow(self, archive: LabelSample, tree: int, count: int) -> None:
        histograms, candidates = self._histograms, self._candidates[:count]
        self._node.fill(1)
        for depth in range(_DEPTH):
            first = 1 << depth
            histograms[: first * count].fill(0.0)
            for slot in range(archive.used):
                bins, start = archive._bins[slot], (self._node[slot] - first) * count
                gradient, curvature = self._slopes[slot, GRADIENT], self._slopes[slot, CURVATURE]
                for place in range(count):
                    line, cell = start + place, 2 * bins[candidates[place]]
                    histograms[line, cell + GRADIENT] += gradient
                    histograms[line, cell + CURVATURE] += curvature
            for node in range(first, 2 * first):
                start = (node - first) * count
                lines = histograms[start : start + count]
                feature, mask, gain = best_split(lines, candidates, archive._nominal)
                self.feature[tree, node], self.mask[tree, node] = feature, mask
                self.merit[feature] += gain
            self._descend(archive, tree)

    @inner
    def _fill_leaves(self, archive: LabelSample, tree: int) -> None:
        """A shortened Newton step for each class."""
        nodes, n_classes = self._node[: archive.used], self._n_classes
        self._errors.fill(0.0)
        self._bends.fill(0.0)
        for slot in range(len(nodes)):
            errors, bends = self._errors[nodes[slot] - _LEAVES], self._bends[nodes[slot] - _LEAVES]
            for start in starts(errors):
                chances = load(self._chances[slot], start)
                store(errors, start, load(errors, start) - chances)
                store(bends, start, load(bends, start) + chances * (1.0 - chances))
        for slot in range(len(nodes)):
            self._errors[nodes[slot] - _LEAVES, archive.label[slot]] += 1.0
        rate = _RATE * (n_classes - 1) / n_classes
        for leaf in range(_LEAVES):
            for label in range(n_classes):
                step = self._errors[leaf, label] / (self._bends[leaf, label] + _DAMPING)
                step = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
                self.leaves[tree * _LEAVES + leaf, label] = int(rate * step / _UNIT)
        self._credit(tree, nodes, 1.0)

    @inner
    def clear(self) -> None:
        self.fitted = self.waited = 0
        self.leaves.fill(0)
        self.merit.fill(0.0)

    def follow_bins(self, origins: Bytes2) -> None:
        """Send each new bin where the old one most like it went."""
        if len(origins):
            goes_right = self.mask[..., None] >> origins[self.feature] & 1
            self.mask = (goes_right << np.arange(BINS)).sum(axis=2)

    def declare(self, slots: int, n_features: int, n_classes: int) -> bool:
        """Whether the archive's rows must be scored afresh."""
        self.merit, self._luck = resized(self.merit, (n_features,)), np.zeros(n_features)
        width, self._n_classes = padded(n_classes), n_classes
        self._is_class = resized(np.ones(n_classes), (width,))
        if self._scores.shape == (slots, width):
            return False
        self.leaves = resized(self.leaves, (len(self.leaves), width))
        self._scores, self._chances = np.zeros((slots, width), np.int32), np.zeros((slots, width))
        self._slopes, self._node = np.zeros((slots, 2), np.float32), np.zeros(slots, np.int32)
        self._sum, self._direction = np.zeros(width, np.int32), np.zeros(width)
        self._errors, self._bends = np.zeros((2, _LEAVES, width))
        return True

    def check(self, n_features: int, n_classes: int) -> None:
        nodes = (_TREES, _LEAVES)
        shapes = (self.feature.shape, self.mask.shape, self.leaves.shape, len(self.merit))
        expected = (nodes, nodes, (math.prod(nodes), padded(n_classes)), n_features)
        self.require(shapes == expected, "uneven arrays")
        known = (self.feature >= 0) & (self.feature < max(n_features, 1))
        self.require(known.all() and (n_features or not self.fitted), "a feature is unknown")
        self.require(0 <= self.fitted < 2**62 and 0 <= self.waited < 2**62, "a bad count")
        self.require(np.all(np.abs(self.leaves * _UNIT) <= _LONGEST_STEP), "a leaf is out of range")
        self.require(np.all((self.merit >= 0) & (self.merit < 1e18)), "a gain is out of range")

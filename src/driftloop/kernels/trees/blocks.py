"""A plain tree's `grow`, for a few labelled rows at a time, with the same results.

One row is a long chain of steps that each wait for the last. But the tree grows the same whatever
its leaves vote, so each step can be taken for every row in turn, and the processor overlaps them.
"""

import numpy as np

from driftloop.kernels.adwin import CLOCK
from driftloop.kernels.arrays import Codes, Codes2, Floats, Floats2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.lanes import padded
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.trees.leaves import GROWING_SHARE, Leaves, announce, gain, raise_votes
from driftloop.kernels.trees.nodes import BAYES_LEAD, FEATURE, MAJORITY, ROOT, Nodes

LEAN = True

# As many as pass between two of a drift detector's checks.
BLOCK_ROWS = CLOCK
# The node that votes on a row, the leaf that learns it or NONE, and the majority class of both.
VOTER, LEARNER, COMMONEST, _N_PLACES = range(4)


class Block(State):
    """What each row found at its leaf, kept until its vote is counted."""

    _places: Codes2
    _descending: Codes
    _counts: Floats2
    _factors: Floats2
    _powers: Floats2
    _highest: Floats
    _weights: Floats

    def __init__(self, n_classes: int) -> None:
        self._places = np.zeros((BLOCK_ROWS, _N_PLACES), np.int32)
        self._descending = np.zeros(BLOCK_ROWS, np.int32)
        self._counts = np.zeros((BLOCK_ROWS, n_classes))
        self._factors = np.zeros((BLOCK_ROWS, padded(n_classes)))
        self._powers = np.full((BLOCK_ROWS, padded(n_classes)), -np.inf)
        self._highest, self._weights = np.zeros(BLOCK_ROWS), np.zeros(BLOCK_ROWS)

    @method
    def grow(self, nodes: Nodes, leaves: Leaves, rows: Floats2, labels: Codes, out: Floats2) -> int:
        """Predict and learn the first rows, and say how many. Stops if the tree needs room."""
        count = min(len(rows), BLOCK_ROWS)
        self._descend(nodes, rows, count)
        for index in range(count):
            self._visit(nodes, leaves, index, rows[index], labels[index])
            if nodes.needs_room():
                count = index + 1
                break
        for index in range(count):
            self._weights[index] = raise_votes(
                self._factors[index], self._powers[index], self._highest[index]
            )
        for index in range(count):
            self._conclude(nodes, index, labels[index], out[index])
        return count

    @inlined
    def _descend(self, nodes: Nodes, rows: Floats2, count: int) -> None:
        """Take the rows down level by level, with no jump that depends on where one ends."""
        places, descending = self._places, self._descending
        for index in range(count):
            places[index, VOTER], descending[index] = ROOT, index
        while count:
            at_splits = 0
            for turn in range(count):
                index = descending[turn]
                child = nodes.step(places[index, VOTER], rows[index])
                if child >= 0:
                    places[index, VOTER] = child
                    at_splits |= int(nodes.links[child, FEATURE] >= 0) << turn
            # Apart, or each row's step would wait to hear where the last one is stored.
            left = 0
            for turn in range(count):
                descending[left] = descending[turn]
                left += (at_splits >> turn) & 1
            count = left

    @inlined
    def _visit(self, nodes: Nodes, leaves: Leaves, index: int, row: Floats, label: int) -> None:
        places = self._places[index]
        nodes.profiles.read(row)
        # An earlier row of the block may have split the leaf.
        places[VOTER] = node = nodes.descend(places[VOTER], row)
        places[COMMONEST] = nodes.links[node, MAJORITY]
        for known in range(self._counts.shape[1]):
            self._counts[index, known] = nodes.counts[node, known]
        self._highest[index] = leaves.weigh(nodes, node, self._factors[index], self._powers[index])
        places[LEARNER] = leaf = leaves.learner(nodes, node, row)
        if leaf >= 0:
            leaves.absorb(nodes, leaf, label, 1.0, GROWING_SHARE)

    @inlined
    def _conclude(self, nodes: Nodes, index: int, label: int, out: Floats) -> None:
        places, votes, counts = self._places[index], self._factors[index], self._counts[index]
        majority, lead = places[COMMONEST], nodes.numbers[places[VOTER], BAYES_LEAD]
        choice = announce(votes, self._weights[index], counts, majority, lead, out)
        if places[LEARNER] >= 0:
            nodes.numbers[places[LEARNER], BAYES_LEAD] += gain(choice, majority, label)

"""The committee: members with a short memory and with a long one, each weighted by its trust."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Floats, Floats2, Singles
from driftloop.kernels.committee.council import (
    BOOSTED,
    DYNAMIC,
    LATELY,
    LINEAR,
    MEMBERS,
    NEIGHBOURS,
    SEATS,
    SPARSE,
    STABLE,
    Council,
)
from driftloop.kernels.committee.doubt import DoubtQueries
from driftloop.kernels.committee.lasting.members import LongMemory
from driftloop.kernels.committee.linear import Linear
from driftloop.kernels.committee.memory import Memory
from driftloop.kernels.committee.neighbours import FIRST_FEATURE, Neighbours
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import method
from driftloop.kernels.kinds import CONTINUED, VECTOR
from driftloop.kernels.labelling.requests import ALL, UNASKED, Requests
from driftloop.kernels.model import Model
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.kernels.trees.resetting import ResettingTree

LEAN = True

# MOA's defaults wait for thousands of labels before a split.
_EAGER = {"grace_period": 50, "delta": 0.01, "tie_threshold": 0.1}
_MOST_SLOWING = 0.8


@dataclass(frozen=True)
class Design:
    """The parts that `python -m scripts.benchmarks committee` takes out, one at a time."""

    members: tuple[str, ...] = MEMBERS
    memory: int = 512
    archive: int = 4096
    spared: int = 16
    metric_rate: float = 0.05
    eager_trees: bool = True
    reserve: float = 100.0
    late_noise: float = 1.0
    look_alike_penalty: float = 4.0


class CommitteeModel(Model):
    """The first four members follow the latest labels, and `lasting` holds the long memory."""

    # Its own requests are for doubtful rows, which say little about the accuracy on the others.
    audit_share = 0.35
    opinion_bytes = SEATS

    kinds: Codes
    neighbours: Neighbours
    linear: Linear
    stable: Model
    dynamic: Model
    lasting: LongMemory
    council: Council
    queries: DoubtQueries

    # The columns that the first four members read, and a row of only those.
    _columns: Codes
    _plain: Floats
    _point: Singles
    # By member, then class.
    _votes: Floats2
    _verdict: Floats
    # What was said of the row about to be learned, if `_recalled`.
    _opinion: Bytes
    _recalled: bool

    def __init__(self, design: Design, max_bytes: int, seed: int = 0) -> None:
        growth: dict[str, Any] = {"max_bytes": max_bytes} | (_EAGER if design.eager_trees else {})
        self.stable, self.dynamic = Tree(**growth), ResettingTree(**growth)
        self.neighbours = Neighbours(Memory(design.memory, design.spared), design.metric_rate)
        self.linear = Linear()
        self.lasting, self.council = LongMemory(design.archive, seed), Council(design.members)
        self.queries = DoubtQueries(
            seed, design.reserve, design.late_noise, design.look_alike_penalty
        )
        self.kinds = np.zeros(0, np.int32)
        self._make_scratch()

    @inlined
    def _narrow(self, row: Floats) -> None:
        for feature in range(len(self._columns)):
            self._plain[feature] = row[self._columns[feature]]

    @inlined
    def _poll(self, plain: Floats) -> None:
        memory = self.neighbours.memory
        memory.locate(plain, self._point)
        self.neighbours.vote(self._point, self._votes[NEIGHBOURS])
        self.linear.vote(self._point, memory.nominal, self._votes[LINEAR])

    @inlined
    def _decide(self, row: Floats, out: Floats) -> None:
        """Add the long memory's scores to the others' votes."""
        self.lasting.score(row, self._votes[BOOSTED], self._votes[SPARSE])
        self.council.decide(self._votes, out)

    @method
    def predict(self, row: Floats, out: Floats) -> None:
        plain = self._plain
        self._narrow(row)
        self.stable.predict(plain, self._votes[STABLE])
        self.dynamic.predict(plain, self._votes[DYNAMIC])
        self._poll(plain)
        self._decide(row, out)

    @method
    def opine(self, out: Bytes) -> None:
        self.council.write(out)

    @method
    def recall(self, opinion: Bytes) -> None:
        self._recalled = len(opinion) > 0 and opinion[0] > 0
        for place in range(len(self._opinion)):
            self._opinion[place] = opinion[place] if place < len(opinion) else 0

    @method
    def predict_learn(self, row: Floats, label: int, out: Floats) -> bool:
        """With an empty `out`, it works out no more than learning needs."""
        votes, neighbours, plain = self._votes, self.neighbours, self._plain
        self._narrow(row)
        due = self.stable.predict_learn(plain, label, votes[STABLE])
        due |= self.dynamic.predict_learn(plain, label, votes[DYNAMIC])
        self._poll(plain)
        if len(out):
            self._decide(row, out)
        if not self._recalled:
            self.council.write(self._opinion)
        self._recalled = False
        self.council.learn(self._opinion, label)
        self.linear.learn(label, votes[LINEAR], neighbours._weights[FIRST_FEATURE:])
        # Late labels cannot follow quick changes, so a steadier distance serves them better.
        pace = 1.0 - min(self.queries.blindness, _MOST_SLOWING)
        neighbours.learn(plain, label, votes[NEIGHBOURS], pace)
        if len(out):
            return self.lasting.learn_scored(row, label) | due
        return self.lasting.learn(row, label) | due

    @method
    def learn(self, row: Floats, label: int) -> bool:
        return self.predict_learn(
            row, label, self._verdict[: 0 if self._recalled else self.n_classes]
        )

    @method
    def learn_answer(self, row: Floats, label: int, number: int, reason: int) -> bool:
        if reason != UNASKED:
            self.queries.note_answer(number)
        return self.learn(row, label)

    @method
    def forget(self, row: Floats, label: int) -> None:
        self._narrow(row)
        self.neighbours.memory.forget(self._plain, label)
        self.neighbours.refresh()
        self.lasting.forget(row, label)

    @method
    def consider(self, requests: Requests, number: int, row: Floats, probabilities: Floats) -> None:
        if requests.share >= 1.0:
            requests.ask(number, ALL)
            return
        queries = self.queries
        nearest, noisiness = self.neighbours._least, self.council._solo_share
        excess = queries.excess(requests, number, probabilities, nearest, noisiness)
        if excess > 0.0:
            self._narrow(row)
            self.neighbours.memory.locate(self._plain, self._point)
            if excess > queries.penalty(self.neighbours, self._point):
                queries.ask(requests, number, self._point, len(probabilities))

    @method
    def reset(self) -> None:
        self.stable.reset()
        self.dynamic.reset()
        self.neighbours.clear()
        self.linear.clear()
        self.lasting.clear()
        self.council.clear()

    def declare(self, cardinalities: Codes, n_classes: int) -> None:
        kinds = np.minimum(cardinalities, 1, dtype=np.int32)
        plain = np.maximum(cardinalities[_plain_columns(kinds)], 0)
        self.stable.declare(plain, n_classes)
        self.dynamic.declare(plain, n_classes)
        # A new category concerns only the Hoeffding trees.
        if n_classes == self.n_classes and np.array_equal(kinds, self.kinds):
            return
        super().declare(cardinalities, n_classes)
        self.kinds = kinds
        self.neighbours.memory.declare(plain, n_classes)
        self.neighbours.declare(len(plain))
        self.linear.declare(self.neighbours.memory.nominal, n_classes)
        self.queries.declare(len(plain))
        self.lasting.declare(kinds, n_classes)
        self.council.declare(n_classes)
        self._make_scratch()

    def _make_scratch(self) -> None:
        self._columns = _plain_columns(self.kinds)
        self._plain = np.zeros(len(self._columns))
        self._point = np.zeros(len(self._columns), np.float32)
        self._votes, self._verdict = np.zeros((LATELY, self.n_classes)), np.zeros(self.n_classes)
        self._opinion = np.zeros(SEATS * self.n_classes, np.uint8)

    def upkeep(self) -> None:
        self.stable.upkeep()
        self.dynamic.upkeep()
        self.lasting.upkeep()

    def status(self) -> dict[str, Any]:
        trust = dict(zip(MEMBERS, self.council._weights.round(3).tolist(), strict=True))
        drifts = self.dynamic.status().get("drifts", 0)
        return self.stable.status() | {"drifts": drifts, "trust": trust}

    def take_events(self) -> list[dict[str, Any]]:
        return self.dynamic.take_events()

    def __setstate__(self, values: dict[str, Any]) -> None:
        if "council" in values:
            super().__setstate__(values)
            # Scratch arrays are made afresh, since a pickle keeps neither views nor alignment.
            self.lasting.restore(self.lasting.export())
            self.validate()
            return
        # A pickle of format 1, which had no long memory.
        super().__setstate__({name: values[name] for name in values if name in self._fields})
        self.kinds = self.neighbours.memory.nominal.astype(np.int32)
        self.lasting, self.council = LongMemory(Design.archive, 0), Council(MEMBERS)
        self.lasting.declare(self.kinds, self.n_classes)
        self.council.declare(self.n_classes)
        self.council.inherit(values["trust"])
        self.neighbours.rebuild(len(self.kinds), self.n_classes)
        self._make_scratch()

    def validate(self) -> None:
        kinds, n_classes = self.kinds, self.n_classes
        self.require(len(kinds) == self.n_features and np.all(kinds <= 1), "uneven arrays")
        self._make_scratch()
        n_plain = len(self._columns)
        schemas = {(tree.n_features, tree.n_classes) for tree in (self.stable, self.dynamic)}
        self.require(
            schemas == {(n_plain, n_classes)}, "its members know other features or classes"
        )
        self.neighbours.rebuild(n_plain, n_classes)
        self.linear.rebuild(self.neighbours.memory.nominal, n_classes)
        self.queries.rebuild(n_plain)
        self.lasting.rebuild(kinds, n_classes)
        self.council.rebuild(n_classes)


def _plain_columns(kinds: Codes) -> Codes:
    """Numbers, categories, and the components of vectors."""
    heads = np.maximum.accumulate(np.where(kinds == CONTINUED, 0, np.arange(len(kinds))))
    return np.flatnonzero((kinds >= 0) | (kinds[heads] == VECTOR)).astype(np.int32)

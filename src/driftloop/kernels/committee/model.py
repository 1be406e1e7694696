"""The committee: neighbours, a linear model and two trees, weighted by how each has done lately."""

import math
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from driftloop.kernels.arrays import Codes, Flags, Floats, Floats2, Singles
from driftloop.kernels.committee.doubt import DoubtQueries
from driftloop.kernels.committee.linear import Linear, softmax
from driftloop.kernels.committee.memory import Memory
from driftloop.kernels.committee.neighbours import FIRST_FEATURE, Neighbours
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import method
from driftloop.kernels.labelling.requests import ALL, UNASKED, Requests
from driftloop.kernels.members import require_same_schema
from driftloop.kernels.model import Model
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.kernels.trees.resetting import ResettingTree

MEMBERS = ("neighbours", "linear", "stable", "dynamic")
NEIGHBOURS, LINEAR, STABLE, DYNAMIC = range(len(MEMBERS))
_FIRST_TRUST, _MOST_TRUST = 0.3, 5.0
# No member can rule a class out: it counts as giving every class at least this chance.
_LEAST_CHANCE = 0.02
# MOA's defaults wait for thousands of labels before a split.
_EAGER = {"grace_period": 50, "delta": 0.01, "tie_threshold": 0.1}


@dataclass(frozen=True)
class Design:
    """The parts that `python -m scripts.benchmarks committee` takes out, one at a time."""

    members: tuple[str, ...] = MEMBERS
    memory: int = 512
    spared: int = 16
    metric_rate: float = 0.05
    trust_rate: float = 0.02
    eager_trees: bool = True
    reserve: float = 100.0
    late_noise: float = 3.0
    look_alike_penalty: float = 1.5


class CommitteeModel(Model):
    """A class's score is the sum of the members' log chances for it, each times a learned trust.

    Trust follows the gradient of the committee's own log loss, so a member earns it by adding to
    what the others know, and probabilities come out calibrated.
    """

    # Its own requests are for doubtful rows, which say little about the accuracy on the others.
    audit_share = 0.35

    trust_rate: Final[float]
    neighbours: Neighbours
    linear: Linear
    stable: Model
    dynamic: Model
    queries: DoubtQueries
    trust: Floats
    gradient_power: float

    _seated: Flags
    _point: Singles
    # By member, then class.
    _votes: Floats2
    _evidence: Floats2
    _verdict: Floats
    _gradient: Floats

    def __init__(self, design: Design, max_bytes: int, seed: int = 0) -> None:
        growth: dict[str, Any] = {"max_bytes": max_bytes} | (_EAGER if design.eager_trees else {})
        self.stable, self.dynamic = Tree(**growth), ResettingTree(**growth)
        self.trust_rate = design.trust_rate
        self.neighbours = Neighbours(Memory(design.memory, design.spared), design.metric_rate)
        self.linear = Linear()
        self.queries = DoubtQueries(
            seed, design.reserve, design.late_noise, design.look_alike_penalty
        )
        self.trust, self._gradient = np.full(len(MEMBERS), _FIRST_TRUST), np.zeros(len(MEMBERS))
        self._seated = np.array([name in design.members for name in MEMBERS])
        self._make_scratch()

    @inlined
    def _combine(self, out: Floats) -> None:
        out.fill(0.0)
        for member in range(len(MEMBERS)):
            votes, evidence, trust = self._votes[member], self._evidence[member], self.trust[member]
            for label in range(len(out)):
                ratio = votes[label] * (1.0 / _LEAST_CHANCE) if self._seated[member] else 0.0
                # Most classes get next to no vote, and there the logarithm is nearly a line.
                evidence[label] = math.log(1.0 + ratio) if ratio > 0.01 else ratio
                out[label] += trust * evidence[label]
        softmax(out)

    @inner
    def _decide(self, row: Floats, out: Floats) -> None:
        """Add the other members' votes to the trees'."""
        memory = self.neighbours.memory
        memory.locate(row, self._point)
        self.neighbours.vote(self._point, self._votes[NEIGHBOURS])
        self.linear.vote(self._point, memory.nominal, self._votes[LINEAR])
        self._combine(out)

    @method
    def predict(self, row: Floats, out: Floats) -> None:
        self.stable.predict(row, self._votes[STABLE])
        self.dynamic.predict(row, self._votes[DYNAMIC])
        self._decide(row, out)

    @method
    def predict_learn(self, row: Floats, label: int, out: Floats) -> bool:
        votes, neighbours = self._votes, self.neighbours
        due = self.stable.predict_learn(row, label, votes[STABLE])
        due |= self.dynamic.predict_learn(row, label, votes[DYNAMIC])
        self._decide(row, out)
        self._adjust_trust(label, out)
        self.linear.learn(label, votes[LINEAR], neighbours._weights[FIRST_FEATURE:])
        neighbours.learn(row, self._point, label, votes[NEIGHBOURS])
        return due

    @inner
    def _adjust_trust(self, label: int, verdict: Floats) -> None:
        gradient, power = self._gradient, 0.0
        for member in range(len(MEMBERS)):
            evidence = self._evidence[member]
            slope = evidence[label]
            for other in range(len(verdict)):
                slope -= verdict[other] * evidence[other]
            gradient[member] = slope
            power += slope * slope
        fading = max(0.01, 1.0 / (self.neighbours.memory.count + 1))
        self.gradient_power += fading * (power - self.gradient_power)
        rate = self.trust_rate / math.sqrt(self.gradient_power + 1e-3)
        for member in range(len(MEMBERS)):
            moved = self.trust[member] + rate * gradient[member]
            self.trust[member] = min(max(moved, 0.0), _MOST_TRUST)

    @method
    def learn(self, row: Floats, label: int) -> bool:
        return self.predict_learn(row, label, self._verdict)

    @method
    def learn_answer(self, row: Floats, label: int, number: int, reason: int) -> bool:
        if reason != UNASKED:
            self.queries.note_answer(number)
        return self.learn(row, label)

    @method
    def consider(self, requests: Requests, number: int, row: Floats, probabilities: Floats) -> None:
        if requests.share >= 1.0:
            requests.ask(number, ALL)
            return
        queries = self.queries
        excess = queries.excess(requests, number, probabilities)
        if excess > 0.0:
            self.neighbours.memory.locate(row, self._point)
            if excess > queries.penalty(self.neighbours, self._point):
                queries.ask(requests, number, self._point, len(probabilities))

    @method
    def reset(self) -> None:
        self.stable.reset()
        self.dynamic.reset()
        self.neighbours.clear()
        self.linear.clear()
        self.trust.fill(_FIRST_TRUST)
        self.gradient_power = 0.0

    def declare(self, cardinalities: Codes, n_classes: int) -> None:
        super().declare(cardinalities, n_classes)
        self.stable.declare(cardinalities, n_classes)
        self.dynamic.declare(cardinalities, n_classes)
        self.neighbours.memory.declare(cardinalities, n_classes)
        self.neighbours.declare(self.n_features)
        self.linear.declare(self.neighbours.memory.nominal, n_classes)
        self.queries.declare(self.n_features)
        self._make_scratch()

    def _make_scratch(self) -> None:
        self._point, self._verdict = np.zeros(self.n_features, np.float32), np.zeros(self.n_classes)
        self._votes, self._evidence = (np.zeros((len(MEMBERS), self.n_classes)) for _ in range(2))

    def upkeep(self) -> None:
        self.stable.upkeep()
        self.dynamic.upkeep()

    def status(self) -> dict[str, Any]:
        trust = dict(zip(MEMBERS, self.trust.round(3).tolist(), strict=True))
        drifts = self.dynamic.status().get("drifts", 0)
        return self.stable.status() | {"drifts": drifts, "trust": trust}

    def take_events(self) -> list[dict[str, Any]]:
        return self.dynamic.take_events()

    def validate(self) -> None:
        require_same_schema(self, self.stable, self.dynamic)
        self.neighbours.rebuild(self.n_features, self.n_classes)
        self.linear.rebuild(self.neighbours.memory.nominal, self.n_classes)
        self.queries.rebuild(self.n_features)
        in_range = np.all((self.trust >= 0) & (self.trust <= _MOST_TRUST))
        self.require(len(self.trust) == len(MEMBERS) and in_range, "a trust is out of range")
        self.require(0 <= self.gradient_power < math.inf, "its step size is out of range")
        self._make_scratch()

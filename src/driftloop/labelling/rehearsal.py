"""An engine and a simulated oracle, for streams whose labels are all known."""

import numpy as np

from driftloop.kernels.arrays import Codes, Floats2
from driftloop.kernels.rehearsal import LateOracle
from driftloop.kernels.window import NO_LABEL
from driftloop.labelling.engine import Engine


class Rehearsal:
    """Answers each request after `delay` more rows, but for a `drop` share that is lost.

    Truths are codes of the caller's. The model hears of a class only when it buys a label of it,
    and numbers its classes in that order: `bought[code]` is the truth behind its class `code`.
    """

    def __init__(self, engine: Engine, delay: int = 0, drop: float = 0.0, seed: int = 0) -> None:
        self.engine = engine
        self.bought: list[int] = []
        # The truth that `policy.threshold` applies to.
        self.positive: int | None = None
        self._oracle = LateOracle(engine.core, delay, drop, seed)
        self._cardinalities: Codes | None = None

    def run(self, rows: Floats2, truths: Codes, cardinalities: Codes) -> Codes:
        """The prediction made for each row on arrival, as a truth code; -1 is null or unknown."""
        engine, oracle = self.engine, self._oracle
        if self._cardinalities is None or not np.array_equal(cardinalities, self._cardinalities):
            self._cardinalities = np.array(cardinalities, np.int32)
            engine.declare(self._cardinalities, len(self.bought))
        truths = np.array(truths, np.int32)
        rows = engine.checked(rows, len(truths))
        oracle.know_truths(int(truths.max(initial=NO_LABEL)) + 1)
        predictions = np.empty(len(rows), np.int32)
        engine.reserve(len(rows))
        done = 0
        while True:
            done = oracle.run(rows, truths, done, predictions)
            if oracle.new_class != NO_LABEL:
                self._introduce(oracle.new_class, self._cardinalities)
                engine.reserve(len(rows) - done)
            elif not engine.upkeep():
                return np.array([*self.bought, NO_LABEL], np.int32)[predictions]

    def _introduce(self, truth: int, cardinalities: Codes) -> None:
        code = self._oracle.class_of[truth] = len(self.bought)
        self._oracle.new_class = NO_LABEL
        self.bought.append(truth)
        self.engine.declare(cardinalities, len(self.bought))
        if truth == self.positive:
            self.engine.threshold_class = code

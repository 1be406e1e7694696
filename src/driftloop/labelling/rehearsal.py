"""An engine and a simulated oracle, for streams whose labels are all known."""

from collections.abc import Callable

import numpy as np

from driftloop.kernels.arrays import Codes, Floats2
from driftloop.kernels.labelling.rehearsal import LateOracle
from driftloop.kernels.labelling.window import NO_LABEL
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
        # Told of each truth as the model first hears of it.
        self.on_new_class: Callable[[int], object] = lambda truth: None
        self._oracle = LateOracle(engine.core, delay, drop, seed)
        self._cardinalities: Codes = np.zeros(0, np.int32)
        engine.declare(self._cardinalities, 0)

    def run(self, rows: Floats2, truths: Codes, cardinalities: Codes) -> Codes:
        """The prediction made for each row on arrival, as a truth code; -1 is null or unknown."""
        engine, oracle = self.engine, self._oracle
        rows, truths = self._admit(rows, truths, cardinalities)
        predictions = np.empty(len(rows), np.int32)
        engine.reserve(len(rows))
        done = 0
        while True:
            done = oracle.run(rows, truths, done, predictions)
            if oracle.new_class != NO_LABEL:
                self._introduce(oracle.new_class)
                engine.reserve(len(rows) - done)
            elif not engine.upkeep():
                return self._as_truths(predictions)

    def run_inline(self, rows: Floats2, truths: Codes, cardinalities: Codes) -> Codes:
        """As `run`, but each row brings its own label, and no request is answered."""
        engine = self.engine
        rows, truths = self._admit(rows, truths, cardinalities)
        predictions = np.empty(len(rows), np.int32)
        start = 0
        while True:
            labels = np.append(self._oracle.class_of, np.int32(NO_LABEL)).take(truths[start:])
            new = np.flatnonzero((labels < 0) & (truths[start:] >= 0))
            stop = start + int(new[0]) if len(new) else len(rows)
            predictions[start:stop] = engine.arrive(
                rows[start:stop], labels[: stop - start]
            ).predictions
            if stop == len(rows):
                return self._as_truths(predictions)
            # A row's own class must not be among those that it is predicted from.
            arrival = engine.arrive(rows[stop : stop + 1], ask=False)
            predictions[stop] = arrival.predictions[0]
            self._introduce(int(truths[stop]))
            engine.answer([arrival.first], [len(self.bought) - 1])
            start = stop + 1

    def _admit(self, rows: Floats2, truths: Codes, cardinalities: Codes) -> tuple[Floats2, Codes]:
        if not np.array_equal(cardinalities, self._cardinalities):
            self._cardinalities = np.array(cardinalities, np.int32)
            self.engine.declare(self._cardinalities, len(self.bought))
        truths = np.array(truths, np.int32)
        self._oracle.know_truths(int(truths.max(initial=NO_LABEL)) + 1)
        return self.engine.checked(rows, len(truths)), truths

    def _as_truths(self, predictions: Codes) -> Codes:
        return np.array([*self.bought, NO_LABEL], np.int32).take(predictions)

    def _introduce(self, truth: int) -> None:
        code = self._oracle.class_of[truth] = len(self.bought)
        self._oracle.new_class = NO_LABEL
        self.bought.append(truth)
        self.on_new_class(truth)
        self.engine.declare(self._cardinalities, len(self.bought))
        if truth == self.positive:
            self.engine.threshold_class = code

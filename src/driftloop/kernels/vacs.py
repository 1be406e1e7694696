"""VACS: one of two models serves, chosen by how often the stream has drifted lately."""

from collections import deque
from typing import Any

import numpy as np

from driftloop.kernels.adwin import Adwin
from driftloop.kernels.arrays import Codes, Floats
from driftloop.kernels.compile import inlined
from driftloop.kernels.members import require_same_schema
from driftloop.kernels.model import Model, most_probable
from driftloop.kernels.state import method
from driftloop.kernels.volatility import HIGH, Selector, VolatilityWindow

# A new model's errors fall so fast that they say nothing about the stream.
WARM_UP = 2000
_MOST_EVENTS = 1000


class Vacs(Model):
    """Per label, the kernel only learns and watches the error. `upkeep` does the rest."""

    low: Model
    high: Model
    in_high_mode: bool
    detector: Adwin
    window: VolatilityWindow
    selector: Selector
    labels: int
    next_checkpoint: int
    drifts: int
    switches: int
    _drifted: bool
    _votes: Floats
    # The example that made upkeep due: a model that is reset there starts from it.
    _row: Floats
    _label: int

    def __init__(
        self,
        low: Model,
        high: Model,
        detector: Adwin,
        window: VolatilityWindow,
        selector: Selector,
        start_high: bool = False,
    ) -> None:
        self.low, self.high, self.in_high_mode = low, high, start_high
        self.detector, self.window, self.selector = detector, window, selector
        self.next_checkpoint = window.interval
        self._events: deque[dict[str, Any]] = deque(maxlen=_MOST_EVENTS)
        self._size_scratch()

    @inlined
    def active(self) -> Model:
        return self.high if self.in_high_mode else self.low

    @method
    def predict(self, row: Floats, out: Floats) -> None:
        self.active().predict(row, out)

    @method
    def learn(self, row: Floats, label: int) -> bool:
        return self.predict_learn(row, label, self._votes)

    @method
    def predict_learn(self, row: Floats, label: int, out: Floats) -> bool:
        due = self.active().predict_learn(row, label, out)
        self.labels += 1
        if self.labels > WARM_UP:
            self._drifted = self.detector.update(most_probable(out) != label)
        if not self._drifted and self.labels < self.next_checkpoint:
            return due
        for feature in range(len(row)):
            self._row[feature] = row[feature]
        self._label = label
        return True

    @method
    def reset(self) -> None:
        """Forget the concept. What is known of the stream's volatility stays."""
        self.active().reset()

    def upkeep(self) -> None:
        self.active().upkeep()
        if not self._drifted and self.labels < self.next_checkpoint:
            return
        restart = self._drifted and not self.in_high_mode
        if self._drifted:
            self._count_drift()
        if self.labels >= self.next_checkpoint:
            self.next_checkpoint = self.labels + self.window.interval
        level = self.selector.sample(
            self.window.volatility(self.labels), self.window.min_difference
        )
        if level is not None and (level == HIGH) != self.in_high_mode:
            self._switch()
            restart = True
        if restart:
            self.active().reset()
            self.active().upkeep()
            if self.active().learn(self._row, self._label):
                self.active().upkeep()

    def _count_drift(self) -> None:
        self._drifted = False
        self.drifts += 1
        self.window.add(self.labels)
        self._events.append({"type": "drift"})

    def _switch(self) -> None:
        self.active().reset()
        self.in_high_mode = not self.in_high_mode
        self.switches += 1
        self._events.append({"type": "switch", "mode": self.mode})

    @property
    def mode(self) -> str:
        return "high" if self.in_high_mode else "low"

    def declare(self, cardinalities: Codes, n_classes: int) -> None:
        super().declare(cardinalities, n_classes)
        self._size_scratch()
        self.low.declare(cardinalities, n_classes)
        self.high.declare(cardinalities, n_classes)

    def _size_scratch(self) -> None:
        self._row, self._votes = np.zeros(self.n_features), np.zeros(self.n_classes)

    def status(self) -> dict[str, Any]:
        return self.active().status() | {
            "mode": self.mode,
            "volatility": self.window.volatility(self.labels),
            "threshold": self.selector.threshold,
            "volatility_window": self.window.size,
            "drifts": self.drifts,
            "switches": self.switches,
        }

    def take_events(self) -> list[dict[str, Any]]:
        # The members' own drifts are their business: VACS reports those that it counts.
        self.active().take_events()
        events = list(self._events)
        self._events.clear()
        return events

    def validate(self) -> None:
        require_same_schema(self, self.low, self.high)
        self.require(0 <= self.labels < self.next_checkpoint, "its counts disagree")
        self._size_scratch()

"""VACS as a river classifier."""

from collections.abc import Sequence
from typing import Any

from river.base import Classifier

from driftloop.kernels.adwin import Adwin
from driftloop.kernels.model import Model
from driftloop.kernels.vacs import Vacs
from driftloop.kernels.volatility import Selector, VolatilityWindow
from driftloop.learners.base import Estimator
from driftloop.learners.checks import check_choice, check_count, check_probability, check_range
from driftloop.learners.trees import GRACE_PERIOD, MAX_BYTES, HoeffdingAdaptiveTree, HoeffdingTree


class VACS(Estimator):
    """The volatility-adaptive classifier system: a cheap tree in calm times, HAT in stormy ones.

    One ADWIN counts drifts, and resets the cheap tree at each. When the recent count passes the
    stream's own mean, either way, the other model takes over, from nothing. All sizes count labels.

    Jia, Koh and Dobbie. Volatility adaptive classifier system.

    Parameters
    ----------
    volatility_window
        T in the paper: volatility is the number of drifts in this many labels.
    min_difference
        λ in the paper: nothing switches until high and low volatility differ by more.
    interval
        τ in the paper: volatility is sampled this often, and at each drift.
    reservoir_size
        The samples kept of high volatility, and of low.
    drift_delta
        ADWIN's accepted chance of a false alarm.
    start
        The first mode, "low" or "high".
    low, high
        Classifiers in place of the Hoeffding tree and HAT. Only their settings are used.
    grace_period, max_bytes
        As for `HoeffdingTree`, for the default trees.
    nominal
        Features whose numbers are categories.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = VACS()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 88.31%
    >>> model.mode
    'low'
    """

    def __init__(
        self,
        *,
        volatility_window: int = 20_000,
        min_difference: float = 3.0,
        interval: int = 10_000,
        reservoir_size: int = 200,
        drift_delta: float = 0.002,
        start: str = "low",
        low: Classifier | None = None,
        high: Classifier | None = None,
        grace_period: int = GRACE_PERIOD,
        max_bytes: int = MAX_BYTES,
        seed: int = 0,
        nominal: Sequence[str] = (),
    ) -> None:
        check_count("volatility_window", volatility_window, 1)
        check_range("min_difference", min_difference, 0)
        check_count("interval", interval, 1)
        check_count("reservoir_size", reservoir_size, 1, 100_000)
        check_probability("drift_delta", drift_delta)
        check_choice("start", start, ("low", "high"))
        self.volatility_window, self.min_difference = volatility_window, min_difference
        self.interval, self.reservoir_size = interval, reservoir_size
        self.drift_delta, self.start, self.low, self.high = drift_delta, start, low, high
        self.grace_period, self.max_bytes, self.seed = grace_period, max_bytes, seed
        super().__init__(nominal)

    @property
    def mode(self) -> str:
        """Which model is serving: "low" or "high"."""
        return str(self.model.status()["mode"])

    def _new_model(self) -> Model:
        tree: dict[str, Any] = {"grace_period": self.grace_period, "max_bytes": self.max_bytes}
        low = HoeffdingTree(**tree) if self.low is None else self.low
        high = HoeffdingAdaptiveTree(**tree, seed=self.seed) if self.high is None else self.high
        return Vacs(
            self._model_like(low),
            self._model_like(high),
            Adwin(delta=self.drift_delta),
            VolatilityWindow(self.volatility_window, self.interval, self.min_difference),
            Selector(self.reservoir_size, self.seed),
            start_high=self.start == "high",
        )

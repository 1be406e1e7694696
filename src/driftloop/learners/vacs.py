"""VACS as a river classifier."""

from collections.abc import Sequence
from typing import Any

from river.base import Classifier

from driftloop.errors import SettingsError
from driftloop.kernels.adwin import Adwin
from driftloop.kernels.model import Model
from driftloop.kernels.vacs.model import Vacs
from driftloop.kernels.vacs.volatility import DoubleReservoir, Selector, SelfSizing
from driftloop.learners.checks import check_choice, check_count, check_probability, check_range
from driftloop.learners.trees import (
    GRACE_PERIOD,
    MAX_BYTES,
    HoeffdingAdaptiveTree,
    HoeffdingTree,
    TreeLearner,
)


class VACS(TreeLearner):
    """The volatility-adaptive classifier system: a cheap tree in calm times, HAT in stormy ones.

    One ADWIN counts drifts, and resets the cheap tree at each. When the recent count passes the
    stream's own mean, either way, the other model takes over, from nothing. All sizes count labels.

    Jia, Koh and Dobbie. Volatility adaptive classifier system.

    Parameters
    ----------
    volatility_window
        T in the paper: volatility is the number of drifts in this many labels. None (`auto` in
        a flag) sizes the window, λ and τ from the stream.
    min_difference
        λ in the paper: nothing switches until high and low volatility differ by more. Unset, 3.
    interval
        τ in the paper: volatility is sampled this often, and at each drift. Unset, 10,000.
    reservoir_size
        The samples kept of high volatility, and of low.
    drift_delta
        ADWIN's accepted chance of a false alarm.
    early_drifts
        In the first 2,000 labels, the paper sees no drift. With this, it is one if the error rate
        doubles and passes a half.
    start
        The first mode, "low" or "high".
    low, high
        Classifiers in place of the Hoeffding tree and HAT. Only their settings are used.
    grace_period, max_bytes, use_missing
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
        volatility_window: int | None = 20_000,
        min_difference: float | None = None,
        interval: int | None = None,
        reservoir_size: int = 200,
        drift_delta: float = 0.002,
        early_drifts: bool = True,
        start: str = "low",
        low: Classifier | None = None,
        high: Classifier | None = None,
        grace_period: int = GRACE_PERIOD,
        max_bytes: int = MAX_BYTES,
        use_missing: bool = True,
        seed: int = 0,
        nominal: Sequence[str] = (),
    ) -> None:
        check_count("reservoir_size", reservoir_size, 1, 100_000)
        check_probability("drift_delta", drift_delta)
        check_choice("start", start, ("low", "high"))
        self.volatility_window, self.min_difference = volatility_window, min_difference
        self.interval, self.reservoir_size = interval, reservoir_size
        self.drift_delta, self.start, self.low, self.high = drift_delta, start, low, high
        self.grace_period, self.max_bytes, self.seed = grace_period, max_bytes, seed
        self.use_missing, self.early_drifts = use_missing, early_drifts
        super().__init__(nominal)

    @property
    def mode(self) -> str:
        """Which model is serving: "low" or "high"."""
        return str(self.model.status()["mode"])

    @staticmethod
    def resolve(options: dict[str, Any]) -> dict[str, Any]:
        """The options, with the number that each unset one stands for."""
        unset = {"min_difference": 3.0, "interval": 10_000} if options["volatility_window"] else {}
        return options | {name: value for name, value in unset.items() if options[name] is None}

    def _new_model(self) -> Model:
        tree = self._tree_options()
        low = HoeffdingTree(**tree) if self.low is None else self.low
        high = HoeffdingAdaptiveTree(**tree, seed=self.seed) if self.high is None else self.high
        return Vacs(
            self._model_like(low),
            self._model_like(high),
            Adwin(delta=self.drift_delta),
            self._new_selector(),
            start_high=self.start == "high",
            early_drifts=self.early_drifts,
        )

    def _new_selector(self) -> Selector:
        if self.volatility_window is None:
            if self.min_difference is not None or self.interval is not None:
                raise SettingsError(
                    "A VACS that sizes itself takes no min_difference or interval. "
                    "Leave them out, or set volatility_window."
                )
            return SelfSizing()
        options = self.resolve(vars(self))
        difference, interval = options["min_difference"], options["interval"]
        check_count("volatility_window", self.volatility_window, 1)
        check_range("min_difference", difference, 0)
        check_count("interval", interval, 1)
        return DoubleReservoir(
            self.volatility_window, difference, interval, self.reservoir_size, self.seed
        )

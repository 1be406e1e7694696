"""Any learner, with its labels chosen by one of the classic query strategies."""

from collections.abc import Iterator
from typing import Any

from driftloop.kernels.labelling.strategies import Strategy
from driftloop.kernels.labelling.top import Top
from driftloop.kernels.model import Model
from driftloop.learners.base import Estimator
from driftloop.learners.checks import check_choice
from driftloop.learners.spec import STRATEGIES


class WithStrategy(Estimator):
    """Learns and predicts as `learner` does, and asks for labels by `strategy`.

    `random` ignores the rows. `varun` asks when confidence is under a moving threshold, `ranvarun`
    adds noise to that threshold, and `split` gives half the budget each to `random` and `varun`.
    `top` asks for the rows most likely to be of the positive class.

    Žliobaitė, Bifet, Pfahringer and Holmes. Active learning with drifting streaming data. 2014.
    """

    def __init__(self, learner: Estimator, strategy: str, seed: int = 0) -> None:
        check_choice("strategy", strategy, STRATEGIES)
        self.learner, self.strategy, self.seed = learner, strategy, seed
        super().__init__(learner.nominal)

    def _new_model(self) -> Model:
        member = self._model_like(self.learner)
        if self.strategy == "top":
            return Top(member, self.seed)
        return Strategy(member, self.strategy, self.seed)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from driftloop.learners.trees import HoeffdingTree

        yield {"learner": HoeffdingTree(), "strategy": "split"}

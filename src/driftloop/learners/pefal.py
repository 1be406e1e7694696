"""PEFAL as a river classifier."""

from collections.abc import Sequence

from driftloop.kernels.model import Model
from driftloop.kernels.onpeal.pefal import Pefal
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.learners.checks import check_count
from driftloop.learners.trees import GRACE_PERIOD, MAX_BYTES, TreeLearner


class PEFAL(TreeLearner):
    """A stable tree that is replaced whenever a tree of recent labels has done better.

    Half the budget buys uncertain rows, for the stable tree alone. The other half buys random
    rows, which both trees learn and on which they are compared.

    Xu, Zhao and Lu. Active learning over evolving data streams using paired ensemble framework.
    2016. Written from the account of it in the OnPEAL paper.

    Parameters
    ----------
    window
        Random labels between two comparisons. The reactive tree starts again after each.
    grace_period, max_bytes, use_missing, nominal
        As for `HoeffdingTree`.
    """

    def __init__(
        self,
        *,
        window: int = 100,
        grace_period: int = GRACE_PERIOD,
        max_bytes: int = MAX_BYTES,
        use_missing: bool = True,
        seed: int = 0,
        nominal: Sequence[str] = (),
    ) -> None:
        check_count("window", window, 1)
        self.window, self.seed = window, seed
        self.grace_period, self.max_bytes = grace_period, max_bytes
        self.use_missing = use_missing
        super().__init__(nominal)

    def _new_model(self) -> Model:
        trees = [Tree(**self._tree_options()) for _ in range(2)]
        return Pefal(trees[0], trees[1], self.window, self.seed)

"""OnPEAL as a river classifier."""

from collections.abc import Sequence

from river.base import Classifier

from driftloop.kernels.model import Model
from driftloop.kernels.onpeal.model import MAX_CHUNK_SIZE, OnPeal
from driftloop.kernels.trees.hoeffding import Tree
from driftloop.learners.checks import check_count
from driftloop.learners.trees import GRACE_PERIOD, MAX_BYTES, TreeLearner


class OnPEAL(TreeLearner):
    """A stable tree that learns every label, and a dynamic one that is renewed every chunk.

    Half the budget buys uncertain and random rows as they arrive. At the end of each chunk, the
    other half buys random rows of it, which seed the next dynamic tree. Unlike the paper, no row
    waits for its chunk's labels before it is predicted.

    Shan, Liu, Chu, Dai and Liu. Online active learning with drifted data streams using paired
    ensemble framework.

    Parameters
    ----------
    chunk_size
        Rows between two dynamic trees: W in the paper. `learn_one` counts labels instead.
    member
        A classifier to use, untrained, in place of both trees.
    grace_period, max_bytes, use_missing, nominal
        As for `HoeffdingTree`.
    """

    def __init__(
        self,
        *,
        chunk_size: int = 500,
        member: Classifier | None = None,
        grace_period: int = GRACE_PERIOD,
        max_bytes: int = MAX_BYTES,
        use_missing: bool = True,
        seed: int = 0,
        nominal: Sequence[str] = (),
    ) -> None:
        check_count("chunk_size", chunk_size, 2, MAX_CHUNK_SIZE)
        self.chunk_size, self.member, self.seed = chunk_size, member, seed
        self.grace_period, self.max_bytes = grace_period, max_bytes
        self.use_missing = use_missing
        super().__init__(nominal)

    def _new_model(self) -> Model:
        stable, first, second = (self._member(self.member, self._new_tree) for _ in range(3))
        return OnPeal(stable, first, second, self.chunk_size, self.seed)

    def _new_tree(self) -> Model:
        return Tree(**self._tree_options())

"""A Hoeffding tree that starts again whenever ADWIN sees its error rise."""

from typing import Any, Final

from driftloop.kernels.adwin import Adwin
from driftloop.kernels.arrays import Codes, Floats, Floats2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import method
from driftloop.kernels.model import learn_singly, most_probable
from driftloop.kernels.trees.hoeffding import Tree, require_setting

LEAN = True


class ResettingTree(Tree):
    """VFDT-ADWIN. After each reset, the detector is left unfed for `pause` rows."""

    pause: Final[int]
    detector: Adwin
    paused_for: int

    def __init__(self, *, pause: int = 0, drift_delta: float = 0.002, **tree: Any) -> None:
        require_setting("pause", pause, pause >= 0, "at least 0")
        super().__init__(**tree)
        self.pause = pause
        self.detector = Adwin(delta=drift_delta)

    @method
    def predict_learn(self, row: Floats, label: int, out: Floats) -> bool:
        self.grow(row, label, out)
        self._watch(row, label, out)
        return self.nodes.needs_room()

    @method
    def learn_until_upkeep(self, rows: Floats2, labels: Codes, start: int, out: Floats2) -> int:
        if not len(out):
            return learn_singly(self, rows, labels, start, out)
        while start < len(rows):
            block = rows[start : start + self.detector.rows_to_check()]
            for _ in range(
                self._block.grow(self.nodes, self.leaves, block, labels[start:], out[start:])
            ):
                self._watch(rows[start], labels[start], out[start])
                start += 1
            if self.nodes.needs_room():
                return start
        return -1

    @inlined
    def _watch(self, row: Floats, label: int, said: Floats) -> None:
        detector = self.detector
        if self.paused_for > 0:
            self.paused_for -= 1
        elif detector.keeper.add(detector.window, most_probable(said) != label):
            self.drifts += 1
            self.paused_for = self.pause
            self.fell()
            self.grow(row, label, self._unwanted)

    @method
    def reset(self) -> None:
        self.fell()
        self.detector.reset()
        self.paused_for = 0

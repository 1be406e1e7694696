"""Records that leave the compiled path: which go together, and why they left."""

from collections.abc import Iterator

import numpy as np

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.json import outcomes

# Fewer records than this cost less in the general reader than in a call of their own to the engine.
_SHORTEST_STRETCH = 12
_CAUSE_OF = {
    outcomes.SETTINGS: "settings",
    outcomes.FORMAT: "format",
    outcomes.SHAPE: "shape",
    outcomes.ROOT: "shape",
    outcomes.SIZE: "size",
    outcomes.NEW_KEY: "new_field",
    outcomes.NEW_FIELD: "new_field",
    outcomes.NEW_VALUE: "new_category",
    outcomes.LIST: "list",
    outcomes.VALUE: "value",
    outcomes.LABEL: "label",
    outcomes.NEIGHBOUR: "neighbour",
}
CAUSES = tuple(dict.fromkeys(_CAUSE_OF.values()))


def stretches(results: Bytes) -> Iterator[tuple[int, int, bool]]:
    """Cut records into `(start, stop, scanned)`. Those not `scanned` are for the general reader."""
    odd = np.flatnonzero(results > outcomes.FILTERED)
    if not len(odd):
        yield 0, len(results), True
        return
    starts, stops = np.append(0, odd + 1), np.append(odd, len(results))
    long, done = stops - starts >= _SHORTEST_STRETCH, 0
    for start, stop in zip(starts[long].tolist(), stops[long].tolist(), strict=True):
        if start > done:
            yield done, start, False
        yield start, stop, True
        done = stop
    if done < len(results):
        yield done, len(results), False


class Detours:
    """Counts by cause. They depend on the batches, so they are no part of a loop's state."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(CAUSES, 0)

    def add(self, results: Bytes) -> None:
        for outcome, count in enumerate(np.bincount(results).tolist()):
            self.counts[_CAUSE_OF.get(outcome, "neighbour")] += count

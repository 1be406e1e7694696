"""The archive, and the boosted trees and sparse linear model that learn from it."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Floats
from driftloop.kernels.committee.lasting.archive import LabelSample
from driftloop.kernels.committee.lasting.boosting import BoostedTrees
from driftloop.kernels.committee.lasting.sparse import SparseLinear
from driftloop.kernels.committee.lasting.terms import Terms
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import Arrays, State, method
from driftloop.kernels.kinds import TEXT, VECTOR

LEAN = True

_FIRST_SURVEY = 8
# Old rows rehearsed for each new one. Text has many more weights than labels to settle them.
_FOR_TABLES, _FOR_TEXT = 1, 4


class LongMemory(State):
    labels: int
    # The count of labels at which the bins are next fitted, and ids looked for.
    next_survey: int
    archive: LabelSample
    terms: Terms
    boosted: BoostedTrees
    sparse: SparseLinear

    _rehearsals: int
    _bins: Bytes

    def __init__(self, size: int, seed: int) -> None:
        self.archive, self.terms = LabelSample(size, seed), Terms()
        self.boosted, self.sparse = BoostedTrees(), SparseLinear()
        self.next_survey = _FIRST_SURVEY
        self.declare(np.zeros(0, np.int32), 0)

    @inlined
    def _read(self, row: Floats) -> None:
        """Each member keeps what it works out here, for the row to be scored or learned."""
        self.archive.sort_into_bins(row, self._bins)
        self.boosted.read(self._bins)
        self.terms.read(self.archive, row, self._bins)
        self.sparse.read(self.terms)

    @method
    def score(self, row: Floats, boosted: Floats, sparse: Floats) -> None:
        """Each model's log chances, less a constant."""
        self._read(row)
        self.boosted.score(boosted)
        self.sparse.score(sparse)

    @method
    def learn(self, row: Floats, label: int) -> bool:
        self._read(row)
        return self.learn_scored(row, label)

    @method
    def learn_scored(self, row: Floats, label: int) -> bool:
        """As `learn`, for the row that has just been scored."""
        archive, terms, sparse = self.archive, self.terms, self.sparse
        slot = archive.store(row, label, self._bins)
        self.boosted.learn(archive, slot)
        if terms.note(self._bins):
            terms.read(archive, row, self._bins)
            sparse.read(terms)
        sparse.learn(terms, slot, label, True)
        for _ in range(self._rehearsals):
            slot = archive.random.below(archive.used)
            terms.read(archive, archive.rows[slot], archive._bins[slot])
            sparse.read(terms)
            sparse.learn(terms, slot, int(archive.label[slot]), False)
        self.labels += 1
        return self.labels >= self.next_survey

    @method
    def forget(self, row: Floats, label: int) -> None:
        """The trees forget it as they are replaced."""
        archive = self.archive
        slot = archive.find(row, label)
        if slot >= 0:
            self.terms.read(archive, row, archive._bins[slot])
            archive.remove(slot)
            self.sparse.unlearn(self.terms, slot, archive.used)
            self.boosted.rescore(archive, slot)

    @method
    def clear(self) -> None:
        self.labels, self.next_survey = 0, _FIRST_SURVEY
        self.archive.clear()
        self.terms.varied.fill(False)
        self.boosted.clear()
        self.sparse.clear()

    @method
    def _rescore(self) -> None:
        for slot in range(self.archive.used):
            self.boosted.rescore(self.archive, slot)

    def upkeep(self) -> None:
        if self.labels < self.next_survey:
            return
        self.next_survey = self.labels + min(self.labels, self.archive.size)
        self.boosted.follow_bins(self.archive.rebin())
        self._rescore()
        self.terms.find_ids(self.archive)
        if len(self.terms.ids):
            self.sparse.spread_out()

    def declare(self, kinds: Codes, n_classes: int) -> None:
        archive = self.archive
        stale = archive.declare(kinds, n_classes)
        slots, n_features = len(archive.label), len(archive.edges)
        self.terms.declare(kinds)
        self.sparse.declare(slots, n_classes)
        if self.boosted.declare(slots, n_features, n_classes) or stale:
            self._rescore()
        self._bins = np.zeros(n_features, np.uint8)
        self._rehearsals = _FOR_TEXT if TEXT in kinds or VECTOR in kinds else _FOR_TABLES
        if TEXT in kinds:
            self.sparse.spread_out()

    def export(self) -> Arrays:
        return super().export() | {"sparse.pulls": self.sparse.pulls[: self.archive.used]}

    def rebuild(self, kinds: Codes, n_classes: int) -> None:
        """Check restored fields against the schema, and derive the unsaved ones."""
        self.require(0 <= self.labels < 2**62 and 0 < self.next_survey < 2**62, "a bad count")
        self.archive.check(kinds, n_classes)
        self.terms.check(kinds)
        self.boosted.check(len(self.archive.edges), n_classes)
        self.sparse.check(self.archive.used, n_classes)
        self.declare(kinds, n_classes)

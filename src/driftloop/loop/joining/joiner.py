"""Joins labels to the rows that this loop holds, in the engine or in the row store."""

from hashlib import blake2b
from itertools import repeat
from typing import Any

import numpy as np

from driftloop.encoding.classes import NO_LABEL
from driftloop.encoding.columns import Label
from driftloop.errors import InvalidValue
from driftloop.labelling.engine import CORRECTED, REPEATED, RETRACTED
from driftloop.loop.holding.blocks import Sent
from driftloop.loop.holding.keeper import Keeper
from driftloop.loop.joining.row_index import RowIndex, mark_of
from driftloop.loop.joining.strays import Stray
from driftloop.loop.learner import Learner
from driftloop.reading.labels import LabelRow, PlainLabels
from driftloop.reading.records import as_json

_COUNTED = {REPEATED: "repeated", CORRECTED: "corrected", RETRACTED: "retracted"}


class Joiner:
    """Labels for the engine's own rows are queued, and reach it together at the next `flush`."""

    def __init__(
        self, learner: Learner, index: RowIndex, keeper: Keeper, counts: dict[str, int]
    ) -> None:
        self._learner, self._index, self._keeper, self._counts = learner, index, keeper, counts
        self._queued: list[tuple[int, int, bool]] = []
        self._by: dict[int, str | None] = {}
        self._oldest = 0

    def is_new(self, label: Stray) -> bool:
        """For a label that is sure to be applied if it is."""
        repeat = self._index.is_repeat(label)
        self._counts["repeated"] += repeat
        self._index.note_applied(label)
        return not repeat

    def join(self, label: LabelRow | Stray) -> bool:
        """False if the label's row is not here."""
        index, archive = self._index, self._keeper.archive
        # First, so that a class past the limit is refused before anything changes.
        code = self._learner.classes.find(label.label)
        if label.id is None:
            return False
        if index.is_repeat(label):
            self._counts["repeated"] += 1
            return True
        identifier = str(label.id)
        number = self._find(identifier, label)
        if number is None:
            return False
        index.note_applied(label)
        code = self.code(label.label) if code is None else code
        if archive and archive.holds(number):
            self.flush()
            outcome = archive.join(number, code, not label.addressed, _token(label), label.by)
            self._count([outcome])
        else:
            self.queue(number, code, label)
        # An answer's repeat may bring features, and come after the row has left the window.
        if label.addressed or number < self._oldest or identifier in index.learned:
            index.remember(identifier, code)
        return True

    def join_plain(self, plain: PlainLabels) -> bool:
        """Join all at once, if each needs only a known class and a row in the window."""
        index, oldest = self._index, self._learner.oldest_recent
        try:
            codes: list[Any] = list(map(self._learner.classes.find, plain.labels))
        except InvalidValue:
            return False
        if None in codes or NO_LABEL in codes or len(set(plain.ids)) < len(codes):
            return False
        if (answered := plain.answered) is None:
            numbers = index.unasked(plain.ids, oldest)
        elif self._keeper.archive:  # It keeps a token of each answer.
            return False
        else:
            numbers = index.take_answered(plain.ids, answered.label_ids, codes, oldest)
        if numbers is None:
            return False
        self.flush()
        self._queued += zip(numbers, codes, repeat(answered is None))
        if answered and self._keeper.active:
            self._by = dict(zip(numbers, answered.by, strict=True))
        self.flush()
        return True

    def _find(self, identifier: str, label: LabelRow | Stray) -> int | None:
        index, archive = self._index, self._keeper.archive
        if not self._queued:  # Otherwise no row has come since it was last looked up.
            self._oldest = self._learner.oldest_in_memory
        if label.label is None:  # A retraction answers no request.
            number = index.latest(identifier, self._oldest)
            number = index.asked(identifier) if number is None else number
        else:
            number = index.take(identifier, label.addressed, self._oldest)
        return archive.find(identifier) if number is None and archive else number

    def code(self, label: Label | None) -> int:
        code = self._learner.classes.find(label)
        if code is None:
            self.flush()
            code = self._learner.code(label)
        return code

    def queue(self, number: int, code: int, label: LabelRow | Stray | None = None) -> None:
        """A label that is neither an answer nor inline may be from a one-sided feed."""
        if label is not None and self._keeper.active:
            if number in self._by:
                self.flush()
            self._by[number] = label.by
            if self._keeper.archive and (token := _token(label)):
                self._keeper.archive.note(number, token)
        self._queued.append((number, code, label is not None and not label.addressed))

    def flush(self) -> None:
        if self._queued:
            numbers, codes, patient = zip(*self._queued, strict=True)
            self._count(self._learner.engine.answer(numbers, codes, patient).tolist())
            self._keeper.collect(self._by)
            self._queued, self._by = [], {}

    def _count(self, outcomes: list[int]) -> None:
        for outcome, name in _COUNTED.items():
            self._counts[name] += outcomes.count(outcome)

    def learn_unjoined(self, stray: Stray, earlier: int | None) -> None:
        """Learn a label from its own features. `earlier` is the class last learned for its id."""
        learner = self._learner
        self.flush()
        learner.classes.find(stray.label)
        row = learner.features.encode(stray.features)
        code = learner.code(stray.label)
        if earlier is not None:
            learner.engine.forget_unjoined(row, earlier)
            self._counts["corrected"] += 1
        learner.engine.learn_unjoined(row[np.newaxis], [code])
        self._counts["unjoined"] += 1
        self._index.note_applied(stray)
        if stray.id is not None:
            self._index.remember(str(stray.id), code)
        sent = Sent([stray.id], [stray.origin.partition], [as_json(stray.features)])
        self._keeper.examples.unjoined(
            sent, code, NO_LABEL if earlier is None else earlier, stray.by
        )


def _token(label: LabelRow | Stray) -> bytes:
    mark = mark_of(label)
    return b"" if mark is None else blake2b(mark.encode(), digest_size=8).digest()

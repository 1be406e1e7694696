"""The label loop, row by row: predict, ask, join, learn.

Methods that learn stop as soon as the model needs `upkeep()`, set `_upkeep_due`, and return where
to go on from.
"""

from driftloop.kernels.arrays import Bytes, Codes, Floats, Floats2, Ints, Ints2
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.labelling.ledger import Ledger
from driftloop.kernels.labelling.tally import GIVEN, LEFT_OUT, REST
from driftloop.kernels.labelling.window import CLOSED, NO_LABEL, OPEN, UNASKED, Shelf
from driftloop.kernels.model import Model, most_probable

LEAN = True

LEARNED, REPEATED, CORRECTED, UNKNOWN = range(4)
# In place of a row's label: it has one, which `answer` will bring next, so it is not asked for.
LABEL_FOLLOWS = -2


class Core(State):
    model: Model
    ledger: Ledger
    version: int
    # Rows before this one have had their chance of the default label.
    settled: int
    defaulted: int
    defaulted_early: int

    _default_label: int
    _threshold_class: int
    _threshold: float
    _upkeep_due: bool
    _cramped: bool
    # The window's slot for the newest row.
    _slot: int

    def __init__(self, model: Model, ledger: Ledger) -> None:
        self.model, self.ledger = model, ledger
        self._default_label = self._threshold_class = NO_LABEL

    @inlined
    def _decide(self, probabilities: Floats) -> int:
        positive = self._threshold_class
        if positive < 0 or len(probabilities) < 2:
            return most_probable(probabilities)
        if probabilities[positive] >= self._threshold:
            return positive
        best = 1 if positive == 0 else 0
        for label in range(len(probabilities)):
            if label != positive and probabilities[label] > probabilities[best]:
                best = label
        return best

    @inlined
    def _shelve(self, row: Floats, label: int) -> int:
        ledger = self.ledger
        recent = ledger.recent
        ledger.make_way()
        slot = recent.claim(ledger.rows, row)
        given = label != NO_LABEL or self._default_label >= 0
        stratum = GIVEN if given else LEFT_OUT if ledger.capped() else REST
        recent.label[slot] = max(label, NO_LABEL)
        recent.request[slot] = UNASKED
        recent.reason[slot] = 0
        recent.stratum[slot] = stratum
        recent.weight[slot] = 1.0 if given else 0.0
        recent.arrived_at[slot] = ledger.clock
        recent.asked_at[slot] = 0.0
        ledger.tally.enter(ledger.rows, stratum)
        ledger.accrue()
        return slot

    @inlined
    def _score(self, shelf: Shelf, slot: int) -> None:
        if shelf.weight[slot] > 0:
            self.ledger.tally.score(
                shelf.number[slot],
                int(shelf.stratum[slot]),
                shelf.weight[slot],
                int(shelf.prediction[slot]),
                int(shelf.label[slot]),
            )
            shelf.weight[slot] = 0.0

    @method
    def step(self, row: Floats, label: int) -> bool:
        """Take one row. False if it must be offered again, after upkeep."""
        ledger, model = self.ledger, self.model
        recent, number = ledger.recent, ledger.rows
        while self._default_label >= 0 and self.settled <= number - recent.size:
            self.defaulted_early += self.settle()
            if self._upkeep_due:
                return False
        if not (recent.has_room() and ledger.overdue.has_room()):
            self._cramped = True
            return False
        slot = self._slot = self._shelve(row, label)
        probabilities = recent.probabilities[slot]
        if label >= 0:
            self._upkeep_due = model.predict_learn(row, label, probabilities)
        elif model.n_classes:
            model.predict(row, probabilities)
        recent.prediction[slot] = self._decide(probabilities) if self.version else -1
        if label >= 0:
            self.version += 1
            if self._default_label < 0:
                self._score(recent, slot)
        if label == LABEL_FOLLOWS:
            ledger.waive_audit(number)
            return True
        if label == NO_LABEL:
            model.consider(ledger, number, row, probabilities)
        ledger.audit(number)
        return True

    @method
    def settle(self) -> int:
        """Give the oldest waiting row the default label, unless it has one. 1 if it took it."""
        ledger = self.ledger
        recent, number = ledger.recent, max(self.settled, ledger.rows - ledger.recent.used())
        slot = ledger.recent_slot(number)
        self.settled = number + 1
        unlabelled = recent.label[slot] == NO_LABEL
        if unlabelled:
            if recent.request[slot] == OPEN:
                recent.request[slot] = CLOSED
                ledger.open -= 1
                ledger.expired += 1
            self.defaulted += 1
            self._teach(recent, slot, self._default_label)
        # Scored now rather than when labelled, or the early positives would skew the estimates.
        self._score(recent, slot)
        return 1 if unlabelled else 0

    @method
    def settle_until(self, arrived_by: float) -> None:
        ledger = self.ledger
        self.settled = max(self.settled, ledger.rows - ledger.recent.used())
        while self.settled < ledger.rows and not self._upkeep_due:
            if ledger.recent.arrived_at[ledger.recent_slot(self.settled)] > arrived_by:
                return
            self.settle()

    @inner
    def _teach(self, shelf: Shelf, slot: int, label: int) -> None:
        shelf.label[slot] = label
        self.version += 1
        shelf.fetch(slot)
        self._upkeep_due = self.model.learn_answer(
            shelf._row, label, shelf.number[slot], shelf.reason[slot]
        )

    @method
    def answer(self, number: int, label: int) -> int:
        """Join a label to its row, and say what became of it."""
        ledger = self.ledger
        shelf, slot = ledger.recent, ledger.recent_slot(number)
        if slot < 0:
            shelf, slot = ledger.overdue, ledger.overdue.search(number)
        if slot < 0:
            return UNKNOWN
        earlier = shelf.label[slot]
        if earlier == label:
            return REPEATED
        self._teach(shelf, slot, label)
        if earlier != NO_LABEL:
            return CORRECTED
        ledger.record_answer(shelf, slot)
        if self._default_label < 0:
            self._score(shelf, slot)
        return LEARNED

    @method
    def answer_all(self, numbers: Ints, labels: Codes, start: int, outcomes: Bytes) -> int:
        while start < len(numbers) and not self._upkeep_due:
            outcomes[start] = self.answer(numbers[start], labels[start])
            start += 1
        return start

    @method
    def pass_through(self, labels: Codes, probabilities: Floats2, decisions: Ints2) -> None:
        """Account for rows that the model has already learned, without putting them in the window.

        Only for labelled rows that a windowful of others follows, and with no request open.
        """
        ledger = self.ledger
        for index in range(len(labels)):
            prediction = self._decide(probabilities[index]) if self.version else -1
            decisions[0, index] = prediction
            decisions[1, index] = self.version
            decisions[2, index] = False
            ledger.tally.enter(ledger.rows, GIVEN)
            ledger.tally.score(ledger.rows, GIVEN, 1.0, prediction, int(labels[index]))
            ledger.accrue()
            ledger.waive_audit(ledger.rows - 1)
            self.version += 1
        ledger.recent.skip(len(labels))

    @method
    def step_all(
        self, rows: Floats2, labels: Codes, start: int, decisions: Ints2, probabilities: Floats2
    ) -> int:
        """`decisions` takes each row's prediction, model version and whether it was asked for."""
        recent = self.ledger.recent
        while start < len(rows) and not self._upkeep_due:
            if not self.step(rows[start], labels[start]):
                break
            slot = self._slot
            decisions[0, start] = recent.prediction[slot]
            decisions[1, start] = self.version - (labels[start] >= 0)
            decisions[2, start] = recent.request[slot] == OPEN
            for label in range(probabilities.shape[1]):
                probabilities[start, label] = recent.probabilities[slot, label]
            start += 1
        return start

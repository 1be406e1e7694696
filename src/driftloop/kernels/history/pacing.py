"""A simulated oracle whose answers reach history between the same two rows as they reach the model.

Which labels are bought depends on the predictions, so label rates cannot be worked out ahead.
"""

import math

import numpy as np

from driftloop.kernels.arrays import Codes, Codes2, Floats, Floats2, Ints2
from driftloop.kernels.history.index import NO_KEY, NOWHERE, Slots
from driftloop.kernels.history.summaries import FAVOURITE, FEATURES, PRECISION, RATE, Summaries
from driftloop.kernels.jit.compile import inner
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.labelling.late_oracle import DUE, NUMBER, TRUTH, LateOracle

LEAN = True

# In place of a feature's column.
UNUSED, NOT_ADMITTED = -1, -2
# What Python must see to before the run goes on: nothing, `wanted` as a key or a truth, or `rates`.
NOTHING, RECORD, CLASS, COLUMNS = range(4)


class PacedOracle(State):
    oracle: LateOracle
    summaries: Summaries
    slots: Slots
    # If not 0, how long an answer takes by `clock`.
    seconds: float
    # Rings by row number: the stream's time, the row's own if it has history, and its entities.
    clock: Floats
    times: Floats
    keys: Ints2
    # The first answers of the oracle's queue that are not yet due, and not yet heard.
    undue: int
    unheard: int
    # History's code for each truth; and by entity, each feature's column and each class's cell.
    classes: Codes
    columns: Codes2
    categories: Floats2
    rates: Floats2
    need: int
    wanted: int

    _found: Ints2
    _labels: Codes

    def __init__(self, oracle: LateOracle, seconds: float, size: int) -> None:
        self.oracle, self.seconds = oracle, seconds
        self.clock, self.times = np.zeros(size), np.full(size, np.nan)
        self.keys, self._labels = np.zeros((size, 0), np.int64), np.full(2, -1, np.int32)
        self.follow(0)

    def follow(self, entities: int) -> None:
        self.keys = np.pad(self.keys, ((0, 0), (0, entities - self.keys.shape[1])))
        self.rates, self._found = np.zeros((entities, FEATURES)), np.zeros((1, entities), np.int64)

    @method
    def catch_up(self) -> bool:
        """Give the answers that are due before the next row. False if Python is needed first."""
        oracle, rows, size = self.oracle, self.oracle.core.ledger.rows, len(self.clock)
        self.need, self.undue = NOTHING, max(self.undue, oracle.head)
        while self.seconds and self.undue < oracle.tail:
            answer = oracle.queue[self.undue % len(oracle.queue)]
            asked = answer[DUE] - oracle.delay - 1
            if self.clock[asked % size] + self.seconds > self.clock[rows % size]:
                break
            answer[DUE], self.undue = rows, self.undue + 1
        if not oracle.deliver():
            return False
        while self.unheard < oracle.head:
            answer = oracle.queue[self.unheard % len(oracle.queue)]
            if not self._hear(answer[NUMBER] % size, answer[TRUTH]):
                return False
            self.unheard += 1
        return True

    @inner
    def _hear(self, at: int, truth: int) -> bool:
        if math.isnan(self.times[at]):
            return True
        if self.classes[truth] < 0:
            self.need, self.wanted = CLASS, truth
            return False
        if not self._find(at):
            return False
        labels, times = self._labels, self.times[at : at + 1]
        labels[0] = self.classes[truth]
        self.summaries.hear_labels(self.slots.records, self._found, times, labels[:1], labels[1:])
        return True

    @inner
    def _find(self, at: int) -> bool:
        for entity in range(self.keys.shape[1]):
            key = self.keys[at, entity]
            self._found[0, entity] = self.slots.index.get(key)
            if key != NO_KEY and self._found[0, entity] == NOWHERE:
                self.need, self.wanted = RECORD, key
                return False
        return True

    @inner
    def _write_rates(self, at: int, row: Floats) -> bool:
        if not self._find(at):
            return False
        for entity in range(len(self.rates)):
            rates, slot = self.rates[entity], self._found[0, entity]
            rates.fill(math.nan)
            if slot != NOWHERE:
                self.summaries.compare_labels(self.slots.records[slot], self.times[at], rates)
            for feature in range(RATE, FEATURES):
                column, cell = self.columns[entity, feature], rates[feature]
                if column == UNUSED or math.isnan(cell):
                    continue
                if feature == FAVOURITE:
                    cell = self.categories[entity, int(cell)]
                if column == NOT_ADMITTED or math.isnan(cell):
                    self.need = COLUMNS
                else:
                    row[column] = np.rint(cell * PRECISION) / PRECISION + 0.0
        return self.need == NOTHING

    @method
    def run(
        self, rows: Floats2, truths: Codes, start: int, decisions: Ints2, probabilities: Floats2
    ) -> int:
        """As the oracle's own, but each row is first given its entities' label rates."""
        ledger = self.oracle.core.ledger
        while start < len(rows) and self.catch_up():
            if not self._write_rates(ledger.rows % len(self.clock), rows[start]):
                break
            done = self.oracle.run(rows[: start + 1], truths, start, decisions, probabilities)
            if done == start:
                break
            start = done
        return start

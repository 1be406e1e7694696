"""The rows in the engine as they were sent. Encoded rows mean nothing to another model."""

from collections import OrderedDict
from typing import Any

import numpy as np

from driftloop.loop.holding.blocks import Sent, as_json
from driftloop.loop.joining.row_index import RowIndex
from driftloop.loop.learner import Learner
from driftloop.reading.records import Id, read_id
from driftloop.storage.container import require

# Rows are dropped this many at a time, since that moves the others.
_SLACK = 4096

Original = tuple[Id | None, int, bytes]


class Originals:
    """The consecutive rows from `Learner.oldest_in_memory`, and those that are overdue."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._shelf = learner, learner.engine.ledger.overdue
        self._first, self._rows = 0, Sent([], [], [])
        self._overdue: OrderedDict[int, Original] = OrderedDict()

    def add(self, rows: Sent) -> None:
        for kept, new in zip(self._rows, rows, strict=True):
            kept.extend(new)  # type: ignore[attr-defined]

    def span(self, first: int, stop: int) -> Sent:
        return self._rows.part(slice(first - self._first, stop - self._first))

    def pick(self, numbers: list[int]) -> Sent:
        if min(numbers) < self._first:
            return Sent._make(map(list, zip(*map(self._row, numbers), strict=True)))
        return self._rows.pick([number - self._first for number in numbers])

    def _row(self, number: int) -> Original:
        if number < self._first:
            return self._overdue[number]
        at, (ids, partitions, features) = number - self._first, self._rows
        return ids[at], partitions[at], features[at]

    def trim(self) -> None:
        oldest, shelf = self._learner.oldest_in_memory, self._shelf
        if oldest - self._first < _SLACK:
            return
        numbers = shelf.number[: shelf.used()]
        for number in np.sort(numbers[(numbers >= self._first) & (numbers < oldest)]).tolist():
            self._overdue[number] = self._row(number)
        while len(self._overdue) > shelf.size:
            self._overdue.popitem(last=False)
        for column in self._rows:
            del column[: oldest - self._first]
        self._first = oldest

    def _numbers(self) -> tuple[list[int], range]:
        oldest, overdue = self._learner.oldest_in_memory, self._shelf.number[: self._shelf.used()]
        earlier = np.sort(overdue[overdue < oldest]).tolist()
        return earlier, range(oldest, self._learner.engine.rows_seen)

    def export(self) -> dict[str, Any]:
        earlier, latest = self._numbers()
        numbers = [*earlier, *latest]
        rows = self.pick(numbers) if numbers else self._rows.part(slice(0))
        # Parsed, because the scanner keeps the spelling that a row came in, and orjson does not.
        return rows._asdict() | {
            "features": rows.parsed(),
            "numbers": earlier,
            "first": latest.start,
        }

    def restore(self, state: dict[str, Any]) -> None:
        ids, partitions, features = (state[name] for name in Sent._fields)
        earlier, latest = self._numbers()
        numbers = [*state["numbers"], *range(state["first"], latest.stop)[: len(ids) + 1]]
        require(len(numbers) == len(ids) == len(partitions) == len(features), "its held rows")
        require(all(read_id(each, "id") == each for each in ids), "its held ids")
        require(all(type(each) is int and 0 <= each < 2**31 for each in partitions), "partitions")
        require(all(type(each) is dict for each in features), "its held features")
        rows = zip(ids, partitions, map(as_json, features), strict=True)
        self._fill(dict(zip(numbers, rows, strict=True)), earlier, latest)

    def recover(self, index: RowIndex, partition: int) -> None:
        """Make do with decoded rows, in a loop that has not kept them as they were sent."""
        engine, decode = self._learner.engine, self._learner.features.decode
        rows: dict[int, Original] = {}
        ids = index.ids_by_row()
        for shelf in (engine.ledger.overdue, engine.ledger.recent):
            encoded = (row for block in shelf.blocks() for row in block)
            for number, row in zip(shelf.numbers().tolist(), encoded, strict=True):
                rows[number] = ids.get(number), partition, as_json(decode(row))
        self._fill(rows, *self._numbers())

    def _fill(self, rows: dict[int, Original], earlier: list[int], latest: range) -> None:
        self._overdue = OrderedDict((number, rows[number]) for number in earlier)
        self._first, self._rows = latest.start, Sent([], [], [])
        if latest:
            self.add(Sent._make(zip(*map(rows.__getitem__, latest), strict=True)))

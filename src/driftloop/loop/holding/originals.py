"""The rows in the engine as they were sent. Encoded rows mean nothing to another model."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from driftloop.encoding.table import Table
from driftloop.loop.holding.blocks import Sent
from driftloop.loop.joining.row_index import RowIndex
from driftloop.loop.learner import Learner
from driftloop.reading.batch import RowBatch, features_as_json
from driftloop.reading.records import Id, as_json, read_id
from driftloop.storage.container import require

# Rows are dropped this many at a time, since that moves the others.
_SLACK = 4096

Original = tuple[Id | None, int, bytes]


class _Uncut(NamedTuple):
    """Stands for the features of each row of a run. Most rows never get a label."""

    first: int
    table: Table

    def cut(self, numbers: list[int]) -> list[bytes]:
        return features_as_json(self.table.take(np.array(numbers) - self.first))


class Originals:
    """The consecutive rows from `Learner.oldest_in_memory`, and those that are overdue."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._shelf = learner, learner.engine.ledger.overdue
        self._first, self._rows = 0, Sent([], [], [])
        self._overdue: OrderedDict[int, Original] = OrderedDict()

    def add(self, rows: Sent) -> None:
        for kept, new in zip(self._rows, rows, strict=True):
            kept.extend(new)  # type: ignore[attr-defined]

    def add_batch(self, batch: RowBatch, ids: list[Any], all_needed: bool) -> None:
        features: list[Any]
        if (
            all_needed
            or batch.is_bulky
            or self._learner.engine.core._lessons.count * 2 > len(batch)
        ):
            features = features_as_json(batch.features)
        else:
            features = [_Uncut(self._first + len(self._rows.ids), batch.features)] * len(batch)
        self.add(Sent(ids, batch.partitions.tolist(), features))

    def span(self, first: int, stop: int) -> Sent:
        rows = self._rows.part(slice(first - self._first, stop - self._first))
        return _with_features_cut(rows, range(first, stop))

    def pick(self, numbers: list[int]) -> Sent:
        if min(numbers) < self._first:
            rows = Sent._make(map(list, zip(*map(self._row, numbers), strict=True)))
        else:
            rows = self._rows.pick([number - self._first for number in numbers])
        return _with_features_cut(rows, numbers)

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
        if leaving := np.sort(numbers[(numbers >= self._first) & (numbers < oldest)]).tolist():
            self._overdue.update(zip(leaving, zip(*self.pick(leaving), strict=True), strict=True))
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


def _with_features_cut(rows: Sent, numbers: Sequence[int]) -> Sent:
    features: list[Any] = rows.features
    uncut = [at for at, each in enumerate(features) if type(each) is _Uncut]
    uncut.sort(key=numbers.__getitem__)
    for _, group in groupby(uncut, lambda at: features[at].first):
        places = list(group)
        texts = features[places[0]].cut([numbers[at] for at in places])
        for at, text in zip(places, texts, strict=True):
            features[at] = text
    return rows

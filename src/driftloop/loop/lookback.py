"""What a request must say about a row, kept for as long as the model may ask about it."""

from collections.abc import Sequence
from itertools import groupby, repeat
from typing import Any

import numpy as np

from driftloop.encoding.table import RowTable
from driftloop.loop.deferred import Deferred
from driftloop.loop.outputs import AskedRow
from driftloop.reading.batch import RowBatch, shortened
from driftloop.reading.records import MAX_KEY_BYTES, key_from_text, key_to_text, read_id
from driftloop.storage.container import require

_COLUMNS = ("ids", "keys", "features", "partitions", "shown")


class Lookback:
    """The latest rows as they were sent, for models that ask about earlier ones."""

    def __init__(self, size: int) -> None:
        self.size = size
        # One for each field of `AskedRow`. A row's features are its table and its place there.
        self._columns: list[list[Any]] = [[] for _ in _COLUMNS]
        self._deferred: Deferred[RowBatch] = Deferred(size)

    def add(self, batch: RowBatch) -> None:
        self._deferred.add(len(batch), batch)

    def _catch_up(self) -> None:
        for batch in self._deferred.take():
            features = list(zip(repeat(batch.features), range(len(batch))))
            shown = [each.shown for each in batch.extras] if batch.extras else [None] * len(batch)
            self._extend(batch.ids, batch.keys, features, batch.partitions.tolist(), shown)

    def _extend(self, *columns: Sequence[Any]) -> None:
        for kept, new in zip(self._columns, columns, strict=True):
            del kept[: max(len(kept) - self.size, 0)]
            kept.extend(new)

    def rows(self, ages: list[int | None]) -> list[AskedRow | None]:
        """The rows that came so many before the next one, as far as they are kept."""
        self._catch_up()
        kept = [age for age in ages if age is not None and age <= len(self._columns[0])]
        ids, keys, features, *rest = ([each[-age] for age in kept] for each in self._columns)
        found = dict(zip(kept, map(AskedRow, ids, keys, _made(features), *rest), strict=True))
        return [found.get(age or 0) for age in ages]

    def export(self) -> dict[str, Any]:
        self._catch_up()
        start = max(len(self._columns[0]) - self.size, 0)
        state = {name: kept[start:] for name, kept in zip(_COLUMNS, self._columns, strict=True)}
        keys = list(map(key_to_text, state["keys"]))
        return state | {"keys": keys, "features": _made(state["features"])}

    def restore(self, state: dict[str, Any]) -> None:
        ids, texts, features, partitions, shown = columns = [state[name] for name in _COLUMNS]
        keys = list(map(key_from_text, texts))
        require(len(set(map(len, columns))) == 1, "its latest rows")
        require(all(read_id(identifier, "id") is not None for identifier in ids), "its latest ids")
        require(all(len(key or b"") <= MAX_KEY_BYTES for key in keys), "its latest keys")
        require(all(type(row) is dict for row in features), "its latest features")
        require(all(type(each) is int for each in partitions), "its latest partitions")
        require(all(isinstance(each, dict | None) for each in shown), "its latest shown fields")
        shown = [each and shortened(each) for each in shown]
        places = list(zip(repeat(RowTable(features)), range(len(ids))))
        self._extend(ids, keys, places, partitions, shown)


def _made(features: list[Any]) -> list[dict[str, Any]]:
    groups = groupby(features, lambda each: each[0])
    tables = (table.take(np.array([place for _, place in some])) for table, some in groups)
    return [shortened(row) for table in tables for row in table.rows()]

"""What a request must say about a row, kept for as long as the model may ask about it."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import orjson

from driftloop.loop.deferred import Deferred
from driftloop.loop.outputs import AskedRow, shortened
from driftloop.loop.runs import Extras, Run, Spans
from driftloop.reading.mapping import Features
from driftloop.reading.records import MAX_KEY_BYTES, key_from_text, key_to_text, read_id
from driftloop.storage.container import require

_COLUMNS = ("ids", "keys", "features", "partitions", "shown")


class Lookback:
    """The latest rows as they were sent, for models that ask about earlier ones."""

    def __init__(self, size: int) -> None:
        self.size = size
        # One for each field of `AskedRow`. A scanned row's features are still JSON, and what a
        # row shows may still be its place in its run's extras.
        self._columns: list[list[Any]] = [[] for _ in _COLUMNS]
        self._deferred: Deferred[Run] = Deferred(size)

    def add(self, run: Run) -> None:
        self._deferred.add(len(run.keys), run)

    def _catch_up(self) -> None:
        for run in self._deferred.take():
            features = run.features.cut() if isinstance(run.features, Spans) else run.features
            count = len(run.keys)
            shown = list(zip(repeat(run.extras), range(count))) if run.extras else [None] * count
            self._extend(run.ids.values, run.keys, features, run.partitions.tolist(), shown)

    def _extend(self, *columns: Sequence[Any]) -> None:
        for kept, new in zip(self._columns, columns, strict=True):
            del kept[: max(len(kept) - self.size, 0)]
            kept.extend(new)

    def row(self, age: int) -> AskedRow | None:
        """The row that came `age` rows before the next one."""
        if self._deferred:
            self._catch_up()
        ids, keys, features, partitions, shown = self._columns
        if age > len(ids):
            return None
        return AskedRow(
            ids[-age], keys[-age], _parsed(features[-age]), partitions[-age], _shown(shown[-age])
        )

    def export(self) -> dict[str, Any]:
        self._catch_up()
        start = max(len(self._columns[0]) - self.size, 0)
        state = {name: kept[start:] for name, kept in zip(_COLUMNS, self._columns, strict=True)}
        keys, features = map(key_to_text, state["keys"]), map(_parsed, state["features"])
        shown = list(map(_shown, state["shown"]))
        return state | {"keys": list(keys), "features": list(features), "shown": shown}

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
        self._extend(ids, keys, list(map(shortened, features)), partitions, shown)


def _shown(kept: tuple[Sequence[Extras], int] | Features | None) -> Features | None:
    return kept[0][kept[1]].shown if isinstance(kept, tuple) else kept


def _parsed(features: Features | bytes) -> Features:
    parsed: Features = orjson.loads(features) if isinstance(features, bytes) else features
    return parsed

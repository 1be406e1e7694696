"""What a request must say about a row, kept for as long as the model may ask about it."""

from collections.abc import Sequence
from typing import Any

import orjson

from driftloop.loop.deferred import Deferred
from driftloop.loop.outputs import shortened
from driftloop.loop.runs import Key, Run, Spans
from driftloop.reading.mapping import Features
from driftloop.reading.records import MAX_KEY_BYTES, Id, key_from_text, key_to_text, read_id
from driftloop.storage.container import require


class Lookback:
    """The latest rows as they were sent, for models that ask about earlier ones."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._ids: list[Id] = []
        self._keys: list[Key] = []
        # A scanned row's features are still JSON.
        self._features: list[Features | bytes] = []
        self._deferred: Deferred[Run] = Deferred(size)

    def add(self, run: Run) -> None:
        self._deferred.add(len(run.keys), run)

    def _catch_up(self) -> None:
        for run in self._deferred.take():
            features = run.features.cut() if isinstance(run.features, Spans) else run.features
            self._extend(run.ids.values, run.keys, features)

    def _extend(
        self, ids: Sequence[Id], keys: list[Key], features: Sequence[Features | bytes]
    ) -> None:
        for kept, new in ((self._ids, ids), (self._keys, keys), (self._features, features)):
            del kept[: max(len(kept) - self.size, 0)]
            kept.extend(new)  # type: ignore[arg-type]

    def row(self, age: int) -> tuple[Id, Key, Features] | None:
        """The row that came `age` rows before the next one."""
        if self._deferred:
            self._catch_up()
        if age > len(self._ids):
            return None
        return self._ids[-age], self._keys[-age], _parsed(self._features[-age])

    def export(self) -> dict[str, Any]:
        self._catch_up()
        start = max(len(self._ids) - self.size, 0)
        keys = list(map(key_to_text, self._keys[start:]))
        features = list(map(_parsed, self._features[start:]))
        return {"ids": self._ids[start:], "keys": keys, "features": features}

    def restore(self, state: dict[str, Any]) -> None:
        ids, keys, features = (
            state["ids"],
            list(map(key_from_text, state["keys"])),
            state["features"],
        )
        require(len(ids) == len(keys) == len(features), "its latest rows")
        require(all(read_id(identifier, "id") is not None for identifier in ids), "its latest ids")
        require(all(len(key or b"") <= MAX_KEY_BYTES for key in keys), "its latest keys")
        require(all(type(row) is dict for row in features), "its latest features")
        self._extend(ids, keys, list(map(shortened, features)))


def _parsed(features: Features | bytes) -> Features:
    parsed: Features = orjson.loads(features) if isinstance(features, bytes) else features
    return parsed

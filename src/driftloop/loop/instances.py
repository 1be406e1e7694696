"""Takes instances from records to the engine, and its decisions to the outbox."""

from collections.abc import Iterable
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Floats2
from driftloop.labelling.engine import Asked
from driftloop.learners.encoding_classes import NO_LABEL
from driftloop.loop.container import require
from driftloop.loop.labels import LabelDesk
from driftloop.loop.mapping import Features, Reader
from driftloop.loop.outputs import MAX_ROW_BYTES, Key, Outbox, shortened
from driftloop.loop.records import (
    MAX_KEY_BYTES,
    Id,
    Record,
    decode,
    key_from_text,
    key_to_text,
    origin_of,
    read_id,
)

# Rows are taken about this many at a time, which keeps them in the processor's cache.
_CHUNK_ROWS = 500
_CHUNK_BYTES = 2**20


class Run(NamedTuple):
    """Valid rows in order, all of one schema."""

    records: list[Record]
    indexes: list[int]
    ids: list[Id]
    features: list[Features]
    codes: list[int]


class Lookback:
    """The latest rows as they were sent, for models that ask about earlier ones."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._ids: list[Id] = []
        self._keys: list[Key] = []
        self._features: list[Features] = []

    def extend(self, ids: list[Id], keys: list[Key], features: list[Features]) -> None:
        for kept, new in ((self._ids, ids), (self._keys, keys), (self._features, features)):
            del kept[: max(len(kept) - self.size, 0)]
            kept.extend(new)  # type: ignore[arg-type]

    def row(self, age: int) -> tuple[Id, Key, Features] | None:
        """The row that came `age` rows before the next one."""
        if age > len(self._ids):
            return None
        return self._ids[-age], self._keys[-age], self._features[-age]

    def export(self) -> dict[str, Any]:
        start = max(len(self._ids) - self.size, 0)
        keys = list(map(key_to_text, self._keys[start:]))
        return {"ids": self._ids[start:], "keys": keys, "features": self._features[start:]}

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
        self.extend(ids, keys, list(map(shortened, features)))


class Intake:
    """A chunk of ordinary rows is handled whole; any other row by row, with the same result."""

    def __init__(self, desk: LabelDesk, reader: Reader, outbox: Outbox) -> None:
        self._desk, self._reader, self._outbox = desk, reader, outbox
        self._learner = desk.learner
        self.lookback = Lookback(desk.learner.engine.model.lookback)
        self._bulky_offsets: set[int] = set()

    def read(self, topic: str, records: Iterable[Record]) -> None:
        rows: list[Any] = []
        sources: list[Record] = []
        indexes: list[int] = []
        size = 0
        for record in records:
            value, length = decode(record), len(record.value or b"")
            if type(value) is list:
                rows += value
                sources += repeat(record, len(value))
                indexes += range(len(value))
            else:
                rows.append(value)
                sources.append(record)
                indexes.append(0)
            size += length
            if length > MAX_ROW_BYTES and length > MAX_ROW_BYTES * (indexes[-1:] or [0])[0]:
                self._bulky_offsets.add(record.offset)
            if len(rows) >= _CHUNK_ROWS or size > _CHUNK_BYTES:
                self._read_chunk(topic, rows, sources, indexes)
                rows, sources, indexes, size = [], [], [], 0
        self._read_chunk(topic, rows, sources, indexes)

    def _read_chunk(
        self, topic: str, rows: list[Any], records: list[Record], indexes: list[int]
    ) -> None:
        if rows and not self._read_whole(rows, records, indexes):
            self._read_each(topic, rows, records, indexes)
        self._bulky_offsets.clear()

    def _read_whole(self, rows: list[Any], records: list[Record], indexes: list[int]) -> bool:
        if (read := self._reader.instances(rows, records, indexes)) is None:
            return False
        ids, features, labels = read
        awaited = self._desk.waiting.by_id
        if awaited and any(map(awaited.__contains__, map(str, ids))):
            return False
        if (codes := self._learner.classes.find_all(labels)) is None:
            return False
        if (block := self._learner.features.encode_usual(features)) is None:
            return False
        self._arrive(Run(records, indexes, ids, features, codes), block)
        return True

    def _read_each(
        self, topic: str, rows: list[Any], records: list[Record], indexes: list[int]
    ) -> None:
        learner, desk = self._learner, self._desk
        pending: list[tuple[Any, ...]] = []
        for row, record, index in zip(rows, records, indexes, strict=True):
            try:
                identifier, features, label = self._reader.instance(row, record, index)
                code = self._find_class(label)
                encoded = learner.features.encode(features).tobytes()
            except InvalidValue as error:
                self._refuse(error, topic, record, index, row)
                continue
            if learner.features.revision != learner.revision:
                self._flush(pending)
                learner.declare()
            early = desk.collect(str(identifier)) if str(identifier) in desk.waiting.by_id else []
            if early and code == NO_LABEL:
                label = early[0].label
                code = learner.classes.known(label)
                early, label = (early, None) if code is None else (early[1:], label)
            if code is not None and not early:
                pending.append((record, index, identifier, features, code, encoded))
                continue
            # A new class must not show in its own row's prediction, so the label follows the row.
            self._flush(pending)
            pending.append((record, index, identifier, features, NO_LABEL, encoded))
            self._flush(pending, ask=False)
            desk.teach(learner.engine.rows_seen - 1, label, early)
        self._flush(pending)

    def _find_class(self, label: Any) -> int | None:
        try:
            return self._learner.classes.find(label)
        except InvalidValue as error:
            raise InvalidValue(str(error), self._reader.label_field) from None

    def _refuse(
        self, error: InvalidValue, topic: str, record: Record, index: int, row: Any
    ) -> None:
        identifier = self._reader.any_id(row, record, of_label=False)
        origin = origin_of(topic, record, index, row)
        self._outbox.refuse(error, identifier, record.key, origin, alone=False)

    def _flush(self, pending: list[tuple[Any, ...]], ask: bool = True) -> None:
        if pending:
            *columns, encoded = map(list, zip(*pending, strict=True))
            block = np.frombuffer(bytearray().join(encoded))
            self._arrive(Run(*columns), block.reshape(len(pending), len(encoded[0]) // 8), ask)
            pending.clear()

    def _arrive(self, run: Run, block: Floats2, ask: bool = True) -> None:
        arrivals = self._learner.engine.arrive(block, np.array(run.codes, np.int32), ask)
        keys = list(map(attrgetter("key"), run.records))
        offsets = list(map(attrgetter("offset"), run.records))
        features = run.features
        if self._bulky_offsets:
            bulky = map(self._bulky_offsets.__contains__, offsets)
            features = [shortened(x) if cut else x for x, cut in zip(features, bulky, strict=True)]
        self.lookback.extend(run.ids, keys, features)
        self._desk.index.add(run.ids, arrivals.first)
        self._outbox.predict(arrivals, run.ids, keys, (offsets, run.indexes))
        if len(arrivals.requests.numbers):
            self._ask(arrivals.requests, arrivals.first, offsets)

    def _ask(self, asked: Asked, first: int, offsets: list[int]) -> None:
        end, numbers, moments = first + len(offsets), asked.numbers.tolist(), asked.at.tolist()
        # A model that was saved elsewhere may ask about a row that this loop never kept.
        rows = [
            self.lookback.row(end - number) if moment - number <= self.lookback.size else None
            for number, moment in zip(numbers, moments, strict=True)
        ]
        self._desk.index.add_requests(
            (row[0], number) for row, number in zip(rows, numbers, strict=True) if row
        )
        self._outbox.ask(asked, rows, [offsets[moment - first] for moment in moments])

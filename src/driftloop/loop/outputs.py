"""Writes the records that the loop publishes. Each fits a Kafka record, whatever came in."""

from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from driftloop.encoding.features import ClassEncoder
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Ints
from driftloop.kernels.json.predictions import PredictionWriter
from driftloop.labelling.engine import REASONS, Arrivals, Asked
from driftloop.loop.config import LoopConfig
from driftloop.loop.runs import Key, Run
from driftloop.reading.records import MAX_KEY_BYTES, Id, Origin

MAX_OUTPUT_BYTES = 900_000
# The features of a row that is kept, or passed on, are cut to about this size.
MAX_ROW_BYTES = 128 * 1024
_MOST_PLAIN_BYTES = 32 * 2**20

Message = tuple[Key, bytes]


class Output(NamedTuple):
    """Records to publish as `(key, value)`, routed ones as `(partition, key, value)`."""

    predictions: Collection[Message]
    requests: Collection[Message]
    dead_letters: Collection[Message]
    routed: list[tuple[int, Key, bytes]]
    events: list[dict[str, Any]]


class Compressed(Collection[Message]):
    """Messages too large to hold at once. They are expanded a block at a time."""

    def __init__(self, keys: list[Key], blocks: list[tuple[Any, list[int]]]) -> None:
        self._keys, self._blocks = keys, blocks

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, message: object) -> bool:
        return any(message == each for each in self)

    def __iter__(self) -> Iterator[Message]:
        keys = iter(self._keys)
        for block, bounds in self._blocks:
            text = _zstd().decompress(block, bounds[-1], asbytes=True)
            yield from ((next(keys), text[a:b]) for a, b in pairwise(bounds))


class Channel:
    """The records for one topic. With `arrays`, rows that share a cause and a key share one."""

    def __init__(self, arrays: bool) -> None:
        self._arrays = arrays
        self._keys: list[Key] = []
        self._values: list[bytes] = []
        self._blocks: list[tuple[Any, list[int]]] = []
        self._open: list[bytes | memoryview] = []
        self._open_for: tuple[object, Key] = None, None
        self._bytes = self._open_bytes = 0

    def add(self, cause: object, key: Key, row: bytes | memoryview) -> None:
        if not self._arrays:
            return self._extend([key], [bytes(row)], len(row))
        if (cause, key) != self._open_for or self._open_bytes + len(row) + 2 > MAX_OUTPUT_BYTES:
            self.seal()
        self._open.append(row)
        self._open_for, self._open_bytes = (cause, key), self._open_bytes + len(row) + 1
        return None

    def add_many(self, causes: Ints, keys: list[Key], rows: memoryview, bounds: Ints) -> None:
        """Add `rows`, which start at `bounds` and are each followed by a comma."""
        if not self._arrays:
            text, spans = bytes(rows[: bounds[-1]]), pairwise(bounds.tolist())
            return self._extend(keys, [text[a : b - 1] for a, b in spans], len(text))
        changes = np.flatnonzero(causes[1:] != causes[:-1]) + 1
        for first, end in pairwise([0, *changes.tolist(), len(keys)]):
            fits = self._open_bytes + bounds[end] - bounds[first] < MAX_OUTPUT_BYTES
            for a, b in [(first, end)] if fits else pairwise(range(first, end + 1)):
                self.add(int(causes[first]), keys[first], rows[bounds[a] : bounds[b] - 1])
        return None

    def seal(self) -> None:
        """Close the open array. Only between input records, or batching would show."""
        if self._open:
            self._extend([self._open_for[1]], [b"[%b]" % b",".join(self._open)], self._open_bytes)
            self._open, self._open_bytes = [], 0

    def take(self) -> Collection[Message]:
        if self._blocks:
            self._compress()
        keys, values, blocks = self._keys, self._values, self._blocks
        self._keys, self._values, self._blocks, self._bytes = [], [], [], 0
        return Compressed(keys, blocks) if blocks else list(zip(keys, values, strict=True))

    def _extend(self, keys: list[Key], values: list[bytes], size: int) -> None:
        self._keys += keys
        self._values += values
        self._bytes += size
        if self._bytes > _MOST_PLAIN_BYTES:
            self._compress()

    def _compress(self) -> None:
        block = _zstd().compress(b"".join(self._values), asbytes=True)
        self._blocks.append((block, [0, *accumulate(map(len, self._values))]))
        self._values, self._bytes = [], 0


def _zstd() -> Any:
    import pyarrow

    return pyarrow.Codec("zstd")


class Outbox:
    """Holds what is to be published until it is drained. While `muted`, nothing is written."""

    def __init__(self, config: LoopConfig, partition: int) -> None:
        self.muted = False
        self.dead_letter_count = 0
        self._learner, self._partition = config.name, partition
        self._channels = [Channel(config.batch_output) for _ in range(3)]
        self._predictions, self._requests, self._dead_letters = self._channels
        self._routed: list[tuple[int, Key, bytes]] = []
        self._events: list[dict[str, Any]] = []
        self.name_classes(ClassEncoder())

    def name_classes(self, classes: ClassEncoder) -> None:
        self._classes, self._texts = list(classes.values), list(classes.texts)
        values, keys = list(map(_json, self._classes)), list(map(_json, self._texts))
        self._writer = PredictionWriter(_json(self._learner), self._partition, values, keys)

    def predict(self, arrivals: Arrivals, run: Run) -> None:
        if self.muted:
            return
        shares = orjson.dumps(arrivals.probabilities.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        decisions = arrivals.predictions, arrivals.requested, arrivals.versions
        numbers = np.array([*decisions, run.offsets, run.indexes], np.int64)
        rows = self._writer.rows(run.ids.lines, memoryview(shares)[1:-1], numbers)
        self._predictions.add_many(run.offsets, run.keys, *rows)

    def ask(self, asked: Asked, rows: list[tuple[Id, Key, Any] | None], causes: list[int]) -> None:
        """Write requests. `rows` holds the id, key and features of each."""
        if self.muted:
            return
        details = asked.predictions.tolist(), asked.probabilities.tolist(), asked.reasons.tolist()
        for row, cause, prediction, shares, reason in zip(rows, causes, *details, strict=True):
            if row is None:
                continue
            identifier, key, features = row
            known = prediction >= 0
            request = {
                "id": identifier,
                "learner": self._learner,
                "partition": self._partition,
                "features": features,
                "prediction": self._classes[prediction] if known else None,
                "probabilities": dict(zip(self._texts, shares, strict=True)) if known else {},
                "reason": REASONS[reason],
            }
            value = _json(request)
            if len(value) + 2 > MAX_OUTPUT_BYTES:
                value = _json(request | {"features": shortened(features)})
            self._requests.add(cause, key, value)

    def refuse(
        self, error: InvalidValue, identifier: Id | None, key: Key, origin: Origin, alone: bool
    ) -> None:
        """Write a dead letter. `alone` marks one that is not about the record being read."""
        self.dead_letter_count += 1
        if self.muted:
            return
        letter = {
            "id": identifier,
            "learner": self._learner,
            "topic": origin.topic,
            "partition": origin.partition,
            "offset": origin.offset,
            "index": origin.place,
            "error": str(error),
            "field": error.field,
            "value": origin.excerpt,
        }
        key = None if key and len(key) > MAX_KEY_BYTES else key
        self._dead_letters.add(object() if alone else origin.offset, key, _json(letter))

    def route(self, partition: int, key: Key, value: bytes) -> None:
        if not self.muted:
            self._routed.append((partition, key, value))

    def announce(self, event: dict[str, Any]) -> None:
        if not self.muted:
            self._events.append(event)

    def seal(self) -> None:
        for channel in self._channels:
            channel.seal()

    def drain(self) -> Output:
        predictions, requests, dead_letters = (channel.take() for channel in self._channels)
        output = Output(predictions, requests, dead_letters, self._routed, self._events)
        self._routed, self._events = [], []
        return output


def shortened(features: dict[str, Any]) -> dict[str, Any]:
    """Valid features in at most `MAX_ROW_BYTES`: as they are, with their texts cut, or none."""
    if len(orjson.dumps(features)) <= MAX_ROW_BYTES:
        return features
    flat = flatten(features)
    # JSON takes up to six bytes a character.
    most = MAX_ROW_BYTES // 12 // max(sum(type(value) is str for value in flat.values()), 1)
    cut = {name: value[:most] if type(value) is str else value for name, value in flat.items()}
    return cut if len(orjson.dumps(cut)) <= MAX_ROW_BYTES else {}


def _json(value: Any) -> bytes:
    # A copy, because orjson's result holds on to a buffer of several kilobytes.
    return bytes(memoryview(orjson.dumps(value)))

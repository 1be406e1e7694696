"""Writes the records that the loop publishes. Each fits a Kafka record, whatever came in."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Ints
from driftloop.kernels.json_predictions import PredictionWriter
from driftloop.labelling.engine import REASONS, Arrivals, Asked
from driftloop.learners.encoding import ClassEncoder
from driftloop.learners.encoding_values import flatten
from driftloop.loop.config import LoopConfig
from driftloop.loop.records import MAX_KEY_BYTES, Id, Origin

MAX_OUTPUT_BYTES = 900_000
# The features of a row that is kept, or passed on, are cut to about this size.
MAX_ROW_BYTES = 128 * 1024

Key = bytes | None
Message = tuple[Key, bytes]


class Output(NamedTuple):
    """Records to publish as `(key, value)`, routed ones as `(partition, key, value)`."""

    predictions: list[Message]
    requests: list[Message]
    dead_letters: list[Message]
    routed: list[tuple[int, Key, bytes]]
    events: list[dict[str, Any]]


class Channel:
    """The records for one topic. With `arrays`, rows that share a cause and a key share one."""

    def __init__(self, arrays: bool) -> None:
        self._arrays = arrays
        self._messages: list[Message] = []
        # A cause, a key, and one or more rows with newlines between them.
        self._open: list[tuple[object, Key, bytes | memoryview]] = []

    def add(self, cause: object, key: Key, row: bytes) -> None:
        if self._arrays:
            self._open.append((cause, key, row))
        else:
            self._messages.append((key, row))

    def add_lines(self, causes: Ints, keys: list[Key], lines: memoryview, bounds: Ints) -> None:
        if not self._arrays:
            self._messages += zip(keys, bytes(lines[: bounds[-1] - 1]).split(b"\n"), strict=True)
            return
        firsts = np.concatenate(([0], np.flatnonzero(causes[1:] != causes[:-1]) + 1))
        spans = pairwise([*bounds[firsts].tolist(), bounds[-1]])
        groups = zip(firsts.tolist(), causes[firsts].tolist(), spans, strict=True)
        self._open += [(cause, keys[row], lines[a : b - 1]) for row, cause, (a, b) in groups]

    def seal(self) -> None:
        """Close the open arrays. Only between input records, or batching would show."""
        for (_, key), group in groupby(self._open, itemgetter(0, 1)):
            lines = b"\n".join([part[2] for part in group])
            if len(lines) + 2 <= MAX_OUTPUT_BYTES:
                self._messages.append((key, b"[%b]" % lines.replace(b"\n", b",")))
            else:
                self._messages += zip(repeat(key), _arrays(lines.split(b"\n")))
        self._open = []

    def take(self) -> list[Message]:
        messages, self._messages = self._messages, []
        return messages


def _arrays(rows: list[bytes]) -> Iterator[bytes]:
    if len(rows) == 1 or sum(map(len, rows)) + len(rows) < MAX_OUTPUT_BYTES:
        yield b"[%b]" % b",".join(rows)
    else:
        yield from _arrays(rows[: len(rows) // 2])
        yield from _arrays(rows[len(rows) // 2 :])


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

    def predict(
        self, arrivals: Arrivals, ids: Sequence[Id], keys: list[Key], offsets: Ints, indexes: Ints
    ) -> None:
        if self.muted:
            return
        # Indenting puts a line break between the items, and JSON has none within one.
        id_lines = orjson.dumps(ids, option=orjson.OPT_INDENT_2)[4:-1].replace(b",\n  ", b"\n")
        shares = orjson.dumps(arrivals.probabilities.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        numbers = [arrivals.predictions, arrivals.requested, arrivals.versions, offsets, indexes]
        lines = self._writer.lines(id_lines, shares[1:-1] + b",", np.array(numbers, np.int64))
        self._predictions.add_lines(offsets, keys, *lines)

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

"""Writes the records that the loop publishes. Each fits a Kafka record, whatever came in."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import orjson

from driftloop.errors import InvalidValue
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
        self._rows: list[bytes] = []
        self._groups: list[tuple[object, Key]] = []

    def add(self, causes: Iterable[object], keys: Iterable[Key], rows: list[bytes]) -> None:
        if self._arrays:
            self._rows += rows
            self._groups += zip(causes, keys, strict=True)
        else:
            self._messages += zip(keys, rows, strict=True)

    def seal(self) -> None:
        """Close the open arrays. Only between input records, or batching would show."""
        start = 0
        for (_, key), group in groupby(self._groups):
            stop = start + len(list(group))
            self._messages += zip(repeat(key), _arrays(self._rows[start:stop]))
            start = stop
        self._rows, self._groups = [], []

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
        self._classes, self._texts = classes.values + [None], list(classes.texts)  # noqa: RUF005
        self._class_json = [_json(value) for value in self._classes]
        shares = b",".join(_literal(text) + b":%b" for text in self._texts)
        head = b'{"id":%b,"learner":' + _literal(self._learner) + b',"prediction":%b'
        tail = b',"requested":%b,"model_version":%b,"partition":' + _json(self._partition)
        tail += b',"offset":%b,"index":%b}\n'
        self._template = head + b',"probabilities":{' + shares + b"}" + tail
        self._null_template = head + b',"probabilities":{}' + tail

    def predict(
        self, arrivals: Arrivals, ids: list[Id], keys: list[Key], places: Sequence[list[int]]
    ) -> None:
        """Write a prediction a row. `places` holds the rows' offsets and their indexes."""
        if self.muted:
            return
        # Filling one template is several times faster than serialising a dict a row.
        predictions = list(map(self._class_json.__getitem__, arrivals.predictions.tolist()))
        head = [_each_json(ids), predictions]
        tail = [_each_number(part) for part in (arrivals.requested, arrivals.versions, *places)]
        nulls = int(np.count_nonzero(arrivals.predictions < 0))
        rows = _fill(self._null_template, [part[:nulls] for part in head + tail]) if nulls else []
        if nulls < len(ids):
            shares, count = _each_number(arrivals.probabilities.ravel()), len(self._texts)
            columns = [*head, *(shares[code::count] for code in range(count)), *tail]
            rows += _fill(self._template, [part[nulls:] for part in columns] if nulls else columns)
        self._predictions.add(places[0], keys, rows)

    def ask(self, asked: Asked, rows: list[tuple[Id, Key, Any] | None], causes: list[int]) -> None:
        """Write requests. `rows` holds the id, key and features of each."""
        if self.muted:
            return
        details = (
            part.tolist() for part in (asked.predictions, asked.probabilities, asked.reasons)
        )
        for row, cause, prediction, shares, reason in zip(rows, causes, *details, strict=True):
            if row is None:
                continue
            request = {
                "id": row[0],
                "learner": self._learner,
                "partition": self._partition,
                "features": row[2],
                "prediction": self._classes[prediction],
                "probabilities": {} if prediction < 0 else dict(zip(self._texts, shares)),  # noqa: B905
                "reason": REASONS[reason],
            }
            self._requests.add((cause,), (row[1],), [with_features_that_fit(request)])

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
        self._dead_letters.add((object() if alone else origin.offset,), (key,), [_json(letter)])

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


def with_features_that_fit(message: dict[str, Any]) -> bytes:
    value = _json(message)
    if len(value) > MAX_OUTPUT_BYTES - 2:
        value = _json(message | {"features": shortened(message["features"])})
    return value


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


def _literal(text: str) -> bytes:
    return orjson.dumps(text).replace(b"%", b"%%")


def _each_json(values: list[Id]) -> list[bytes]:
    # Indenting puts a line break between the items, and JSON has none within one.
    return orjson.dumps(values, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")


def _each_number(values: Any) -> list[bytes]:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")


def _fill(template: bytes, columns: list[list[bytes]]) -> list[bytes]:
    count, width = len(columns[0]), len(columns)
    cells = [b""] * (count * width)
    for place, column in enumerate(columns):
        cells[place::width] = column
    return (template * count % tuple(cells)).split(b"\n")[:-1]

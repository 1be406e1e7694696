"""Writes the records that the loop publishes. Each fits a Kafka record, whatever came in."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson

from driftloop.encoding.features import ClassEncoder
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Ints
from driftloop.kernels.json.predictions import PredictionWriter
from driftloop.labelling.arrivals import Explanations
from driftloop.labelling.engine import REASONS, Arrivals, Asked
from driftloop.loop.channels import MAX_OUTPUT_BYTES as MAX_OUTPUT_BYTES
from driftloop.loop.channels import Channel
from driftloop.loop.channels import Message as Message
from driftloop.loop.config import LoopConfig
from driftloop.loop.runs import Key, Run
from driftloop.reading.config import EventMapping
from driftloop.reading.formats.predictions import AvroPredictions
from driftloop.reading.records import MAX_KEY_BYTES, Headers, Id, Origin, RecordLike, headers_of
from driftloop.reading.schemas import Schemas

if TYPE_CHECKING:
    from driftloop.reading.formats.arrow.predictions import Predicted

# The features of a row that is kept, or passed on, are cut to about this size.
MAX_ROW_BYTES = 128 * 1024
_LONGEST_HEADER = 8192


class Output(NamedTuple):
    """Records to publish as `(key, value)`, routed ones as `(partition, key, value)`."""

    predictions: Collection[Message]
    requests: Collection[Message]
    dead_letters: Collection[Message]
    routed: list[tuple[int, Key, bytes]]
    events: list[dict[str, Any]]
    examples: Collection[Message] = ()
    held: Collection[Message] = ()


class AskedRow(NamedTuple):
    """What a request says about its row."""

    id: Id
    key: Key
    features: dict[str, Any]
    partition: int
    shown: dict[str, Any] | None


class Outbox:
    """Holds what is to be published until it is drained. While `muted`, nothing is written."""

    def __init__(self, config: LoopConfig, partition: int = 0) -> None:
        self.muted = False
        self.dead_letter_count = 0
        self._learner, self._mapping = config.name, config.mapping
        self._channels = [Channel(config.batch_output) for _ in range(3)]
        self._predictions, self._requests, self._dead_letters = self._channels
        self._routed: list[tuple[int, Key, bytes]] = []
        self._events: list[dict[str, Any]] = []
        self._avro: AvroPredictions | None = None
        self._table: list[Predicted] | None = None
        self.name_model(config.champion, ClassEncoder())

    def name_model(self, model: str | None, classes: ClassEncoder) -> None:
        """Predictions name their model, if there is a choice of them."""
        self._signature = _json(self._learner) + (b',"model":%b' % _json(model) if model else b"")
        self._names = {"learner": self._learner} | ({"model": model} if model else {})
        self.name_classes(classes)

    def prepare(self, schemas: Schemas | None) -> None:
        """Register the schema of Avro predictions, or raise `RegistryUnavailable`."""
        if self._mapping.avro_predictions and schemas and not (self._avro or self.muted):
            self._avro = AvroPredictions(schemas)

    def name_classes(self, classes: ClassEncoder) -> None:
        self._classes, self._texts = list(classes.values), list(classes.texts)
        values, keys = list(map(_json, self._classes)), list(map(_json, self._texts))
        self._writer = PredictionWriter(self._signature, values, keys)

    def predict(self, arrivals: Arrivals, run: Run) -> None:
        if self.muted:
            return
        if self._table is not None:
            self._add_to_table(self._table, arrivals, run)
            return
        shares = orjson.dumps(arrivals.probabilities.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        decisions = arrivals.predictions, arrivals.requested, arrivals.versions
        numbers = np.array([*decisions, run.partitions, run.offsets, run.indexes], np.int64)
        rows = self._writer.rows(run.ids.lines, memoryview(shares)[1:-1], numbers)
        if self._avro or self._mapping.copy or self._mapping.headers or arrivals.explanations:
            self._predict_each(run, *rows, arrivals.explanations)
        else:
            self._predictions.add_many(run, *rows)

    def _predict_each(
        self, run: Run, rows: memoryview, bounds: Ints, reasons: Explanations | None
    ) -> None:
        causes = zip(run.partitions.tolist(), run.offsets.tolist(), strict=True)
        spans = pairwise(bounds.tolist())
        for row, (cause, (start, end)) in enumerate(zip(causes, spans, strict=True)):
            text, extras = bytes(rows[start : end - 1]), run.extras[row] if run.extras else None
            if extras and extras.copied is not None:
                text = b'%b,"copied":%b}' % (text[:-1], orjson.dumps(extras.copied))
            if reasons:
                text = b'%b,"reasons":%b}' % (text[:-1], orjson.dumps(reasons[row]))
            value = self._avro.encode(text) if self._avro else text
            headers = extras.headers if extras and self._mapping.headers else None
            self._predictions.add(cause, run.keys[row], value, headers)

    @contextmanager
    def answering_in_arrow(self, record: RecordLike) -> Iterator[None]:
        """Meanwhile predictions are gathered into columns, unless the settings ask for Avro."""
        from driftloop.reading.formats.arrow.predictions import write_predictions

        parts: list[Predicted] = []
        self._table = None if self._avro else parts
        try:
            yield
        finally:
            self._table = None
        if parts:
            place = record.partition, record.offset
            headers = passed_headers(record, self._mapping) if self._mapping.headers else None
            about = self._names, self._classes, place, MAX_OUTPUT_BYTES
            for value in write_predictions(parts, *about):
                self._predictions.add_whole(record.key, value, headers)

    def _add_to_table(self, parts: list[Predicted], arrivals: Arrivals, run: Run) -> None:
        from driftloop.reading.formats.arrow.predictions import Predicted, id_column

        ids = id_column(run.ids.values) if run.ids.column is None else run.ids.column
        details: dict[str, Sequence[Any]] = {}
        if self._mapping.copy and run.extras:
            details["copied"] = [each.copied for each in run.extras]
        if self._mapping.explain:
            details["reasons"] = arrivals.explanations or [[]] * len(ids)
        decisions = arrivals.predictions, arrivals.probabilities, arrivals.requested
        parts.append(Predicted(ids, *decisions, arrivals.versions, run.indexes, details))

    def ask(self, asked: Asked, rows: list[AskedRow | None], causes: Sequence[object]) -> None:
        if self.muted:
            return
        details = asked.predictions.tolist(), asked.probabilities.tolist(), asked.reasons.tolist()
        explained: Sequence[object] = asked.explanations or [None] * len(rows)
        for row, cause, reasons, *said in zip(rows, causes, explained, *details, strict=True):
            if row is None:
                continue
            prediction, shares, reason = said
            known = prediction >= 0
            request = {
                "id": row.id,
                "learner": self._learner,
                "partition": row.partition,
                "features": row.features,
                "prediction": self._classes[prediction] if known else None,
                "probabilities": dict(zip(self._texts, shares, strict=True)) if known else {},
                "reason": REASONS[reason],
            }
            if row.shown is not None:
                request["shown"] = row.shown
            if reasons is not None:
                request["reasons"] = reasons
            value = _json(request)
            if len(value) + 2 > MAX_OUTPUT_BYTES:
                value = _json(request | {"features": shortened(row.features)})
            self._requests.add(cause, row.key, value)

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
        cause = object() if alone else (origin.partition, origin.offset)
        self._dead_letters.add(cause, key, _json(letter))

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


def passed_headers(record: RecordLike, mapping: EventMapping) -> Headers:
    sent = dict(headers_of(record))
    passed = [(name, sent[name]) for name in mapping.headers if name in sent]
    return [each for each in passed if len(each[1] or b"") <= _LONGEST_HEADER]


def shortened(features: dict[str, Any]) -> dict[str, Any]:
    """Valid features in at most `MAX_ROW_BYTES`: as they are, with their texts cut, or none."""
    if len(orjson.dumps(features)) <= MAX_ROW_BYTES:
        return features
    flat = flatten(features)
    # JSON takes up to six bytes a character.
    most = MAX_ROW_BYTES // 12 // max(sum(isinstance(value, str) for value in flat.values()), 1)
    cut = {name: value[:most] if isinstance(value, str) else value for name, value in flat.items()}
    return cut if len(orjson.dumps(cut)) <= MAX_ROW_BYTES else {}


def _json(value: Any) -> bytes:
    # A copy, because orjson's result holds on to a buffer of several kilobytes.
    return bytes(memoryview(orjson.dumps(value)))

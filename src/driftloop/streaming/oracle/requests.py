"""A label request, what can come of it, and the records that say so."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from driftloop.reading.records import Record
from driftloop.streaming.oracle.ledger import Place

VALUE_BYTES = 4096
ERROR_CHARACTERS = 1000
ANSWER_BYTES = 900_000


@dataclass(eq=False, slots=True)
class LabelRequest:
    partition: int
    place: Place
    key: bytes | None
    body: Any
    """The request as published; or, if it is not usable, whatever was there."""

    @property
    def usable(self) -> bool:
        body = self.body
        return (
            isinstance(body, dict)
            and isinstance(body.get("id"), str | int | float)
            and isinstance(body.get("learner"), str | None)
            and isinstance(body.get("partition"), int | None)
        )


class Outcome(NamedTuple):
    """With neither a label nor an error, the request is left for someone else."""

    request: LabelRequest
    label: str | int | bool | None = None
    error: str | None = None


def unpack(record: Record) -> Iterator[LabelRequest]:
    try:
        parsed = orjson.loads(record.value or b"")
    except orjson.JSONDecodeError:
        parsed = (record.value or b"")[:VALUE_BYTES].decode(errors="replace")
    for index, body in enumerate(parsed if isinstance(parsed, list) else [parsed]):
        yield LabelRequest(record.partition, (record.offset, index), record.key, body)


def label_record(outcome: Outcome, by: str) -> bytes:
    body = outcome.request.body
    answer = {name: body[name] for name in ("id", "learner", "partition") if name in body}
    answer |= {"label": outcome.label, "by": by, "label_id": uuid.uuid4().hex}
    if isinstance(body.get("features"), dict):
        # A learner that has forgotten the row can still learn from these.
        value = _json(answer | {"features": body["features"]})
        if 0 < len(value) <= ANSWER_BYTES:
            return value
    return _json(answer)


def dead_letter(outcome: Outcome, topic: str) -> bytes:
    request = outcome.request
    body = request.body if request.usable else {}
    value = request.body.encode() if isinstance(request.body, str) else _json(request.body)
    error = str(outcome.error)[:ERROR_CHARACTERS].encode(errors="replace").decode()
    return _json(
        {
            "id": body.get("id"),
            "learner": body.get("learner"),
            "topic": topic,
            "partition": request.partition,
            "offset": request.place[0],
            "index": request.place[1],
            "error": error,
            "field": None,
            "value": value[:VALUE_BYTES].decode(errors="ignore"),
        }
    )


def _json(value: object) -> bytes:
    """Empty for the one thing that orjson reads and will not write: very deep nesting."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return b""

"""One topic's records to rows: decode, open the envelope, filter and transform."""

import datetime
import uuid
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from driftloop.encoding.classes import label_key
from driftloop.encoding.values import MAX_DEPTH, is_missing
from driftloop.errors import InvalidValue
from driftloop.reading.config import (
    ENVELOPE,
    KAFKA_HEADER,
    KAFKA_KEY,
    KAFKA_TIMESTAMP,
    EventMapping,
)
from driftloop.reading.envelopes import OPENERS, Opened
from driftloop.reading.formats import Decoder
from driftloop.reading.formats.plain_json import decode_json, writable
from driftloop.reading.functions import load_function
from driftloop.reading.keys import decode_key, key_as_id
from driftloop.reading.paths import lookup
from driftloop.reading.record_columns import Records
from driftloop.reading.records import (
    FILTERED,
    MAX_KEY_BYTES,
    MAX_RECORD_BYTES,
    MAX_RECORD_ROWS,
    TOMBSTONE,
    RecordLike,
    Relabel,
    Unreadable,
    header,
    headers_of,
)


def is_answer(row: Any) -> bool:
    """Whether an oracle or the inbox wrote this, which no mapping applies to."""
    if type(row) is not dict or "id" not in row:
        return False
    return ("label" in row or "retract" in row) and ("learner" in row or "by" in row)


class Events:
    """Each row comes as a dict, or as `Unreadable`, `Skipped` or `Relabel`, or is not an object."""

    def __init__(self, mapping: EventMapping, of_label: bool, decoder: Decoder) -> None:
        self._decoder, self._of_label = decoder, of_label
        self._steps = steps = mapping.steps(of_label)
        self._open = OPENERS[steps.envelope] if steps.envelope else None
        self._where = [(path, set(map(spelling, values))) for path, values in steps.where.items()]
        self._has_steps = bool(self._open or self._where or steps.transform)
        self._keeps_envelope = mapping.names(ENVELOPE)
        self._lends_id = (
            steps.envelope == "cloudevents" and mapping.id_field == "id" and not of_label
        )
        self._label_field = mapping.label_field

    def of_record(self, record: RecordLike) -> list[Any]:
        value, key = record.value, record.key
        if value is None:
            return [TOMBSTONE]
        if len(value) > MAX_RECORD_BYTES:
            return _refusal(f"The record is over {MAX_RECORD_BYTES:,} bytes. Send smaller ones.")
        if key and len(key) > MAX_KEY_BYTES:
            return _refusal(f"The record's key is over {MAX_KEY_BYTES:,} bytes. Shorten it.")
        if self._steps.decode is None:
            row = self._decoder.decode(value)
            return self.of_value(row, record) if self._has_steps or type(row) is list else [row]
        if self._of_label and _holds_answers(answers := decode_json(value)):
            return self.of_value(answers, record)
        return self.of_value(_call(self._steps.decode, value), record)

    def of_records(self, records: Sequence[RecordLike]) -> list[list[Any]]:
        """What `of_record` gives for each, and sooner if they share a schema."""
        decoded = self._decoded_alike(Records.of(records))
        if decoded is None:
            return list(map(self.of_record, records))
        return list(map(self.of_value, decoded, records))

    def plain_rows(self, records: Records) -> list[dict[str, Any]] | None:
        """Each record's row, if each is one object that needs no step."""
        decoded = None if self._has_steps else self._decoded_alike(records)
        return decoded if decoded and set(map(type, decoded)) == {dict} else None

    def _decoded_alike(self, records: Records) -> list[Any] | None:
        values, longest_key = records.texts(), max(map(len, filter(None, records.keys)), default=0)
        usual = longest_key <= MAX_KEY_BYTES and max(map(len, values)) <= MAX_RECORD_BYTES
        return self._decoder.decode_alike(values) if usual and not self._steps.decode else None

    def of_value(self, value: Any, record: RecordLike | None) -> list[Any]:
        if type(value) is not list:
            return [self._row(value, record) if self._has_steps else value]
        if len(value) > MAX_RECORD_ROWS:
            return _refusal(
                f"The record has more than {MAX_RECORD_ROWS:,} rows. Send smaller arrays."
            )
        return [self._row(row, record) for row in value] if self._has_steps else value

    def field(self, row: Any, record: RecordLike | None, path: str) -> Any:
        """The value at a path, which may lead to the record's key, headers or time."""
        if path[0] != "@":
            return lookup(row, path)
        key = record and record.key
        if path == KAFKA_KEY:
            return key_as_id(key or None, self._decoder)
        if path.startswith(f"{KAFKA_KEY}."):
            return lookup(decode_key(key or None, self._decoder), path[len(KAFKA_KEY) + 1 :])
        if path.startswith(KAFKA_HEADER):
            return decode_key(header(record, path.removeprefix(KAFKA_HEADER)))
        return getattr(record, "timestamp", None) if path == KAFKA_TIMESTAMP else lookup(row, path)

    def _row(self, value: Any, record: RecordLike | None) -> Any:
        if type(value) is not dict or (self._of_label and is_answer(value)):
            return value
        row, envelope, updated = Opened(value, {})
        if self._open:
            try:
                row, envelope, updated = self._open(value, headers_of(record))
            except InvalidValue as error:
                return Unreadable(error, value)
            if type(row) is not dict:
                return row
        if self._lends_id and "id" not in row:
            row = row | {"id": envelope.get("id")}
        outer = {ENVELOPE: envelope} if self._keeps_envelope else {}
        for path, allowed in self._where:
            if spelling(self.field(row | outer if outer else row, record, path)) not in allowed:
                return FILTERED
        if self._steps.transform:
            row = _call(self._steps.transform, row)
            if type(row) is not dict:
                return row
        row = row | outer if outer else row
        labelled = updated and not self._of_label and not is_missing(lookup(row, self._label_field))
        return Relabel(row) if labelled else row


def _refusal(problem: str) -> list[Any]:
    return [Unreadable.because(problem)]


def _holds_answers(value: Any) -> bool:
    return is_answer(value[0] if type(value) is list and value else value)


def spelling(value: Any) -> str | None:
    """As with classes, `1`, `1.0` and `"1"` are one value, and so are `true` and `"true"`."""
    if isinstance(value, str | int):
        return label_key(value)
    return label_key(str(value)) if isinstance(value, float) else None


def _call(name: str, argument: Any) -> Any:
    """A user's function, whose fault costs no more than this one row."""
    function = load_function(name)
    try:
        result = function(argument)
        if result is None:
            return FILTERED
        if not isinstance(result, Mapping | list):
            return Unreadable.because(
                f"{name} returned {type(result).__name__}, not a dict or None."
            )
        return writable(_plain(result, MAX_DEPTH + 2))
    except (Exception, SystemExit) as error:
        problem = f"{name} failed with {type(error).__name__}: {error!s:.300}"
        return Unreadable.because(problem.encode(errors="replace").decode())


_PLAIN_FORMS: list[tuple[Any, Callable[[Any], Any]]] = [
    (np.generic | np.ndarray, lambda value: value.tolist()),
    (Decimal | float, float),
    (datetime.date, lambda value: value.isoformat()),
    (datetime.timedelta, datetime.timedelta.total_seconds),
    (uuid.UUID, str),
    (bytes, bytes.hex),
    (set | frozenset, sorted),
]


def _plain(value: Any, depth: int) -> Any:
    """What a function returned, in values that JSON can hold."""
    if value is None or type(value) is float or isinstance(value, str | int):
        return value
    if depth == 0:
        raise ValueError("its result is nested too deeply")
    if isinstance(value, Mapping):
        return {str(key): _plain(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, depth - 1) for each in value]
    for kinds, convert in _PLAIN_FORMS:
        if isinstance(value, kinds):
            return _plain(convert(value), depth - 1)
    raise TypeError(f"its result holds a {type(value).__name__}, which JSON cannot")

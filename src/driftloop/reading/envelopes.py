"""Taking a row out of what wraps it."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple

from driftloop.errors import InvalidValue
from driftloop.reading.formats import connect
from driftloop.reading.formats.plain_json import decode_json
from driftloop.reading.record_columns import Records
from driftloop.reading.records import (
    DELETE,
    FILTERED,
    TOMBSTONE,
    Headers,
    Unreadable,
    as_single,
    headers_of,
)

# Debezium's operations: create, read (in a snapshot), update, delete, truncate and message.
_NOT_ROWS = {"d": DELETE, "t": DELETE, "m": FILTERED}
_OPERATIONS = ("c", "r", "u", *_NOT_ROWS)

Row = dict[str, Any]


class Opened(NamedTuple):
    """Columns: each row, or what stands in for it, and its envelope if those have fields."""

    rows: list[Any]
    envelopes: list[Row]
    # By the place of each row that is an update, the row as it was, if the envelope tells.
    updates: dict[int, Any]


def envelope_of(value: Any, headers: Headers = ()) -> str | None:
    """Which envelope a decoded value seems to be in."""
    wrapped = connect.has_schema(value)
    inner = value["payload"] if wrapped else value
    if _is_change(inner):
        return "debezium"
    if _is_structured_event(value) or "ce_specversion" in dict(headers):
        return "cloudevents"
    return "connect" if wrapped else None


def _is_change(value: Any) -> bool:
    if type(value) is not dict or value.get("op") not in _OPERATIONS:
        return False
    return "after" in value or "before" in value or "source" in value


def _is_structured_event(value: Any) -> bool:
    return type(value) is dict and "specversion" in value


def _open_connect(values: list[Row], _records: Records) -> Opened:
    # Connect's other converters, and JSON with `schemas.enable=false`, write the row alone.
    rows = [_payload(each) if connect.has_schema(each) else each for each in values]
    # Debezium's `ExtractNewRecordState` leaves these two fields in place of the envelope.
    deleted, operations = _column(rows, "__deleted"), _column(rows, "__op")
    rows = [DELETE if gone in ("true", True) else r for r, gone in zip(rows, deleted, strict=True)]
    return Opened(rows, [], {at: None for at, each in enumerate(operations) if each == "u"})


def _payload(value: Row) -> Any:
    try:
        payload = connect.payload_of(value)
    except InvalidValue as error:
        return Unreadable(error)
    return TOMBSTONE if payload is None else as_single(payload)


def _open_debezium(values: list[Row], records: Records) -> Opened:
    changes = _open_connect(values, records).rows
    operations, befores = _column(changes, "op"), _column(changes, "before")
    rows = [
        after if operation in ("c", "r", "u") and type(after) is dict else _unusual_change(change)
        for change, operation, after in zip(
            changes, operations, _column(changes, "after"), strict=True
        )
    ]
    updates = {at: _document(befores[at]) for at, each in enumerate(operations) if each == "u"}
    return Opened(rows, [each if type(each) is dict else {} for each in changes], updates)


def _unusual_change(change: Any) -> Any:
    if change is TOMBSTONE or type(change) is Unreadable:
        return change
    if not _is_change(change):
        return _not_in("debezium", "a Debezium change event, with op and after")
    row = _NOT_ROWS.get(change["op"]) or _document(change.get("after"))
    return _lacking("The change event has no row in 'after'.", "after") if row is None else row


def _open_cloudevent(values: list[Row], records: Records) -> Opened:
    attributes = [_attributes(headers_of(record)) for record in records]
    pairs = [
        (value, said) if "specversion" in said else (_data(value), value)
        for value, said in zip(values, attributes, strict=True)
    ]
    return Opened([row for row, _ in pairs], [envelope for _, envelope in pairs], {})


def _attributes(headers: Headers) -> Row:
    own = ((name, data) for name, data in headers if name.startswith("ce_"))
    return {name[3:]: data.decode(errors="replace") for name, data in own if data is not None}


def _data(event: Row) -> Any:
    if not _is_structured_event(event):
        return _not_in("cloudevents", "a CloudEvent, with specversion or the header ce_specversion")
    if isinstance(event.get("data_base64"), str):
        try:
            return as_single(decode_json(base64.b64decode(event["data_base64"], validate=True)))
        except ValueError:
            return _lacking("'data_base64' is not base64.", "data_base64")
    row = _document(event.get("data"))
    return _lacking("The CloudEvent has no 'data'.", "data") if row is None else row


def _column(rows: list[Any], name: str) -> list[Any]:
    return [row.get(name) if type(row) is dict else None for row in rows]


def _document(row: Any) -> Any:
    """MongoDB's connector, and some senders of CloudEvents, give the row as JSON text."""
    found = decode_json(row.encode()) if isinstance(row, str) else row
    return None if found is None else as_single(found)


def _lacking(problem: str, field: str) -> Unreadable:
    return Unreadable(InvalidValue(problem, field))


def _not_in(name: str, what: str) -> Unreadable:
    return Unreadable.because(
        f'The record is not {what}. Check envelope = "{name}" in driftloop.toml.'
    )


OPENERS: dict[str, Callable[[list[Row], Records], Opened]] = {
    "connect": _open_connect,
    "debezium": _open_debezium,
    "cloudevents": _open_cloudevent,
}

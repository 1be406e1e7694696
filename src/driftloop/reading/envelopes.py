"""Taking a row out of what wraps it."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple

from driftloop.errors import InvalidValue
from driftloop.reading.formats import connect
from driftloop.reading.formats.plain_json import decode_json
from driftloop.reading.records import DELETE, FILTERED, TOMBSTONE, Headers

# Debezium's operations: create, read (in a snapshot), update, delete, truncate and message.
_NOT_ROWS = {"d": DELETE, "t": DELETE, "m": FILTERED}
_OPERATIONS = ("c", "r", "u", *_NOT_ROWS)


class Opened(NamedTuple):
    row: Any
    envelope: dict[str, Any]
    updated: bool = False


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


def _open_connect(value: Any, _headers: Headers) -> Opened:
    # Connect's other converters, and JSON with `schemas.enable=false`, write the row alone.
    row = connect.payload_of(value) if connect.has_schema(value) else value
    if type(row) is dict and row.get("__deleted") in ("true", True):
        return Opened(DELETE, {})
    return Opened(TOMBSTONE if row is None else row, {})


def _open_debezium(value: Any, headers: Headers) -> Opened:
    change = _open_connect(value, headers).row
    if change is TOMBSTONE:
        return Opened(change, {})
    if not _is_change(change):
        raise _not_in("debezium", "a Debezium change event, with op and after")
    row = _NOT_ROWS.get(change["op"]) or change.get("after")
    if isinstance(row, str):  # MongoDB's connector gives the document as text.
        row = decode_json(row.encode())
    if row is None:
        raise InvalidValue("The change event has no row in 'after'.", "after")
    return Opened(row, change, updated=change["op"] == "u")


def _open_cloudevent(value: Any, headers: Headers) -> Opened:
    attributes = {
        name[3:]: data.decode(errors="replace")
        for name, data in headers
        if name.startswith("ce_") and data is not None
    }
    if "specversion" in attributes:
        return Opened(value, attributes)
    if not _is_structured_event(value):
        raise _not_in("cloudevents", "a CloudEvent, with specversion or the header ce_specversion")
    row = value.get("data")
    if isinstance(value.get("data_base64"), str):
        try:
            row = decode_json(base64.b64decode(value["data_base64"], validate=True))
        except ValueError:
            raise InvalidValue("'data_base64' is not base64.", "data_base64") from None
    elif isinstance(row, str):
        row = decode_json(row.encode())
    if row is None:
        raise InvalidValue("The CloudEvent has no 'data'.", "data")
    return Opened(row, value)


def _not_in(name: str, what: str) -> InvalidValue:
    return InvalidValue(f'The record is not {what}. Check envelope = "{name}" in driftloop.toml.')


OPENERS: dict[str, Callable[[Any, Headers], Opened]] = {
    "connect": _open_connect,
    "debezium": _open_debezium,
    "cloudevents": _open_cloudevent,
}

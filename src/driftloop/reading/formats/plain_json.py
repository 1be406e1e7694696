"""JSON with no schema."""

import json
from typing import Any

import orjson

from driftloop.errors import InvalidValue
from driftloop.reading.records import MAX_RECORD_ROWS, Unreadable


def decode_json(value: bytes) -> Any:
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return _decode_leniently(value)


def _decode_leniently(value: bytes) -> Any:
    """Read what orjson refuses whole (NaN, huge numbers, a BOM), so that rows stand alone."""
    try:
        rows = json.loads(value.decode("utf-8-sig"), parse_int=_integer)
    except UnicodeDecodeError as error:
        remedy = "Send UTF-8 JSON, or set url under [schema_registry] if it has a schema."
        return Unreadable.because(f"The record is not UTF-8 (byte {error.start}). {remedy}")
    except json.JSONDecodeError as error:
        return Unreadable.because(f"The record is not JSON: {error.msg} (character {error.pos}).")
    except RecursionError:
        return Unreadable.because("The record is nested too deeply.")
    if type(rows) is not list:
        return writable(rows)
    return rows if len(rows) > MAX_RECORD_ROWS else list(map(writable, rows))


def _integer(digits: str) -> int | float:
    # As orjson does: beyond 64 bits, a float.
    fits = len(digits) <= 20 and -(2**63) <= int(digits) < 2**64
    return int(digits) if fits else float(digits)


def writable(row: Any) -> Any:
    try:
        orjson.dumps(row)
    except orjson.JSONEncodeError:
        problem = "The row holds half of a Unicode surrogate pair, or is nested too deeply."
        return Unreadable(InvalidValue(problem), row)
    return row

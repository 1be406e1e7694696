"""Record bytes to JSON rows, and the limits on both."""

import json
from typing import Any, NamedTuple, Protocol

import orjson

from driftloop.encoding.values import describe
from driftloop.errors import InvalidValue

MAX_RECORD_BYTES = 8 * 2**20
MAX_RECORD_ROWS = 20_000
MAX_KEY_BYTES = 4096
MAX_ID = 256
EXCERPT_BYTES = 4096

Id = str | int


class RecordLike(Protocol):
    """What the loop reads of a Kafka record."""

    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class Origin(NamedTuple):
    """Where a row came from, as its dead letter tells it."""

    topic: str
    partition: int
    offset: int
    place: int
    excerpt: str | None


class Unreadable(NamedTuple):
    """Stands in for a row, or a whole record, that could not be decoded."""

    error: InvalidValue
    row: Any = None


def decode(record: RecordLike) -> Any:
    """The record's value: one row, or a list of them. Check each row with `as_object`."""
    value, key = record.value, record.key
    if value is None:
        return _unreadable("The record has no value (a tombstone). Send a JSON object.")
    if len(value) > MAX_RECORD_BYTES:
        return _unreadable(f"The record is over {MAX_RECORD_BYTES:,} bytes. Send smaller ones.")
    if key and len(key) > MAX_KEY_BYTES:
        return _unreadable(f"The record's key is over {MAX_KEY_BYTES:,} bytes. Shorten it.")
    try:
        rows = orjson.loads(value)
    except orjson.JSONDecodeError:
        return _decode_leniently(value)
    return _too_many_rows() if type(rows) is list and len(rows) > MAX_RECORD_ROWS else rows


def _decode_leniently(value: bytes) -> Any:
    """Read what orjson refuses whole (NaN, huge numbers, a BOM), so that rows stand alone."""
    try:
        rows = json.loads(value.decode("utf-8-sig"), parse_int=_integer)
    except UnicodeDecodeError as error:
        return _unreadable(f"The record is not UTF-8 (byte {error.start}). Send UTF-8 JSON.")
    except json.JSONDecodeError as error:
        return _unreadable(f"The record is not JSON: {error.msg} (character {error.pos}).")
    except RecursionError:
        return _unreadable("The record is nested too deeply.")
    if type(rows) is not list:
        return _writable(rows)
    return _too_many_rows() if len(rows) > MAX_RECORD_ROWS else list(map(_writable, rows))


def _integer(digits: str) -> int | float:
    # As orjson does: beyond 64 bits, a float.
    fits = len(digits) <= 20 and -(2**63) <= int(digits) < 2**64
    return int(digits) if fits else float(digits)


def _writable(row: Any) -> Any:
    try:
        orjson.dumps(row)
    except orjson.JSONEncodeError:
        problem = "The row holds half of a Unicode surrogate pair, or is nested too deeply."
        return Unreadable(InvalidValue(problem), row)
    return row


def _unreadable(problem: str) -> Unreadable:
    return Unreadable(InvalidValue(problem))


def _too_many_rows() -> Unreadable:
    return _unreadable(f"The record has more than {MAX_RECORD_ROWS:,} rows. Send smaller arrays.")


def as_object(row: Any) -> dict[str, Any]:
    if type(row) is dict:
        return row
    if isinstance(row, Unreadable):
        raise row.error
    raise InvalidValue(f"A row must be a JSON object, but this is {describe(row)}.")


def read_id(value: Any, field: str) -> Id | None:
    """An id as it is published; None if there is none."""
    if type(value) is str and len(value) <= MAX_ID:
        return value or None
    if value is None or type(value) is int:
        return value
    if type(value) is float and abs(value) <= 2**53 and value.is_integer():
        return int(value)
    raise InvalidValue(
        f"The id is {describe(value)}. An id is a string of at most {MAX_ID} characters, "
        "or a 64-bit integer.",
        field,
    )


def origin_of(topic: str, record: RecordLike, index: int, row: Any) -> Origin:
    return Origin(topic, record.partition, record.offset, index, _excerpt(record.value, row))


def _excerpt(value: bytes | None, row: Any) -> str | None:
    """The start of a row: as it was sent, or written out again if it was one of an array."""
    if value is None:
        return None
    start = value[:EXCERPT_BYTES]
    whole = isinstance(row, Unreadable) and row.row is None
    if not whole and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        try:
            text = json.dumps(row.row if isinstance(row, Unreadable) else row, ensure_ascii=False)
        except RecursionError:
            text = "(nested too deeply to show)"
        start = text[:EXCERPT_BYTES].encode(errors="replace")
    return start.decode(errors="replace").encode()[:EXCERPT_BYTES].decode(errors="ignore")


def key_to_text(key: bytes | None) -> str | None:
    """A Kafka key as JSON can hold it, whatever its bytes."""
    return None if key is None else key.decode("latin-1")


def key_from_text(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")

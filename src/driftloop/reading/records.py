"""Kafka records and the rows in them, and the limits on both."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from driftloop.encoding.values import describe
from driftloop.errors import InvalidValue

MAX_RECORD_BYTES = 8 * 2**20
MAX_RECORD_ROWS = 20_000
MAX_KEY_BYTES = 4096
MAX_ID = 256
EXCERPT_BYTES = 4096

Id = str | int
Headers = Sequence[tuple[str, bytes | None]]


class RecordLike(Protocol):
    """What the loop reads of a Kafka record. It may also have `timestamp` and `headers`."""

    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    # Kafka's, in milliseconds.
    timestamp: int | None = None
    headers: Headers | None = None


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

    @classmethod
    def because(cls, problem: str) -> "Unreadable":
        return cls(InvalidValue(problem))


class Skipped(NamedTuple):
    """Stands in for a row that is no event, and no fault either."""

    reason: str


TOMBSTONE, DELETE, FILTERED = SKIPS = tuple(map(Skipped, ("tombstones", "deletes", "filtered")))


class Relabel(NamedTuple):
    """A database row that was updated and has a label. It is that row's label, not an event."""

    row: dict[str, Any]


def headers_of(record: RecordLike | None) -> Headers:
    return getattr(record, "headers", None) or ()


def header(record: RecordLike | None, name: str) -> bytes | None:
    """The last header of that name, as Kafka's own clients take it."""
    return dict(headers_of(record)).get(name)


def as_object(row: Any) -> dict[str, Any]:
    if type(row) is dict:
        return row
    if isinstance(row, Unreadable):
        raise row.error
    raise InvalidValue(f"A row must be a JSON object, but this is {describe(row)}.")


def read_id(value: Any, field: str) -> Id | None:
    """An id as it is published; None if there is none."""
    if isinstance(value, str) and len(value) <= MAX_ID:
        return str(value) or None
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
    """The start of a row: as it was sent, or as JSON if it was binary or one of an array."""
    if value is None:
        return None
    start = value[:EXCERPT_BYTES]
    whole = isinstance(row, Unreadable) and row.row is None
    if not whole and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"\0", b"\xff")):
        try:
            text = json.dumps(getattr(row, "row", row), ensure_ascii=False)
        except RecursionError:
            text = "(nested too deeply to show)"
        start = text[:EXCERPT_BYTES].encode(errors="replace")
    return start.decode(errors="replace").encode()[:EXCERPT_BYTES].decode(errors="ignore")


def key_to_text(key: bytes | None) -> str | None:
    """A Kafka key as JSON can hold it, whatever its bytes."""
    return None if key is None else key.decode("latin-1")


def key_from_text(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")

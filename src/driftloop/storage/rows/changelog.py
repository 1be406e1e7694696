"""What the row store is made of, and how that travels as Kafka records.

The store is two logs that only grow: segments of rows, and marks that amend single rows. Each entry
names the checksum of its log before and after it, so a gap or another history is always noticed.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from driftloop.errors import StateError

SEGMENTS, MARKS = range(2)
FORMAT = 1

_RECORD = struct.Struct("<BII")  # format, part, parts
_ENTRY = struct.Struct("<BqqqIIdII")


class Entry(NamedTuple):
    log: int
    # Where it starts and stops in its log: segments count rows, and marks count themselves.
    start: int
    stop: int
    # The first row that it is about.
    number: int
    before: int
    after: int
    # When a segment's last row arrived.
    time: float
    # The hashes of a segment's ids, or what tells a mark's label from others.
    keys: bytes
    body: bytes


def to_records(entries: list[Entry], record_bytes: int) -> list[bytes]:
    """One batch's entries, in as few records as will hold them."""
    pieces = (
        (_ENTRY.pack(*entry[:-2], len(entry.keys), len(entry.body)), entry.keys, entry.body)
        for entry in entries
    )
    data = b"".join(part for piece in pieces for part in piece)
    room = record_bytes - _RECORD.size
    starts = range(0, len(data), room)
    return [
        _RECORD.pack(FORMAT, part, len(starts)) + data[start : start + room]
        for part, start in enumerate(starts)
    ]


def from_records(records: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Entry]]:
    """Entries with the offsets at which their batches begin. A batch cut short is skipped."""
    parts: list[bytes] = []
    begun = 0
    for offset, value in records:
        try:
            version, part, count = _RECORD.unpack_from(value or b"")
            if version != FORMAT:
                raise struct.error
            if part == 0:
                parts, begun = [], offset
            if part == len(parts):
                parts.append(value[_RECORD.size :])
            entries = list(_entries(b"".join(parts))) if part + 1 == count == len(parts) else []
        except struct.error:
            raise StateError(
                f"The record at offset {offset} of the held rows' changelog is not one that this "
                "version of driftloop can read. Only workers may write to that topic."
            ) from None
        yield from ((begun, entry) for entry in entries)


def _entries(data: bytes) -> Iterator[Entry]:
    at = 0
    while at < len(data):
        *head, keys, body = _ENTRY.unpack_from(data, at)
        middle = at + _ENTRY.size + keys
        at = middle + body
        if at > len(data) or head[0] > MARKS:
            raise struct.error
        yield Entry._make([*head, data[middle - keys : middle], data[middle:at]])

"""Reading single records, with no loop."""

from driftloop.encoding.columns import as_values
from driftloop.reading.config import EventMapping
from driftloop.reading.mapping import OddRow, Reader
from driftloop.reading.records import Record, Unreadable, as_object
from driftloop.reading.registry import SchemaRegistry
from tests.support.loops import as_bytes


def reader_for(url=None, **fields):
    return Reader(EventMapping(**fields), "tester", SchemaRegistry(url) if url else None)


def record_of(value, key=None, **more):
    return Record(0, 0, key, as_bytes(value), **more)


def row_of(reader, value, **more):
    """A record's only row, or the text of its error."""
    (row,) = reader.rows(record_of(value, **more))
    return str(row.error) if isinstance(row, Unreadable) else row


def instance_of(reader, value, **more):
    """The id, features and label of a record's only row. Raises if it is refused."""
    (piece,) = reader.read([record_of(value, **more)])
    if isinstance(piece, OddRow):
        as_object(piece.row)
    (label,) = as_values(piece.labels)
    return piece.ids[0], piece.features.rows()[0], None if label != label else label

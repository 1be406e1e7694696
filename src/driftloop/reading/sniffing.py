"""Telling what a topic holds, for those who have yet to write its settings."""

from driftloop.errors import InvalidValue
from driftloop.reading.envelopes import envelope_of
from driftloop.reading.formats import is_framed, schema_id
from driftloop.reading.formats.arrow import is_arrow
from driftloop.reading.formats.plain_json import decode_json
from driftloop.reading.records import Unreadable
from driftloop.reading.schemas import Schemas

__all__ = ["envelope_of", "format_of"]


def format_of(value: bytes, schemas: Schemas | None) -> str:
    """`json`, `avro`, `protobuf`, `json-schema` or `arrow`; `framed` if it has no schema."""
    if is_arrow(value):
        return "arrow"
    if not is_framed(value):
        return "unknown" if isinstance(decode_json(value), Unreadable) else "json"
    try:
        return schemas.fetch(schema_id(value)).format if schemas else "framed"
    except InvalidValue:
        return "framed"

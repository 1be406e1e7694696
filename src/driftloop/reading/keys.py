"""What a Kafka key or header stands for, so that it can be the id that a label gives."""

import re
from typing import Any

import orjson

from driftloop.errors import InvalidValue
from driftloop.reading.formats import Decoder, connect, is_framed
from driftloop.reading.paths import is_too_deep
from driftloop.reading.records import Unreadable

_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_INTEGER_BYTES = (4, 8)
_SHORTEST_DIGEST = 12


def decode_key(key: bytes | None, decoder: Decoder | None = None) -> Any:
    """A key by its schema, or as the JSON, text or big-endian integer that it is."""
    if not key:
        return None
    if decoder and decoder.schemas and is_framed(key):
        value = decoder.decode(key)
        if not isinstance(value, Unreadable):
            return value
    try:
        text = key.decode()
    except UnicodeDecodeError:
        text = None
    if len(key) in _INTEGER_BYTES and (text is None or _CONTROL.search(key)):
        return int.from_bytes(key, signed=True)
    if text is None:
        # Short ones are marked, lest they pass for text. Long ones are UUIDs or digests.
        return ("hex:" if len(key) < _SHORTEST_DIGEST else "") + key.hex()
    if text[0] in '{"':
        return _json_or_text(text)
    return f"hex::{text[4:]}" if text.startswith("hex:") else text


def key_as_id(key: bytes | None, decoder: Decoder) -> Any:
    """An object with one field stands for that field, and one with more for its JSON."""
    value = decode_key(key, decoder)
    while type(value) is dict and len(value) == 1:
        (value,) = value.values()
    if type(value) is not dict or key is None:
        return value
    as_sent = key.startswith(b"{") and b'"payload"' not in key
    return (key if as_sent or is_too_deep(value) else orjson.dumps(value)).decode(errors="replace")


def _json_or_text(text: str) -> Any:
    try:
        value = orjson.loads(text)
        return connect.payload_of(value) if connect.has_schema(value) else value
    except (orjson.JSONDecodeError, InvalidValue):
        return text

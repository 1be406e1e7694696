"""Bytes to plain values. A registry's frame is a zero, then a schema's id in four bytes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from typing import Any

import orjson

from driftloop.encoding.table import RowTable, Table
from driftloop.errors import InvalidValue
from driftloop.reading.formats.arrow import ARROW, is_arrow
from driftloop.reading.formats.plain_json import decode_json
from driftloop.reading.record_columns import Records
from driftloop.reading.records import Unreadable
from driftloop.reading.schemas import AVRO, PROTOBUF, RegisteredSchema, Schemas

FRAME_BYTES = 5
_MOST_FORMATS = 1000


class Format(ABC):
    """The records of one schema. Both methods raise for a payload that does not fit it."""

    name = ""

    @abstractmethod
    def decode(self, payload: bytes) -> Any: ...

    def decode_all(self, payloads: list[bytes]) -> list[Any]:
        return list(map(self.decode, payloads))


def is_framed(data: bytes) -> bool:
    return len(data) >= FRAME_BYTES and data[0] == 0


def schema_id(frame: bytes) -> int:
    return int.from_bytes(frame[1:FRAME_BYTES])


class Decoder:
    """Reads framed bytes by their own schema, Arrow as Arrow, and any others as JSON."""

    def __init__(self, schemas: Schemas | None) -> None:
        self.schemas = schemas
        self._formats: dict[bytes, Format] = {}
        self._refused: dict[bytes, Unreadable] = {}

    def prepare(self, values: Iterable[bytes | None]) -> None:
        """Fetch every schema that `values` name, so that decoding them cannot have to wait."""
        if len(self._formats) > _MOST_FORMATS:
            self._formats = {}
        # A schema that was missing may have been registered since.
        self._refused = {}
        for frame in {value[:FRAME_BYTES] for value in values if value and value[0] == 0}:
            if is_framed(frame):
                self.format_of(frame)

    def decode(self, data: bytes) -> Any:
        """A plain value, or `Unreadable`."""
        if is_arrow(data):
            return ARROW
        if not is_framed(data):
            return decode_json(data)
        found = self.format_of(data[:FRAME_BYTES])
        if isinstance(found, Unreadable):
            return found
        try:
            return found.decode(data[FRAME_BYTES:])
        except Exception as error:  # The libraries raise all kinds for bytes that do not fit.
            cause = f"{type(error).__name__}: {error!s:.200}"
            return Unreadable.because(
                f"The record does not fit schema {schema_id(data)} ({cause})."
            )

    def decode_all(self, records: Records) -> list[Any]:
        """A value for each record, none of which is a tombstone."""
        values = records.texts()
        return self._decode_alike(values) or list(map(self.decode, values))

    def table(self, values: list[Any]) -> Table | None:
        """Decoded values by columns, if each is one object."""
        return RowTable(values) if set(map(type, values)) == {dict} else None

    def plain(self, values: list[Any]) -> list[Any]:
        """Decoded values with each object as a dict. Any other value stays as it is."""
        return values

    def _decode_alike(self, values: list[bytes]) -> list[Any] | None:
        """Values that are all sound, and JSON or of one schema; None if any is not."""
        frame = values[0][:FRAME_BYTES]
        if not is_framed(frame):
            with suppress(orjson.JSONDecodeError):
                return list(map(orjson.loads, values))
            return None
        if not all(map(bytes.startswith, values, repeat(frame))):
            return None
        found = self.format_of(frame)
        if isinstance(found, Unreadable):
            return None
        try:
            return found.decode_all([value[FRAME_BYTES:] for value in values])
        except Exception:
            return None

    def format_of(self, frame: bytes) -> Format | Unreadable:
        if found := self._formats.get(frame) or self._refused.get(frame):
            return found
        try:
            self._formats[frame] = self._load(schema_id(frame))
        except InvalidValue as error:
            self._refused[frame] = Unreadable(error.with_traceback(None))
        return self._formats.get(frame) or self._refused[frame]

    def _load(self, number: int) -> Format:
        if self.schemas is None:
            raise InvalidValue(
                "The record is not JSON, and starts as those written for a Schema Registry do. "
                "Set url under [schema_registry] in driftloop.toml."
            )
        if not 0 < number < 2**31:
            raise InvalidValue("The record is not JSON, and does not name a schema.")
        schema = self.schemas.fetch(number)
        kind = _format_class(schema)
        try:
            found: Format = kind(schema)
        except Exception as error:
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise InvalidValue(f"Schema {number} cannot be used ({cause}).") from None
        return found


def _format_class(schema: RegisteredSchema) -> Any:
    if schema.format == AVRO:
        from driftloop.reading.formats.avro import AvroFormat

        return AvroFormat
    if schema.format == PROTOBUF:
        from driftloop.reading.formats.protobuf import ProtobufFormat

        return ProtobufFormat
    from driftloop.reading.formats.json_schema import JsonSchemaFormat

    return JsonSchemaFormat

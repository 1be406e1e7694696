"""Protobuf, by descriptors. A field that was left out for being zero is read as zero."""

import json
from collections.abc import Iterator
from datetime import date
from itertools import repeat
from operator import attrgetter
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor

from driftloop.encoding.values import Verbatim
from driftloop.reading.formats import Format, logical
from driftloop.reading.formats.logical import Convert
from driftloop.reading.schemas import RegisteredSchema


def _as_json(message: Any) -> Any:
    return json.loads(json_format.MessageToJson(message, indent=None, sort_keys=True))


_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda t: logical.moment(10**9, t.seconds * 10**9 + t.nanos),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.protobuf.Struct": _as_json,
    "google.protobuf.Value": _as_json,
    "google.protobuf.ListValue": _as_json,
    "google.protobuf.Any": lambda packed: Verbatim(packed.type_url),
    "google.type.Date": lambda d: str(date(d.year, d.month or 1, d.day or 1)) if d.year else None,
    "google.type.TimeOfDay": lambda t: t.hours * 3600 + t.minutes * 60 + t.seconds + t.nanos / 1e9,
    "google.type.Decimal": lambda number: float(number.value or 0),
    "confluent.type.Decimal": lambda number: logical.decimal(number.scale, number.value),
}
_SCALARS: dict[int, Convert] = {
    FieldDescriptor.TYPE_STRING: logical.text,
    FieldDescriptor.TYPE_BYTES: logical.hexadecimal,
}


class ProtobufFormat(Format):
    def __init__(self, schema: RegisteredSchema) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._file = [self._pool.AddSerializedFile(source) for _, source in schema.sources][-1]
        self._converters: dict[str, Convert] = {}
        self._readers: dict[bytes, tuple[Any, Convert]] = {}

    def decode(self, payload: bytes) -> Any:
        return self.decode_all([payload])[0]

    def decode_all(self, payloads: list[bytes]) -> list[Any]:
        """A payload starts with which of the file's messages it is. A zero means the first."""
        first = payloads[0]
        start = 1 if first[0] == 0 else _indexes(first)[1]
        which = first[:start]
        if not all(map(bytes.startswith, payloads, repeat(which))):
            return super().decode_all(payloads)
        if which not in self._readers:
            self._readers[which] = self._reader(_indexes(first)[0] or [0])
        parse, convert = self._readers[which]
        return [convert(parse(payload[start:])) for payload in payloads]

    def _reader(self, indexes: list[int]) -> tuple[Any, Convert]:
        message = list(self._file.message_types_by_name.values())[indexes[0]]
        for index in indexes[1:]:
            message = message.nested_types[index]
        return message_factory.GetMessageClass(message).FromString, self._message(message)

    def _message(self, message: Any) -> Convert:
        name, converters = message.full_name, self._converters
        if message.file.name == "google/protobuf/wrappers.proto":
            inner = self._single(message.fields[0])
            return (lambda wrapper: inner(wrapper.value)) if inner else attrgetter("value")
        if name not in converters:
            # This stands in while the fields are made, since one may be of this very type.
            converters[name] = lambda each: converters[name](each)
            converters[name] = _WELL_KNOWN.get(name) or self._fields(message.fields)
        return converters[name]

    def _fields(self, fields: Any) -> Convert:
        names = [field.name for field in fields]
        # The extra name makes sure of a tuple, however few the fields are.
        values = attrgetter(*names, "DESCRIPTOR") if names else lambda _: ()
        plan = [
            (field.name, field.has_presence and not field.has_default_value, self._field(field))
            for field in fields
        ]
        plan = [step for step in plan if any(step[1:])]

        def as_row(message: Any) -> dict[str, Any]:
            row = dict(zip(names, values(message)))  # noqa: B905 (a keyword makes zip much slower)
            for name, optional, convert in plan:
                if optional and not message.HasField(name):
                    row[name] = None
                elif convert:
                    row[name] = convert(row[name])
            return row

        return as_row

    def _field(self, field: Any) -> Convert | None:
        if not field.is_repeated:
            return self._single(field)
        if not (field.message_type and field.message_type.GetOptions().map_entry):
            return logical.each_item(self._single(field)) or list
        values = (
            logical.each_value(self._single(field.message_type.fields_by_name["value"])) or dict
        )
        # Sorted, because a map's own order differs from one process to the next.
        return lambda table: values({str(key): table[key] for key in sorted(table)})

    def _single(self, field: Any) -> Convert | None:
        if field.message_type:
            return self._message(field.message_type)
        if field.enum_type:
            names = {each.number: Verbatim(each.name) for each in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or Verbatim(number)
        return _SCALARS.get(field.type)


def _indexes(payload: bytes) -> tuple[list[int], int]:
    """The path to a message among the file's nested ones, and where the path ends."""
    numbers = _zigzags(payload[:100])
    count, end = next(numbers)
    path = [next(numbers) for _ in range(count)]
    return [index for index, _ in path], path[-1][1] if path else end


def _zigzags(data: bytes) -> Iterator[tuple[int, int]]:
    number = shift = 0
    for end, byte in enumerate(data, 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            yield number >> 1, end
            number = shift = 0
    raise ValueError("it does not say which message it is")

"""Avro, each record by the schema that it was written with."""

import importlib
import io
import uuid
from typing import Any

import fastavro
import orjson

from driftloop.encoding.values import Verbatim
from driftloop.reading.formats import Format, logical
from driftloop.reading.formats.logical import Convert
from driftloop.reading.schemas import AVRO, RegisteredSchema

# Renamed so that fastavro leaves logical types to us: it knows only some, and none of Connect's.
_LOGICAL = "driftloop.logicalType"
_NAMED = ("record", "error", "enum", "fixed")
_PRIMITIVES: dict[str, Convert] = {
    "string": logical.text,
    "enum": Verbatim,
    "bytes": logical.hexadecimal,
    "fixed": logical.hexadecimal,
}
PYTHON_TYPES: dict[str, type] = {
    **dict.fromkeys(("int", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    "string": str,
    "bytes": bytes,
    "array": list,
    "map": dict,
}


class AvroFormat(Format):
    name = AVRO

    def __init__(self, schema: RegisteredSchema) -> None:
        self._named: dict[str, Any] = {}
        *references, own = (_parse(source) for _, source in schema.sources)
        for reference in references:
            fastavro.parse_schema(reference, self._named)
        # Only a record keeps its parsed form and references. One of one field has the same bytes.
        whole: Any = {
            "type": "record",
            "name": "driftloop.Whole",
            "fields": [{"name": "v", "type": own}],
        }
        parsed: Any = fastavro.parse_schema(whole, self._named)
        self._schema, self.own = parsed, parsed["fields"][0]["type"]
        self._records: dict[str, Convert | None] = {}
        self._read: Any = fastavro.schemaless_reader
        self._convert = logical.each_field({"v": self._converter(self.own)})

    def decode(self, payload: bytes) -> Any:
        stream = io.BytesIO(payload)
        try:
            whole = self._read(stream, self._schema, return_named_type=True)
        except EOFError:
            # The library's message has an address in it, which would differ from run to run.
            raise EOFError("it ends too soon") from None
        if stream.tell() != len(payload):
            raise ValueError("bytes are left over")
        return self._convert(whole)["v"]

    def resolved(self, schema: Any) -> Any:
        return self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def _converter(self, schema: Any) -> Convert | None:
        schema = self.resolved(schema)
        if isinstance(schema, list):
            return self._union([self.resolved(branch) for branch in schema])
        kind = schema["type"]
        if is_binary_uuid(schema):
            return lambda value: Verbatim(uuid.UUID(bytes=value))
        if known := logical_type(schema):
            return known
        if kind == "array":
            if self._takes_no_bytes(schema["items"]):
                raise ValueError("an array of empty items could be endless")
            return logical.each_item(self._converter(schema["items"]))
        if kind == "map":
            return logical.each_value(self._converter(schema["values"]))
        return self._record(schema) if "fields" in schema else _PRIMITIVES.get(kind)

    def _takes_no_bytes(self, schema: Any) -> bool:
        schema = self.resolved(schema)
        if isinstance(schema, list):
            return False
        if "fields" in schema:
            return all(self._takes_no_bytes(field["type"]) for field in schema["fields"])
        return bool(schema["type"] == "null" or schema.get("size") == 0)

    def _record(self, schema: dict[str, Any]) -> Convert:
        name, records = schema["name"], self._records
        if name not in records:
            records[name] = None
            fields = {field["name"]: self._converter(field["type"]) for field in schema["fields"]}
            records[name] = logical.each_field(fields)
        if convert := records[name]:
            return convert
        # The type holds itself. The compiled reader has no limit on depth, and would crash.
        self._read = importlib.import_module("fastavro._read_py").schemaless_reader
        return lambda row: self._record(schema)(row)

    def _union(self, branches: list[Any]) -> Convert | None:
        """fastavro gives a named branch as `(name, value)`. The others differ in Python's type."""
        named = {b["name"]: self._converter(b) for b in branches if b["type"] in _NAMED}
        converters = {
            PYTHON_TYPES[branch["type"]]: self._converter(branch)
            for branch in reversed(branches)
            if branch["type"] in PYTHON_TYPES
        }
        if str in converters:
            # What may be text is a category, even if its first value is a number.
            converters |= {k: converters[k] or Verbatim for k in (int, float) if k in converters}

        def convert_named(pair: tuple[str, Any]) -> Any:
            convert = named[pair[0]]
            return convert(pair[1]) if convert else pair[1]

        return logical.by_type(converters | {tuple: convert_named if named else None})


def is_binary_uuid(schema: dict[str, Any]) -> bool:
    return (schema.get(_LOGICAL), schema["type"]) == ("uuid", "fixed")


def logical_type(schema: dict[str, Any]) -> Convert | None:
    return logical.logical_type(schema.get(_LOGICAL), schema) or logical.logical_type(
        schema.get("connect.name", schema.get("name")), schema.get("connect.parameters")
    )


def _parse(source: bytes) -> Any:
    return _hide_logical_types(orjson.loads(source))


def _hide_logical_types(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_hide_logical_types, node))
    if not isinstance(node, dict):
        return node
    # A default is for readers of older data, and fastavro refuses some that Java's Avro takes.
    return {
        _LOGICAL if key == "logicalType" else key: _hide_logical_types(value)
        for key, value in node.items()
        if key != "default"
    }

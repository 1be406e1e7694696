"""Kafka Connect's JSON as a program, which leaves out the schema and converts the payload."""

import re
from typing import Any

import orjson

from driftloop.errors import InvalidValue
from driftloop.kernels.json import operations as op
from driftloop.kernels.json.transcoding import CONNECT_START
from driftloop.reading.compiled.outline import MOST_KEYS
from driftloop.reading.compiled.program import Program, form_of
from driftloop.reading.formats import connect, logical

_PAYLOAD = re.compile(rb', ?"payload":')
_CONTAINERS = {"array": "items", "map": "values"}


def connect_prefix(value: bytes) -> bytes | None:
    """All that comes before the payload, and so is the same in each record of a schema."""
    found = _PAYLOAD.search(value) if value.startswith(CONNECT_START) else None
    return value[: found.end()] if found else None


def connect_program(prefix: bytes) -> Program:
    try:
        wrapper = orjson.loads(prefix + b"{}}")
        sound = connect.has_schema(wrapper) and connect.payload_of(wrapper) == {}
    except (orjson.JSONDecodeError, InvalidValue):
        sound = False
    program = Program()
    if sound and wrapper["schema"] is None:
        program.add(op.VALUE, ord("{"))
    elif sound and wrapper["schema"].get("type") == "struct":
        _value(program, wrapper["schema"], 0)
    else:
        program.add(op.REFUSE)
    program.expect(b"}")
    program.add(op.END)
    return program


def _is_as_sent(schema: dict[str, Any]) -> bool:
    """Whether any value at all is read as it was sent."""
    return not _logical(schema) and schema.get("type") not in ("struct", *_CONTAINERS)


def _logical(schema: dict[str, Any]) -> logical.Convert | None:
    return logical.logical_type(schema.get("name"), schema.get("parameters"))


def _value(program: Program, schema: dict[str, Any], depth: int) -> None:
    if _is_as_sent(schema):
        program.add(op.VALUE)
        return
    null, kind = program.add(op.IF_NULL), schema.get("type")
    if convert := _logical(schema):
        if form := form_of(convert):
            program.add(op.JSON_BASE64 if form[0] else op.JSON_INTEGER, second=form[1])
        else:
            program.add(op.REFUSE)
    elif kind == "struct" and depth < MOST_KEYS:
        _struct(program, schema["fields"], depth + 1)
    elif kind in _CONTAINERS and _is_as_sent(schema[_CONTAINERS[kind]]):
        program.add(op.VALUE, ord("[") if kind == "array" else 0)
    else:
        program.add(op.REFUSE)
    program.land(null)


def _struct(program: Program, fields: list[dict[str, Any]], depth: int) -> None:
    """Connect writes every field, in order."""
    names = [field["field"] for field in fields]
    if len(set(names)) < len(names) or not all(type(name) is str for name in names):
        program.add(op.REFUSE)
    program.expect(b"{")
    with program.within(b"{", b"}"):
        for place, field in enumerate(fields):
            if place:
                program.write(b",")
                program.expect(b",")
            name = orjson.dumps(field["field"]) + b":"
            program.write(name)
            program.expect(name)
            _value(program, field, depth)
    program.expect(b"}")

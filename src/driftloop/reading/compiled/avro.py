"""An Avro schema as a program. What it cannot do, it refuses in the records that need it."""

from typing import Any, NamedTuple

import orjson

from driftloop.kernels.json import operations as op
from driftloop.reading.compiled.outline import Keys, Needed
from driftloop.reading.compiled.program import Program, form_of
from driftloop.reading.formats.avro import PYTHON_TYPES, AvroFormat, is_binary_uuid, logical_type

_BITS = {"int": 31, "long": 63}
_SCALARS = {"boolean": op.BOOLEAN, "float": op.SINGLE, "double": op.DOUBLE}
_UUID_PARTS = (4, 2, 2, 2, 6)


class _Place(NamedTuple):
    # The name or kind of each type that a value is within.
    outer: tuple[str, ...] = ()
    # Its path; None in a map, whose keys the schema does not know.
    keys: Keys | None = ()


def avro_program(schema: AvroFormat, needed: Needed) -> Program:
    compiler = _AvroCompiler(schema, needed)
    compiler.value(schema.own, _Place())
    compiler.program.add(op.END)
    return compiler.program


class _AvroCompiler:
    def __init__(self, schema: AvroFormat, needed: Needed) -> None:
        self.program, self._resolved, self._needed = Program(), schema.resolved, needed

    def value(self, schema: Any, place: _Place) -> None:
        program, schema = self.program, self._resolved(schema)
        if isinstance(schema, list):
            return self._union(list(map(self._resolved, schema)), place)
        kind, outer = schema["type"], place.outer
        if len(outer) == op.REGISTERS or schema.get("name", "") in outer:
            program.add(op.REFUSE)
        elif is_binary_uuid(schema):
            self._uuid(schema["size"])
        elif convert := logical_type(schema):
            self._logical(schema, form_of(convert))
        elif kind in ("record", "error"):
            self._record(schema["fields"], _Place((*outer, schema["name"]), place.keys))
        elif kind in ("array", "map"):
            self._items(
                schema, _Place((*outer, f"<{kind}>"), None if kind == "map" else place.keys)
            )
        elif kind == "enum":
            self._enum(schema["symbols"])
        else:
            self._primitive(kind, schema.get("size", -1) if kind == "fixed" else -1)
        return None

    def _primitive(self, kind: str, size: int) -> None:
        program = self.program
        if kind == "null":
            program.write(b"null")
        elif kind in _BITS:
            program.add(op.LONG, _BITS[kind], op.WHOLE)
        elif kind in ("string", "bytes") or size >= 0:
            with program.within(b'"', b'"'):
                program.add(op.TEXT if kind == "string" else op.HEX, size)
        else:
            program.add(_SCALARS.get(kind, op.REFUSE))

    def _logical(self, schema: dict[str, Any], form: tuple[bool, int] | None) -> None:
        kind = schema["type"]
        if form and not form[0] and kind in _BITS:
            self.program.add(op.LONG, _BITS[kind], form[1])
        elif form and form[0] and (kind == "bytes" or (kind == "fixed" and schema["size"] >= 0)):
            self.program.add(op.BINARY, schema["size"] if kind == "fixed" else -1, form[1])
        else:
            self.program.add(op.REFUSE)

    def _uuid(self, size: int) -> None:
        if size != sum(_UUID_PARTS):
            self.program.add(op.REFUSE)
        for number, part in enumerate(_UUID_PARTS):
            self.program.write(b"-" if number else b'"')
            self.program.add(op.HEX, part)
        self.program.write(b'"')

    def _record(self, fields: list[dict[str, Any]], place: _Place) -> None:
        names = [field["name"] for field in fields]
        if len(set(names)) < len(names) or not all(type(name) is str for name in names):
            self.program.add(op.REFUSE)
        comma = b""
        with self.program.within(b"{", b"}"):
            for name, field in zip(names, fields, strict=True):
                keys = None if place.keys is None else (*place.keys, name)
                if keys is None or self._needed(keys):
                    self.program.write(comma + orjson.dumps(name) + b":")
                    self.value(field["type"], _Place(place.outer, keys))
                    comma = b","
                else:
                    with self.program.muted():
                        self.value(field["type"], _Place(place.outer, None))

    def _items(self, schema: dict[str, Any], place: _Place) -> None:
        program, is_map = self.program, schema["type"] == "map"
        with program.within(*((b"{", b"}") if is_map else (b"[", b"]"))):
            program.land()
            item = program.add(op.ITEM, second=len(place.outer) - 1)
            if is_map:
                self._primitive("string", -1)
                program.write(b":")
            self.value(schema["values" if is_map else "items"], place)
            program.write(b",")
            program.add(op.JUMP, item)
            program.land(item)

    def _enum(self, symbols: list[str]) -> None:
        program, jumps = self.program, []
        program.add(op.BRANCH, len(symbols))
        for symbol in symbols:
            program.write(orjson.dumps(str(symbol)))
            jumps.append(program.add(op.JUMP))
        program.land(*jumps)

    def _union(self, branches: list[Any], place: _Place) -> None:
        program, ends = self.program, []
        types = [PYTHON_TYPES.get(branch["type"]) for branch in branches]
        program.add(op.BRANCH, len(branches))
        starts = [program.add(op.JUMP) for _ in branches]
        for branch, kind, start in zip(branches, types, starts, strict=True):
            program.land(start)
            # The general reader tells branches by their values, and makes numbers beside text text.
            if kind and (types.count(kind) > 1 or (kind in (int, float) and str in types)):
                program.add(op.REFUSE)
            else:
                self.value(branch, place)
            if start != starts[-1]:
                ends.append(program.add(op.JUMP))
        program.land(*ends)

import json

from driftloop.encoding.values import Verbatim
from tests.support.reading import reader_for, row_of
from tests.support.registry import json_writer, register

DECIMAL = {
    "type": "string",
    "title": "org.apache.kafka.connect.data.Decimal",
    "connect.parameters": {"scale": "2"},
}


def test_the_schema_gives_values_their_types_through_references(registry):
    address = {
        "properties": {"zip": {"$ref": "#/$defs/code"}},
        "$defs": {"code": {"type": "string"}},
    }
    properties = {
        "address": {"$ref": "address.json"},
        "fees": {"type": "array", "items": {"oneOf": [{"type": "null"}, DECIMAL]}},
        "day": {"type": "string", "format": "date"},
        "parent": {"$ref": "#"},
    }
    references = {"address.json": register(registry, address, "JSON")[1]}
    frame, _ = register(registry, {"type": "object", "properties": properties}, "JSON", references)
    sent = {"address": {"zip": "1.5"}, "day": "2026-03-01", "parent": {"fees": ["BNI=", None]}}
    row = row_of(reader_for(registry), frame + json.dumps(sent).encode())
    assert row == sent | {"parent": {"fees": [12.34, None]}}
    assert (type(row["address"]["zip"]), type(row["day"])) == (Verbatim, str)


def test_framed_json_with_no_registry_names_the_setting(registry):
    value = json_writer(registry, {"type": "object"})({"a": 1})
    assert row_of(reader_for(registry), value) == {"a": 1}
    assert "Set url under [schema_registry]" in row_of(reader_for(), value)
    assert "not JSON" in row_of(reader_for(registry), value[:-1])

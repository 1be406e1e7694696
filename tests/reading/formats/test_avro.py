import io
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext
from hypothesis import given
from hypothesis import strategies as st

from driftloop.encoding.values import Verbatim
from driftloop.reading import registry as client
from tests.support.reading import instance_of, reader_for, row_of
from tests.support.registry import avro_record, avro_writer, register

NOON = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
UUID = uuid.UUID(int=7)
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
CARD, BANK = avro_record("Card", fee=DECIMAL), avro_record("Bank", fee="long")
VARIABLE = avro_record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")


def typed(kind, name):
    return {"type": kind, "connect.name" if "." in name else "logicalType": name}


# A field's type, what is written, and what is read.
CASES = {
    "decimal": (DECIMAL, Decimal("-912.40"), -912.4),
    "fixed_decimal": (DECIMAL | {"type": "fixed", "name": "F", "size": 9}, Decimal("0.07"), 0.07),
    "whole_decimal": (DECIMAL | {"scale": 0}, Decimal(2**60 + 1), 2**60 + 1),
    "variable_decimal": (["null", VARIABLE], {"scale": 3, "value": b"\x04\xd2"}, 1.234),
    "millis": (typed("long", "timestamp-millis"), NOON, NOON.isoformat()),
    "micros": (["null", typed("long", "timestamp-micros")], NOON, NOON.isoformat()),
    "debezium": (
        typed("long", "io.debezium.time.MicroTimestamp"),
        10**6,
        "1970-01-01T00:00:01+00:00",
    ),
    "infinity": (typed("long", "io.debezium.time.MicroTimestamp"), 2**63 - 1, None),
    "day": (typed("int", "date"), date(2026, 3, 1), "2026-03-01"),
    "clock": (typed("int", "time-millis"), time(0, 1, 30), 90),
    "uuid": (typed("string", "uuid"), UUID, str(UUID)),
    "enum": ({"type": "enum", "name": "E", "symbols": ["NA", "EU"]}, "NA", "NA"),
    "enum_union": (["null", "E"], "EU", "EU"),
    "null": (["null", "double"], None, None),
    "mixed": (["long", "string"], 7, "7"),
    "records": ([BANK, CARD], ("Card", {"fee": Decimal("1.50")}), {"fee": 1.5}),
    "array": ({"type": "array", "items": ["null", DECIMAL]}, [Decimal("2.00"), None], [2, None]),
    "map": (
        {"type": "map", "values": "Card"},
        {"a": {"fee": Decimal("0.01")}},
        {"a": {"fee": 0.01}},
    ),
    "bytes": ("bytes", b"\x00\xff", "00ff"),
}


def test_every_type_is_read_as_its_plain_value(registry):
    types, written, expected = ({n: case[i] for n, case in CASES.items()} for i in range(3))
    write = avro_writer(registry, avro_record("All", **types))
    assert row_of(reader_for(registry), write(written)) == expected


def test_what_confluents_serialiser_writes_is_read(registry, pipeline):
    schema = '{"type":"record","name":"Own","fields":[{"name":"zip","type":"string"}]}'
    write = AvroSerializer(SchemaRegistryClient({"url": registry}), schema)
    row = row_of(
        reader_for(registry), write({"zip": "1.5"}, SerializationContext(pipeline, "value"))
    )
    assert row == {"zip": "1.5"}
    assert type(row["zip"]) is Verbatim


def test_references_are_followed_and_may_be_shared(registry):
    money = avro_record("shop.Money", amount=DECIMAL)
    line = avro_record("shop.Line", price="shop.Money")
    order = avro_record("shop.Order", line="shop.Line", total=["null", "shop.Money"])
    subjects = {"shop.Money": register(registry, money)[1]}
    subjects["shop.Line"] = register(registry, line, references=subjects)[1]
    frame, named, stream = register(registry, order, references=subjects)[0], {}, io.BytesIO()
    parsed = [fastavro.parse_schema(each, named) for each in (money, line, order)][-1]
    price = {"amount": Decimal("3.25")}
    fastavro.schemaless_writer(stream, parsed, {"line": {"price": price}, "total": price})
    row = row_of(reader_for(registry), frame + stream.getvalue())
    assert row == {"line": {"price": price}, "total": price}


def test_each_record_is_read_by_its_own_version_of_the_schema(registry):
    old = avro_writer(registry, avro_record("V", a="long"))
    new = avro_writer(registry, avro_record("V", b="boolean", a="double"))
    reader, values = reader_for(registry), [old({"a": 1}), new({"a": 2, "b": True}), old({"a": 3})]
    assert [row_of(reader, value) for value in values] == [{"a": 1}, {"a": 2, "b": True}, {"a": 3}]


@pytest.mark.parametrize("field", ["@key", "@key.order_id"])
def test_an_avro_key_gives_the_id(registry, field):
    key = avro_writer(registry, avro_record("Key", order_id="long"))({"order_id": 70_000})
    assert instance_of(reader_for(registry, id_field=field), {"a": 1}, key=key)[0] == 70_000


@pytest.mark.parametrize("number", [7, 2**24 + 5, 1_772_000_000_000])
def test_an_integer_key_is_not_taken_for_a_frame(registry, number, monkeypatch):
    monkeypatch.setattr(client, "LAG_SECONDS", 0)
    reader = reader_for(registry, id_field="@key")
    assert instance_of(reader, {"a": 1}, key=number.to_bytes(8))[0] == number


def test_a_type_that_holds_itself_is_read_and_endless_nesting_is_refused(registry):
    write = avro_writer(registry, avro_record("Link", next=["null", "Link"]))
    reader, chain = reader_for(registry), {"next": {"next": None}}
    assert row_of(reader, write(chain)) == chain
    assert "nested over" in row_of(reader, write(chain)[:5] + b"\x02" * 1_000_000)


def test_bytes_that_do_not_fit_their_schema_are_refused_by_name(registry):
    good = avro_writer(registry, avro_record("Fit", a="string", b=["null", DECIMAL]))
    value, reader = good({"a": "text", "b": Decimal(1)}), reader_for(registry)
    for damaged in value[:-2], value + b"\0":
        assert f"does not fit schema {int.from_bytes(value[:5])}" in row_of(reader, damaged)

    @given(st.binary(max_size=30))
    def is_a_row_or_a_refusal(payload):
        row = row_of(reader, value[:5] + payload)
        assert "does not fit" in row or row.keys() == {"a", "b"}

    is_a_row_or_a_refusal()

"""Records with a schema: the kernels rewrite them as the JSON of what Python reads."""

import base64
import io
import json
import random
import uuid
from decimal import Decimal

import fastavro
import orjson
import pytest

from driftloop.errors import InvalidValue
from driftloop.reading.compiled.texts import TextMaker
from driftloop.reading.config import EventMapping
from driftloop.reading.formats import Decoder, connect
from driftloop.reading.record_columns import Records
from driftloop.reading.records import Record, Unreadable
from driftloop.reading.schemas import AVRO, JSON_SCHEMA, RegisteredSchema
from tests.support.fuzzing import ODD_VALUES, mutated_bytes, mutated_json
from tests.support.payments import MAPPED, Twins, payment
from tests.support.registry import avro_record, change, debezium_schema

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
CONNECT = "org.apache.kafka.connect.data."


class Catalogue:
    """Schemas by their ids, as a registry's client gives them."""

    def __init__(self):
        self._schemas = {}

    def fetch(self, schema_id):
        if schema_id not in self._schemas:
            raise InvalidValue("There is no such schema.")
        return self._schemas[schema_id]

    def add(self, schema, kind=AVRO):
        number = len(self._schemas) + 1
        self._schemas[number] = RegisteredSchema(kind, (("own", orjson.dumps(schema)),))
        return number.to_bytes(5)

    def avro_writer(self, schema):
        frame, parsed = self.add(schema), fastavro.parse_schema(schema)

        def write(value):
            fastavro.schemaless_writer(stream := io.BytesIO(), parsed, value)
            return frame + stream.getvalue()

        return write


def whole(rng, bits=63):
    return rng.randrange(-(size := 2 ** rng.randrange(bits + 1)) + 1, size)


def text(rng):
    return "".join(rng.choices('ab "\\\n\0é雪😀,', k=rng.choice([0, 1, 5, 16, 40])))


def avro_type(rng, depth=0):
    """A random type, and a function that draws a value of it."""
    name = f"N{rng.getrandbits(40)}"
    units = ["timestamp-millis", "timestamp-micros", "local-timestamp-nanos", "time-micros"]
    simple = [
        ("boolean", lambda: rng.random() < 0.5),
        ("int", lambda: whole(rng, 31)),
        ("long", lambda: whole(rng)),
        ("float", lambda: rng.uniform(-9, 9)),
        ("double", lambda: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-30, 30)),
        ("string", lambda: text(rng)),
        ("bytes", lambda: rng.randbytes(rng.randrange(4))),
        ({"type": "enum", "name": name, "symbols": ["A", "B", "C"]}, lambda: rng.choice("ABC")),
        ({"type": "long", "logicalType": rng.choice(units)}, lambda: whole(rng, 52)),
        ({"type": "int", "logicalType": "date"}, lambda: whole(rng, 23)),
        (DECIMAL, lambda: Decimal(whole(rng, 52)) / 100),
        (DECIMAL | {"type": "fixed", "name": name, "size": 16}, lambda: Decimal(whole(rng, 40))),
        (
            {"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"},
            lambda: uuid.UUID(int=rng.getrandbits(128)).bytes,
        ),
    ]
    shape = rng.choice(["record", "array", "map", "union", None, None][: 6 if depth else 1])
    if shape is None or depth == 3:
        return rng.choice(simple)
    if shape == "record":
        fields = {f"f{place}": avro_type(rng, depth + 1) for place in range(rng.randrange(1, 6))}
        schema = avro_record(name, **{key: kind for key, (kind, _) in fields.items()})
        return schema, lambda: {key: draw() for key, (_, draw) in fields.items()}
    kind, draw = avro_type(rng, depth + 1)
    if shape == "array":
        return {"type": shape, "items": kind}, lambda: [draw() for _ in range(rng.randrange(3))]
    if shape == "map":
        return {"type": shape, "values": kind}, lambda: {text(rng): draw() for _ in range(2)}
    union = kind if isinstance(kind, list) else rng.sample(["null", kind], 2)
    return union, lambda: rng.choice([None, draw()])


def maker_for(decoder, needed=lambda keys: True, **fields):
    return TextMaker(EventMapping(**fields), decoder, needed)


def rewritten(maker, values):
    """What each value is as JSON; None if it is left to the general reader."""
    texts = maker.texts(Records.of(Record(0, 0, None, value) for value in values))
    return [texts.decode(record) for record in range(len(values))]


def test_any_avro_is_rewritten_as_it_is_read_and_damage_changes_no_value():
    rng, schemas = random.Random(0), Catalogue()
    maker = maker_for(decoder := Decoder(schemas))
    choosy = maker_for(decoder, lambda keys: keys[0] == "f1")
    for _ in range(150):
        schema, draw = avro_type(rng)
        sound = list(map(schemas.avro_writer(schema), (draw() for _ in range(10))))
        values = sound + [value[:5] + mutated_bytes(rng, value[5:]) for value in sound * 3]
        for value, found in zip(values, rewritten(maker, values), strict=True):
            if found is not None or value in sound:
                assert json.dumps(found) == json.dumps(decoder.decode(value))
        for value, found in zip(values, rewritten(choosy, values), strict=True):
            if found is not None or value in sound:
                kept = {key: each for key, each in decoder.decode(value).items() if key == "f1"}
                assert json.dumps(found) == json.dumps(kept)


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        ("string", b"\xfe" * 8 + b"\x7f"),
        ("string", b"\x01"),
        ("long", b"\xff" * 30),
        ("double", b"\0" * 7),
        (["null", "long"], b"\x01\x02"),
        ({"type": "array", "items": "boolean"}, b"\xfe" * 8 + b"\x7f\x01"),
        (avro_record("Link", next=["null", "Link"]), b"\x02" * 1000 + b"\0"),
        (["long", "string"], b"\0\x02"),
    ],
)
def test_lengths_are_not_believed_and_odd_types_are_left_alone(kind, payload):
    frame = (schemas := Catalogue()).add(avro_record("One", a=kind))
    assert rewritten(maker_for(Decoder(schemas)), [frame + payload]) == [None]


def test_blocks_with_sizes_and_batches_beyond_the_room_are_read():
    frame = (schemas := Catalogue()).add(avro_record("One", a={"type": "array", "items": "int"}))
    maker = maker_for(Decoder(schemas))
    assert rewritten(maker, [frame + b"\x03\x04\x02\x04\x02\x06\0"]) == [{"a": [1, 2, 3]}]
    write = schemas.avro_writer(avro_record("Long", id="int", at="long", note="string", a="double"))
    values = (write({"id": n, "at": n, "note": "\0" * 2000, "a": n / 2}) for n in range(200))
    twins = Twins({"time_field": "at", "ignore": ["note"]}, schemas=schemas)
    records = [Record(0, n, None, value) for n, value in enumerate(values)]
    assert len(twins.send(random.Random(0), records)[0]) == 200


def struct(**fields):
    listed = [{"field": name, **kind} for name, kind in fields.items()]
    return {"type": "struct", "fields": listed}


def test_connects_payloads_are_rewritten_as_their_schemas_say():
    rng, maker = random.Random(0), maker_for(Decoder(None), envelope="connect")
    schema = struct(
        price={"type": "bytes", "name": f"{CONNECT}Decimal", "parameters": {"scale": "2"}},
        at={"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        inner=struct(day={"type": "int32", "name": f"{CONNECT}Date"}, note={"type": "string"}),
        tags={"type": "array", "items": {"type": "string"}},
    )
    for _ in range(1500):
        digits = whole(rng, 22).to_bytes(rng.randrange(3, 9), signed=True)
        inner = rng.choice([None, {"day": whole(rng, 23), "note": text(rng)}])
        price = rng.choice([base64.b64encode(digits).decode(), 1.25, None])
        payload = {"price": price, "at": whole(rng, 59), "inner": inner, "tags": ["a"]}
        values = [{"schema": schema, "payload": payload}]
        values.append({"schema": schema, "payload": mutated_json(rng, payload, ODD_VALUES)})
        sound, odd = (rng.choice([orjson.dumps(v), json.dumps(v).encode()]) for v in values)
        start = sound.index(b'"payload":') + 10
        values = [sound, odd, sound[:start] + mutated_bytes(rng, sound[start:])]
        for value, found in zip(values, rewritten(maker, values), strict=True):
            if found is not None or value is sound:
                assert json.dumps(found) == json.dumps(connect.payload_of(json.loads(value)))


PAYMENT = {
    "payment_id": "string",
    "created_at": {"type": "long", "logicalType": "timestamp-millis"},
    "amount": avro_record("Amount", value="double", currency="string"),
    "card": avro_record("Card", country="string", age_days="int", present="boolean"),
    "merchant": avro_record("Merchant", category="string", risk=["null", "double"]),
    "device": ["null", avro_record("Device", os="string", score="float")],
    "outcome": avro_record("Outcome", fraud=["null", "string"]),
}


@pytest.mark.parametrize("case", ["avro", "debezium", "json schema"])
def test_framed_events_stay_on_the_compiled_path_and_odd_ones_change_nothing(case, monkeypatch):
    rng, schemas = random.Random(case), Catalogue()
    columns = [PAYMENT, PAYMENT | {"tip": ["null", "double"]}]
    if case == "avro":
        writers = [schemas.avro_writer(avro_record("Payment", **each)) for each in columns]
    elif case == "debezium":
        changes = [schemas.avro_writer(debezium_schema(**each)) for each in columns]
        writers = [lambda row, write=write: write(change("c", row)) for write in changes]
    else:
        frame = schemas.add({"properties": {"payment_id": {"type": "string"}}}, JSON_SCHEMA)
        writers = [lambda row: frame + orjson.dumps(row)]

    def records(start, count, damage=0.0):
        for number in range(start, start + count):
            row = payment(rng, number) | {"created_at": 1_772_366_400_000 + 7 * number, "tip": 1.5}
            value = rng.choice(writers)(row)
            yield Record(
                0, number, None, mutated_bytes(rng, value) if rng.random() < damage else value
            )

    envelope = {"envelope": case} if case == "debezium" else {}
    twins = Twins(MAPPED | envelope | {"show": ["card.country"]}, shared=True, schemas=schemas)
    twins.send(rng, list(records(0, 100)))
    before = twins.detours
    assert len(twins.send(rng, list(records(100, 100)))[0]) == 100
    assert twins.detours == before
    monkeypatch.setattr("driftloop.loop.detours._SHORTEST_STRETCH", 1)
    for start in range(200, 800, 40):
        twins.send(rng, list(records(start, 40, damage=0.3)))
    twins.check_states()


def test_a_json_schema_with_logical_types_is_left_to_the_general_reader():
    day = {"type": "integer", "title": f"{CONNECT}Date"}
    frame = (schemas := Catalogue()).add({"properties": {"day": day}}, JSON_SCHEMA)
    value, decoder = frame + b'{"day": 1}', Decoder(schemas)
    assert not isinstance(decoder.decode(value), Unreadable)
    assert rewritten(maker_for(decoder), [value]) == [None]

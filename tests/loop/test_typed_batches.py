"""Events with schemas: read by columns, they give what each gives alone."""

import random
import uuid
from decimal import Decimal

import orjson
import pytest

from driftloop.reading.records import Record
from driftloop.reading.schemas import JSON_SCHEMA
from tests.support.fuzzing import mutated_bytes
from tests.support.payments import MAPPED, Twins, payment
from tests.support.registry import Catalogue, avro_record, change, debezium_schema

DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
CONNECT = "org.apache.kafka.connect.data."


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


def test_any_avro_gives_the_same_by_columns_as_one_by_one():
    rng, schemas = random.Random(0), Catalogue()
    for _ in range(40):
        schema, draw = avro_type(rng)
        sound = list(map(schemas.avro_writer(schema), (draw() for _ in range(20))))
        damaged = [value[:5] + mutated_bytes(rng, value[5:]) for value in sound]
        twins = Twins({"features_field": "."}, shared=True, schemas=schemas)
        for first, values in ((0, sound), (20, sound + damaged)):
            twins.send(rng, [Record(0, n, None, value) for n, value in enumerate(values, first)])
        twins.check_states()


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
def test_framed_events_take_no_detour_and_odd_ones_change_nothing(case):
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
    for start in range(200, 800, 40):
        twins.send(rng, list(records(start, 40, damage=0.3)))
    twins.check_states()

"""`init --yes` and then `worker`, with no edit, on a real broker and a real registry."""

import random
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from driftloop.settings import Settings
from driftloop.sources.synthetic.payments import Payments
from driftloop.streaming.kafka import clients
from tests.support import registry as schemas
from tests.support.kafka import read, running, send, wait_until

pytestmark = pytest.mark.kafka

ROWS = 1500
START_MS = 1_772_000_000_000
PROTO = """syntax = "proto3";
message Payment {
  message Card { string country = 1; bool present = 2; int32 declines = 3; }
  string payment_id = 1;
  double amount = 2;
  Card card = 3;
  optional bool fraud = 4;
}"""


@pytest.fixture
def topic(broker, pipeline):
    """Creates a topic of another team's."""
    admin = clients.admin(Settings(bootstrap=broker.bootstrap))

    def create(name, partitions=1):
        name = f"{pipeline}-{name}"
        admin.create_topics([NewTopic(name, partitions)])[name].result()
        wait_until(lambda: admin.list_topics(name, 30).topics[name].partitions, name)
        return name

    return create


@pytest.fixture
def cluster(broker, pipeline):
    return "--bootstrap", broker.bootstrap, "--pipeline", pipeline, "--yes"


def send_keyed(broker, topic, records):
    producer = Producer({"bootstrap.servers": broker.bootstrap})
    for key, value in records:
        producer.produce(topic, value, key)
    assert producer.flush(60) == 0


def late_accuracy(broker, pipeline, truths):
    """A worker's, on the last third of the rows. It must predict each row once."""
    with running("worker"):
        predictions = read(broker.bootstrap, f"{pipeline}.predictions", len(truths))
    assert sorted(each["id"] for each in predictions) == sorted(truths)
    assert read(broker.bootstrap, f"{pipeline}.dead-letters", 0) == []
    said = {each["id"]: each["prediction"] for each in predictions}
    late = list(truths)[-len(truths) // 3 :]
    return sum(said[id_] == truths[id_] for id_ in late) / len(late)


def test_debezium_avro_with_a_decimal_a_delete_and_a_new_field(
    init, broker, pipeline, cluster, topic, registry
):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}
    columns = {"order_no": "long", "amount": decimal, "city": "string", "fraud": "boolean"}
    old = schemas.avro_writer(registry, schemas.debezium_schema(**columns))
    new = schemas.avro_writer(registry, schemas.debezium_schema(**columns, channel="string"))
    key = schemas.avro_writer(registry, schemas.avro_record("Key", order_no="long"))
    chance, truths, orders = random.Random(0), {}, topic("orders", 2)

    def changes(numbers, write):
        for number in numbers:
            row = {"order_no": number, "amount": Decimal(chance.randrange(100_000)) / 100}
            row |= {"city": chance.choice(["Oslo", "Rome"]), "channel": chance.choice("wxyz")}
            limit = 600 if row["city"] == "Oslo" else 300
            truths[number] = row["amount"] > limit or (write is new and row["channel"] == "w")
            row["fraud"] = truths[number]
            yield key(row), write(schemas.change("c", row))
            if number % 100 == 50:
                yield key(row), write(schemas.change("d", before=row))
                yield key(row), None

    send_keyed(broker, orders, changes(range(ROWS // 3), old))
    made = init("--instances-topic", orders, "--schema-registry", registry, *cluster)
    assert "10 skipped. Format: Avro. Envelope: debezium." in made.said
    expected = {"envelope": "debezium", "features": ".", "id": "order_no", "label": "fraud"}
    assert made.toml["instances"] == expected
    send_keyed(broker, orders, changes(range(ROWS // 3, 2 * ROWS), new))
    assert late_accuracy(broker, pipeline, truths) > 0.95


def test_protobuf_with_nested_messages_and_omitted_defaults(
    init, broker, pipeline, cluster, topic, registry, monkeypatch
):
    write, chance, truths = schemas.protobuf_writer(registry, PROTO), random.Random(0), {}
    values = []
    for number in range(ROWS):
        card = {"country": chance.choice(["NZ", "DE"]), "present": chance.random() < 0.5}
        card["declines"] = chance.choice([0, 0, 1, 2])
        row = {"payment_id": f"p{number}", "amount": chance.uniform(0, 100), "card": card}
        row["fraud"] = truths[f"p{number}"] = not card["present"] and card["declines"] == 0
        values.append(write(row))
    send(broker.bootstrap, payments := topic("payments"), values)
    assert "--schema-registry URL" in init("--instances-topic", payments, *cluster, fails=True)
    with monkeypatch.context() as patch:
        patch.setenv("DRIFTLOOP_SCHEMA_REGISTRY__URL", registry)
        assert "Format: Protobuf" in init("--instances-topic", payments, *cluster).said
    assert late_accuracy(broker, pipeline, truths) > 0.95


def test_framed_json_with_its_registry_in_the_settings_that_are_there(
    init, broker, pipeline, cluster, topic, registry, tmp_path
):
    strings = {name: {"type": "string"} for name in ("ref", "total", "decision")}
    write = schemas.json_writer(registry, {"type": "object", "properties": strings})
    chance, truths, values = random.Random(0), {}, []
    for number in range(ROWS):
        total = chance.uniform(0, 500)
        truths[f"r{number}"] = decision = "review" if total > 200 else "accept"
        row = {"ref": f"r{number}", "ts": START_MS + 1000 * number, "total": f"{total:.2f}"}
        values.append(write(row | {"decision": decision}))
    send(broker.bootstrap, loans := topic("loans"), values)
    (tmp_path / "driftloop.toml").write_text(f'[schema_registry]\nurl = "{registry}"\n')
    made = init("--instances-topic", loans, *cluster)
    assert "Format: JSON Schema" in made.said
    assert (made.toml["instances"]["time"], made.toml["instances"]["times"]) == ("ts", ["ts"])
    assert late_accuracy(broker, pipeline, truths) > 0.95


def test_a_feed_of_one_class_gets_a_default_label_and_is_only_read(
    init, broker, pipeline, cluster, topic
):
    stream = Payments("days=60,rows=1800,fraud=0.05")
    send(broker.bootstrap, payments := topic("payments", 3), stream.events())
    reports = ({"id": n, **e, "reason": "ab"[n % 2]} for n, e in enumerate(stream.chargebacks()))
    send(broker.bootstrap, chargebacks := topic("chargebacks"), reports)
    toml = init("--instances-topic", payments, "--labels-topic", chargebacks, *cluster).toml
    assert toml["labels"] == {"id": "payment_id", "time": "time", "constant": "fraud"}
    types = {"nominal": ["merchant"], "text": ["note"]}
    assert toml["instances"] == {"features": ".", "id": "id", "time": "time", **types}
    assert (toml["default_label"], toml["label_timeout"]) == ("ok", toml["hold"])
    assert toml["hold"] in ("31d", "32d", "33d")
    assert toml["topics"]["answers"] == f"{pipeline}.answers"


def test_labels_are_joined_by_the_field_that_names_the_events_keys(init, broker, cluster, topic):
    events = [(f"k{n}", f'{{"size": {n % 7}.5}}') for n in range(50)]
    send_keyed(broker, tickets := topic("tickets"), events)
    labels = [{"id": f"r{n}", "ticket": f"k{n}", "team": "ab"[n % 2]} for n in range(40)]
    send(broker.bootstrap, routed := topic("routed"), labels)
    toml = init("--instances-topic", tickets, "--labels-topic", routed, *cluster).toml
    assert toml["instances"] == {"features": ".", "id": "@key", "time": "@timestamp"}
    assert toml["labels"] == {"id": "ticket", "time": "@timestamp", "label": "team"}


def test_a_missing_empty_or_unreadable_topic_is_named(init, broker, cluster, topic, tmp_path):
    def refusal(name):
        return init("--instances-topic", name, *cluster, fails=True)

    name = topic("events")
    assert f"There is no topic {name}s" in refusal(f"{name}s")
    assert "holds no events" in refusal(name)
    send(broker.bootstrap, name, [b"a,b,c"])
    assert "cannot be read. The record is not JSON" in refusal(name)
    assert list(tmp_path.iterdir()) == []

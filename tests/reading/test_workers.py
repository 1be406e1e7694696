"""Real workers on a real registry: the manual's examples, and an outage."""

import json
import os
import random
import time
from decimal import Decimal

import pytest
from click.testing import CliRunner
from confluent_kafka import Producer

from driftloop.cli import main
from driftloop.reading.formats.predictions import read_prediction
from driftloop.settings import load_settings
from driftloop.streaming.kafka.reader import TopicReader
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from tests.support.kafka import flags, read, running, send, wait_until
from tests.support.loops import share_right, stream
from tests.support.manual import examples
from tests.support.reading import instance_of, reader_for
from tests.support.registry import (
    Gate,
    avro_record,
    avro_writer,
    change,
    debezium_schema,
    protobuf_writer,
)

pytestmark = pytest.mark.kafka

OUTAGE_SECONDS = float(os.environ.get("DRIFTLOOP_TEST_OUTAGE", 0))


@pytest.fixture
def example(broker, registry, pipeline, tmp_path, monkeypatch):
    """Call it to put one of the manual's settings files in the working folder."""
    monkeypatch.chdir(tmp_path)
    ours = {
        "BOOTSTRAP": broker.bootstrap,
        "PIPELINE": pipeline,
        "TOPICS__INSTANCES": f"{pipeline}-in",
    }
    for name, value in (ours | {"SCHEMA_REGISTRY__URL": registry}).items():
        monkeypatch.setenv(f"DRIFTLOOP_{name}", value)

    def use(number):
        (tmp_path / "driftloop.toml").write_text(examples("formats", "toml")[number])
        ensure_topics(settings := load_settings())
        return settings, Topics.of(settings)

    return use


def messages(settings, topic, count):
    def all_there():
        with TopicReader(settings, [topic]) as reader:
            found = list(reader.until_end())
        return len(found) >= count and found

    return wait_until(all_there, f"{count} records on {topic}", timeout=300)


def orders(registry, count):
    """Keyed changes: each order is inserted, and then told whether it was returned."""
    columns = {f["name"]: f["type"] for f in json.loads(examples("formats", "json")[0])["fields"]}
    write = avro_writer(registry, debezium_schema(**columns))
    key, rng = avro_writer(registry, avro_record("Key", order_id="long")), random.Random(0)
    for number in range(count):
        row = {"order_id": number, "total": Decimal(rng.randrange(20_000)) / 100, "returned": None}
        row |= {"placed_at": 1_772_000_000_000_000, "postcode": "0610", "customer_email": "a@b"}
        yield key(row), write(change("c", row))
        yield key(row), write(change("u", row | {"returned": row["total"] > 120}, row))
    yield key(row), write(change("d", before=row))
    yield key(row), None


def test_the_manuals_debezium_example_learns_from_a_decimal(example, registry):
    settings, topics = example(0)
    producer = Producer({"bootstrap.servers": settings.bootstrap, "enable.idempotence": True})
    for key, value in orders(registry, 2000):
        producer.produce(topics.instances, value, key)
    assert producer.flush(60) == 0
    report = CliRunner().invoke(main, ["doctor"]).stdout
    for line in "numeric features: total", "time features: placed_at", "nominal features: postcode":
        assert f"{line}\n" in report
    assert "instances skipped: 1 deletes, 1 tombstones" in report and " avro\n" in report
    with running("worker"):
        predictions = read(settings.bootstrap, topics.predictions, 2000, timeout=300)
    assert [each["id"] for each in predictions] == list(range(2000))
    truths = [each["copied"]["total"] > 120 for each in predictions]
    assert share_right(predictions[1000:], truths[1000:]) > 0.95
    assert read(settings.bootstrap, topics.dead_letters, 0) == []


def test_the_manuals_protobuf_example_learns_from_an_omitted_default(example, registry):
    settings, topics = example(1)
    write, rng = protobuf_writer(registry, *examples("formats", "protobuf")), random.Random(0)
    accounts = [{"trial": rng.random() < 0.5, "seats": rng.randrange(3)} for _ in range(1000)]
    sessions = [
        {"session_id": str(n), "kind": "web", "account": account, "upgraded": not account["trial"]}
        for n, account in enumerate(accounts)
    ]
    last = [{"session_id": "bot", "kind": "bot"}, {"session_id": "s", "kind": "app", "note": "Hi"}]
    headers = [("traceparent", b"00-ab")]
    send(settings.bootstrap, topics.instances, map(write, sessions + last), headers=headers)
    with running("worker"):
        found = messages(settings, topics.predictions, 1001)
    predictions = [read_prediction(message.value()) for message in found]
    assert share_right(predictions[500:1000], [each["upgraded"] for each in sessions[500:]]) > 0.95
    assert (len(found), found[-1].headers(), found[-1].value()[0]) == (1001, headers, 0)
    assert read(settings.bootstrap, topics.requests, 1)[0]["shown"] == {"note": "Hi"}
    tail = ["tail", "predictions", "--last", "5", "--no-follow"]
    assert json.loads(CliRunner().invoke(main, tail).stdout.splitlines()[-1]) == predictions[-1]


def test_arrow_records_are_understood_and_answered_in_kind_across_a_crash(
    kafka_settings, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    at, topics, where = kafka_settings.bootstrap, Topics.of(kafka_settings), flags(kafka_settings)
    exec(examples("formats", "python")[1], manual := {})
    rows = [(row["id"], row["features"]["a"], row["label"]) for row in stream(2000)]
    parts = (zip(*rows[start : start + 500], strict=True) for start in range(0, 2000, 500))
    records = [manual["as_record"](*map(list, columns)) for columns in parts]
    send(at, topics.instances, records[:2])
    assert "instances formats: 2 arrow" in CliRunner().invoke(main, ["doctor", *where]).stdout
    for count, more in (2, records[2:]), (4, []):
        with running("worker", "--learner", "vfdt", *where):
            found = messages(kafka_settings, topics.predictions, count)
        send(at, topics.instances, more)
    tables = [manual["as_predictions"](message.value()) for message in found]
    assert [n for each in tables for n in each["model_version"].to_pylist()] == list(range(2000))
    assert share_right(tables[-1].to_pylist(), [row[-1] for row in rows[1500:]]) > 0.9
    tail = ["tail", "predictions", "--last", "5", "--no-follow", *where]
    assert json.loads(CliRunner().invoke(main, tail).stdout.splitlines()[-1])[-1]["id"] == "r1999"


def test_the_manuals_functions_work(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "events.py").write_text(examples("formats", "python")[0])
    reader = reader_for(decode="events:decode", transform="events:transform")
    assert instance_of(reader, b"p1|4") == ("p1", {"amount": 4, "items": 1, "each": 4}, None)


def test_an_outage_with_a_crash_in_it_loses_repeats_and_refuses_nothing(
    kafka_settings, registry, monkeypatch
):
    """DRIFTLOOP_TEST_OUTAGE=60 keeps the registry away for a minute."""
    at, topics = kafka_settings.bootstrap, Topics.of(kafka_settings)
    fields = {"id": "long", "a": "double", "label": "boolean"}
    old, new = (avro_writer(registry, avro_record(name, **fields)) for name in ("Old", "New"))
    rows = [{"id": n, "a": n % 7, "label": n % 7 > 3} for n in range(400)]
    worker = ["worker", "--learner", "vfdt", *flags(kafka_settings)]
    with Gate(registry) as gate:
        monkeypatch.setenv("DRIFTLOOP_SCHEMA_REGISTRY__URL", gate.url)
        monkeypatch.setenv("DRIFTLOOP_INSTANCES__FEATURES", ".")
        send(at, topics.instances, map(old, rows[:200]))
        with running(*worker):
            read(at, topics.predictions, 200, timeout=300)
            gate.open, ends = False, time.monotonic() + OUTAGE_SECONDS
            send(at, topics.instances, map(new, rows[200:]))
            wait_until(lambda: gate.dropped >= 2, "the worker to try again")
        tries = gate.dropped + 2
        with running(*worker) as successor:
            wait_until(
                lambda: gate.dropped > tries and time.monotonic() > ends, "its successor", 300
            )
            assert (successor.poll(), len(read(at, topics.predictions, 0))) == (None, 200)
            gate.open = True
            predictions = read(at, topics.predictions, 400)
    assert [(p["id"], p["model_version"]) for p in predictions] == [(n, n) for n in range(400)]
    assert read(at, topics.dead_letters, 0) == []

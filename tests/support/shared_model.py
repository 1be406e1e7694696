"""What shared models leave when their worker is killed, as a fixture.

They have event time, rows held on disk, features of every type, a challenger and reasons.
"""

import base64
import gzip
import json
import random
import re
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

import driftloop
from driftloop.storage import model_file
from driftloop.streaming.kafka.topics import ensure_topics
from tests.support.worker import Worker, publish, step_until

ROWS = 400
FIXTURE = "shared-worker.json.gz"
SETTINGS = """\
partitions = 2
models = "shared"
window = 40
hold = "30d"
request_timeout = "30d"
snapshot_interval = "1h"

[instances]
id = "id"
time = "at"
features = "."
ignore = ["card"]
show = ["shop"]
nominal = ["zip"]
times = ["opened"]
tags = ["basket"]
text = ["note"]
vectors = ["place"]

[labels]
id = "payment"
label = "outcome"
time = "at"
"""
LEARNERS = {
    "reviewed": {
        "learner": "committee",
        "options": {"memory": 64},
        "budget": 0.3,
        "shards": 2,
        "explain": 2,
        "challengers": {"tree": {"learner": "hat"}},
    },
    "defaulted": {"learner": "vfdt", "budget": 0, "default_label": "ok", "label_timeout": "150m"},
}
# Rows are a minute apart, and a reported one is reported this many rows later.
DELAY = 60


def _minute(number):
    return datetime.fromtimestamp(1_740_000_000 + 60 * number, UTC).isoformat()


def payment(number):
    generator = random.Random(number)
    amount = round(100 * generator.random(), 2)
    features = {
        "amount": amount,
        "shop": generator.choice(["north", "south", "web"]),
        "zip": generator.choice([10001, 94103]),
        "opened": _minute(-generator.randrange(100_000)),
        "basket": generator.sample(["milk", "phone", "shoes", "gift"], 2),
        "note": "send the gift cards today" if amount > 70 else "the usual weekly shop please",
        "place": [round(generator.random(), 2) for _ in range(3)],
    }
    return {"id": f"p{number}", "at": _minute(number), "card": "4111", **features}


def outcome(number, now):
    label = "fraud" if payment(number)["amount"] > 70 else "ok"
    return {"payment": f"p{number}", "outcome": label, "at": _minute(now)}


def is_reported(number):
    """Every fraud is, and a few of the others."""
    return outcome(number, 0)["outcome"] == "fraud" or number % 5 == 0


def send_minutes(settings, numbers):
    late = [outcome(n - DELAY, n) for n in numbers if n >= DELAY and is_reported(n - DELAY)]
    publish(settings, "labels", late, partition=0)
    for partition in (0, 1):
        publish(settings, "instances", map(payment, numbers[partition::2]), partition=partition)


def opinions(model):
    rows = (payment(number) for number in range(5000, 5008))
    rows = ({name: row[name] for name in row.keys() - {"id", "at", "card"}} for row in rows)
    return [list(model.predict_proba_one(row).values()) for row in rows]


def counts(loop):
    status = loop.status()
    wanted = {name: status[name] for name in ("rows", "model_version", "requests", "open_requests")}
    return wanted | {"challengers": [each["name"] for each in status["challengers"]]}


def _settings(bootstrap, pipeline, name, file, state_dir):
    where = {"bootstrap": bootstrap, "pipeline": pipeline, "state_dir": state_dir, "name": name}
    return driftloop.load_settings(config=file, **where, **LEARNERS[name])


def capture(bootstrap, pipeline, folder):
    """Write the topics and disks of workers that stopped cleanly once, ran on, and were killed."""
    (file := folder / "driftloop.toml").write_text(SETTINGS)
    fixture = {}
    for name in LEARNERS:
        with tempfile.TemporaryDirectory() as disk:
            settings = _settings(bootstrap, f"{pipeline}-{name}", name, file, disk)
            ensure_topics(settings, name)
            _run(settings, range(300), clean=True)
            loops = _run(settings, range(300, ROWS), clean=False)
            (folder / f"{name}.model").write_bytes(loops["model"])
            fixture[name] = {
                "pipeline": settings.pipeline,
                "counts": loops["counts"],
                "probabilities": opinions(model_file.load(loops["model"])),
                "topics": _topics(bootstrap, settings.pipeline),
                "disk": {path.name: _text(path.read_bytes()) for path in Path(disk).iterdir()},
            }
    (folder / FIXTURE).write_bytes(gzip.compress(json.dumps(fixture).encode(), mtime=0))


def _run(settings, numbers, clean):
    with Worker(settings, *range(settings.shards), clean=clean) as worker:
        for first in numbers[::50]:
            send_minutes(settings, range(first, first + 50))
            step_until([worker], lambda n=first: sum(x.rows for x in worker.loops) == n + 50)
        # Longer than labels wait for their time, so that all have been taken and passed on.
        quiet = time.monotonic() + 5
        step_until([worker], lambda: time.monotonic() > quiet)
        return {"counts": list(map(counts, worker.loops)), "model": worker.loop.model_file()}


def _text(data):
    return None if data is None else base64.b64encode(data).decode()


def _bytes(text):
    return None if text is None else base64.b64decode(text)


def _topics(bootstrap, pipeline):
    """By role, each partition's committed records."""
    properties = {"bootstrap.servers": bootstrap, "group.id": "tests", "enable.partition.eof": True}
    consumer, found = Consumer(properties), {}
    for name, topic in consumer.list_topics(timeout=60).topics.items():
        role = name.removeprefix(f"{pipeline}.")
        if role in (name, "metrics"):
            continue
        for partition in sorted(topic.partitions):
            consumer.assign([TopicPartition(name, partition, OFFSET_BEGINNING)])
            found.setdefault(role, []).append(records := [])
            while not (each := consumer.poll(60)).error():
                texts = _text(each.key()), _text(each.value())
                records.append([each.offset(), each.timestamp()[1], *texts])
    consumer.close()
    return found


def stored(folder, name):
    return json.loads(gzip.decompress((folder / FIXTURE).read_bytes()))[name]


def restore(bootstrap, pipeline, name, folder, state_dir, with_disk):
    """Fill a new pipeline with what one learner left. Returns its settings."""
    fixture, admin = stored(folder, name), AdminClient({"bootstrap.servers": bootstrap})
    settings = _settings(bootstrap, pipeline, name, folder / "driftloop.toml", state_dir)
    kept, topics = {"retention.ms": "-1"}, fixture["topics"]
    new = [NewTopic(f"{pipeline}.{role}", len(topics[role]), config=kept) for role in topics]
    for created in admin.create_topics(new).values():
        created.result()
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": f"{pipeline}-fixture"})
    producer.init_transactions(60)
    newest = max(each[1] for records in topics[f"{name}.state"] for each in records)
    renaming = fixture["pipeline"].encode(), pipeline.encode()
    for role, partitions in topics.items():
        for partition, records in enumerate(partitions):
            source = f"{pipeline}.{role}", partition
            _write(producer, source, records, int(time.time() * 1000) - newest, renaming)
    for file, text in fixture["disk"].items() if with_disk else ():
        (state_dir / file.replace(fixture["pipeline"], pipeline)).write_bytes(_bytes(text))
    return settings


def _write(producer, source, records, later, renaming):
    """At the old offsets, which journals name: each gap between them was a commit."""
    topic, partition = source
    if not records:
        return
    producer.begin_transaction()
    expected = records[0][0]
    assert expected == 0 or topic.endswith(".state")
    for offset, timestamp, key, value in records:
        if offset != expected and not topic.endswith(".state"):
            assert offset == expected + 1
            producer.commit_transaction(60)
            producer.begin_transaction()
        key, value, expected = _bytes(key), _bytes(value), offset + 1
        if key in (b"journal", b"snapshot"):
            value = value.replace(*renaming).replace(b'"build":"', b'"build":"released ')
            value = re.sub(rb'"topic_ids":{[^}]*}', b'"topic_ids":null', value)
        producer.produce(topic, value, key, partition=partition, timestamp=timestamp + later)
    producer.commit_transaction(60)

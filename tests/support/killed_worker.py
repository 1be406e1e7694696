"""The topics that a worker leaves when it is killed, for every learner, as a fixture."""

import base64
import gzip
import json
import os
import random
import re
import signal
import subprocess
import sys
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from driftloop.settings import Settings
from driftloop.streaming.kafka.topics import ensure_topics
from tests.support.kafka import read, send
from tests.support.loops import BRISK

SIGNING_KEY = "signs the fixtures, and guards nothing"
ROWS = 500
_OWN = "tests.support.own_models"
LEARNERS = {kind: {"learner": kind, "options": options} for kind, options in BRISK.items()} | {
    "own": {"learner": f"{_OWN}:logistic"},
    "own-around-ours": {"learner": f"{_OWN}:around_ours"},
    "own-member": {"learner": "onpeal", "options": {"chunk_size": 50, "member": f"{_OWN}:seeded"}},
}
# The window is short, so that some open requests are for rows that have left it.
COMMON = {"budget": 0.3, "window": 100, "request_timeout": 1e11, "signing_key": SIGNING_KEY}

_WORKER = """
import json, sys, driftloop
settings = [driftloop.load_settings(**each) for each in json.loads(sys.argv[1])]
driftloop.run_app(driftloop.create_app(*settings))
"""


def instance(number):
    generator = random.Random(number)
    return {"id": f"row-{number}", "features": {"a": generator.random(), "b": generator.random()}}


def truth(identifier):
    return instance(int(identifier.removeprefix("row-")))["features"]["a"] > 0.5


def answer(request):
    asked = {name: request[name] for name in ("id", "learner", "partition")}
    return asked | {"label": truth(request["id"])}


def capture(bootstrap, pipeline, folder):
    """Write the topics of a worker that stopped cleanly once, ran on, and was killed."""
    where = {"bootstrap": bootstrap, "pipeline": pipeline}
    settings = [where | COMMON | each | {"name": name} for name, each in LEARNERS.items()]
    answered = set()
    for rows, ending in ((range(300), signal.SIGTERM), (range(300, ROWS), signal.SIGKILL)):
        worker = subprocess.Popen([sys.executable, "-c", _WORKER, json.dumps(settings)])
        try:
            read(bootstrap, f"{pipeline}.instances", 0, timeout=300)
            for first in rows[::50]:
                _serve(bootstrap, pipeline, range(first, first + 50), answered)
        finally:
            worker.send_signal(ending)
            worker.wait()
    roles = ["instances", "labels", "predictions", "label-requests"]
    roles += [f"{name}.state" for name in LEARNERS]
    topics = {role: _records(bootstrap, f"{pipeline}.{role}") for role in roles}
    fixture = json.dumps({"pipeline": pipeline, "topics": topics}).encode()
    (folder / "killed-worker.json.gz").write_bytes(gzip.compress(fixture, mtime=0))
    for name in LEARNERS.keys() - BRISK.keys():
        export = ["export", folder / f"{name}.model", "--learner", name]
        export += ["--bootstrap", bootstrap, "--pipeline", pipeline]
        environment = os.environ | {"DRIFTLOOP_SIGNING_KEY": SIGNING_KEY}
        subprocess.run([sys.executable, "-m", "driftloop", *export], env=environment, check=True)


def restore(bootstrap, pipeline, name, folder):
    """Fill a new pipeline with what one learner left. Returns its settings."""
    fixture = json.loads(gzip.decompress((folder / "killed-worker.json.gz").read_bytes()))
    where = {"bootstrap": bootstrap, "pipeline": pipeline, "name": name}
    settings = Settings(**where, **COMMON, **LEARNERS[name])
    ensure_topics(settings.replace(models="per-partition"), name)
    now = int(time.time() * 1000) - max(each[2] for each in fixture["topics"][f"{name}.state"])
    producer = Producer({"bootstrap.servers": bootstrap, "enable.idempotence": True})
    for role, records in fixture["topics"].items():
        if role.endswith(".state") and role != f"{name}.state":
            continue
        for key, value, timestamp in map(_decoded, records):
            if key in (b"journal", b"snapshot"):
                value = value.replace(fixture["pipeline"].encode(), pipeline.encode())
                value = value.replace(b'"build":"', b'"build":"released ')
                value = re.sub(rb'"topic_ids":{[^}]*}', b'"topic_ids":null', value)
            producer.produce(f"{pipeline}.{role}", value, key or None, timestamp=now + timestamp)
    assert producer.flush(60) == 0
    return settings


def _decoded(record):
    key, value, timestamp = record
    return base64.b64decode(key), base64.b64decode(value), timestamp


def _serve(bootstrap, pipeline, numbers, answered):
    """Answer two in three of the requests so far, then send more rows."""
    requests = {
        (each["learner"], each["id"]): each
        for each in read(bootstrap, f"{pipeline}.label-requests", 0)
        if int(each["id"].removeprefix("row-")) % 3
    }
    new = [answer(request) for key, request in requests.items() if key not in answered]
    answered.update(requests)
    send(bootstrap, f"{pipeline}.labels", new)
    send(bootstrap, f"{pipeline}.instances", map(instance, numbers))
    read(bootstrap, f"{pipeline}.predictions", numbers.stop * len(LEARNERS), timeout=300)


def _records(bootstrap, topic):
    properties = {"bootstrap.servers": bootstrap, "group.id": "tests", "enable.partition.eof": True}
    consumer, found = Consumer(properties), []
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    while not (message := consumer.poll(60)).error():
        texts = [base64.b64encode(x or b"").decode() for x in (message.key(), message.value())]
        found.append([*texts, message.timestamp()[1]])
    consumer.close()
    return found

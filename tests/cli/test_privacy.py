"""A marker in an ignored field and in a private one reaches nothing of ours."""

import json
import subprocess
import urllib.request

import pytest
from click.testing import CliRunner

from driftloop.cli import main
from driftloop.settings import load_settings
from driftloop.storage.container import MODEL_FILE, SNAPSHOT, unpack
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import TopicReader
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.tools.broker.local import free_ports
from tests.support.arrow import of_rows
from tests.support.dashboard import Dashboard, run_dashboard
from tests.support.kafka import read, running, send, wait_until
from tests.support.worker import Worker

pytestmark = pytest.mark.kafka

MARKER = "zqmarker"
SECRETS = {"note": f"{MARKER}-ignored", "card": f"{MARKER}-private"}
SETTINGS = """
learner = "vfdt"
budget = 0.5
window = 50
hold = "1h"
explain = 2
classes = ["ok", "fraud"]
early_label_timeout = 1
[instances]
id = "ref"
ignore = ["note"]
private = ["card"]
numeric = ["amount"]
transform = "tests.cli.test_privacy:transform"
[output]
copy = ["card"]
"""


def transform(row):
    return row | {"tip": float(row[row["tip"]])} if "tip" in row else row


def refuse(request):
    raise ValueError("not this one")


def event(number, **changes):
    return {"ref": number, "amount": number % 9, **SECRETS} | changes


def text(value):
    return json.dumps(value).encode()


BAD_EVENTS = {
    "not JSON": text(event(0))[:-1],
    "not UTF-8": text(event(0)).replace(b"ref", b"\xff"),
    "Schema Registry": b"\0\0\0\0\1" + text(event(0)),
    "Arrow stream": of_rows([event(0)])[:-40],
    "must be a JSON object": text(SECRETS["note"]),
    "has no id": event(0, ref=None),
    "The id is": event(0, ref=[1]),
    "is numeric": event(0, amount="lots"),
    "nested too deeply": event(0, deep=json.loads('{"a":' * 40 + "1" + "}" * 40)),
    "surrogate": text(event(0, name="\ud800")),
    "not one of `classes`": event(0, label="maybe"),
    "failed with ValueError": event(0, tip="card"),
}
BAD_LABELS = {
    "not JSON": text(event(0))[:-1],
    "has no label": event(1),
    "The label is 0.5": event(1, label=0.5),
    "No row with this id": event(10**6, label="ok"),
    "is numeric": {"id": "gone", "label": "ok", "features": SECRETS | {"amount": "lots"}},
}


def test_no_topic_log_route_or_file_holds_the_marker(broker, pipeline, tmp_path):
    file, log, (port,) = tmp_path / "driftloop.toml", tmp_path / "log", free_ports(1)
    places = f'bootstrap = "{broker.bootstrap}"\npipeline = "{pipeline}"\n'
    file.write_text(f'{places}state_dir = "{tmp_path}/state"{SETTINGS}')
    config, settings = ("--config", str(file)), load_settings(file)
    ensure_topics(settings)
    topics, key, seen = Topics.of(settings), SECRETS["card"].encode(), {}
    events = [event(n, label=("ok", "fraud", None)[n % 3]) for n in range(1200)]
    send(broker.bootstrap, topics.instances, [*events, *BAD_EVENTS.values()], key=key)
    unjoined = {"id": "elsewhere", "label": "ok", "features": SECRETS}
    send(broker.bootstrap, topics.labels, [*BAD_LABELS.values(), unjoined], key=key)
    with (
        log.open("wb") as logged,
        running("worker", *config, "--health-port", port, stderr=logged),
        running(
            "oracle", *config, "--function", f"{__name__}:refuse", "--retries", 0, stderr=logged
        ),
        run_dashboard(broker.bootstrap, pipeline, *config, stderr=logged) as dashboard,
    ):
        for topic, causes in ((topics.instances, BAD_EVENTS), (topics.labels, BAD_LABELS)):
            for cause in causes:
                wait_until(lambda t=topic, c=cause: has_letter(settings, t, c), cause)
        shown = dashboard.overview(pipeline, lambda overview: overview["dead_letters"])
        seen["overview"], seen["inbox"] = text(shown), text(dashboard.inbox(pipeline, "next"))
        seen["metrics"] = dashboard.fetch("metrics")[1].encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        seen["worker's metrics"] = opener.open(f"http://127.0.0.1:{port}/metrics").read()
        seen |= served(config, logged)
        for command in (["export", "model"], ["labels", "export", "labels.jsonl"], ["doctor"]):
            named = [str(tmp_path / command[-1])] if len(command) > 1 else []
            done = CliRunner().invoke(
                main, [*command[: len(command) - len(named)], *named, *config]
            )
            seen[command[0]] = done.output.encode()
    with Worker(settings) as worker:
        seen["snapshot"] = unpacked(SNAPSHOT, worker.loop.snapshot())
        seen["held rows"] = text(list(worker.loop.held()))
    seen["model"] = unpacked(MODEL_FILE, (tmp_path / "model").read_bytes())
    seen |= {str(path): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    seen |= our_topics(settings)
    for name in (topics.predictions, topics.requests, topics.dead_letters, "held rows", "model"):
        assert b"anon-" in seen[name], name
    assert b"anon-" in seen[str(tmp_path / "labels.jsonl")] and b"anon-" in seen["served 0"]
    assert [name for name, data in seen.items() if MARKER.encode() in data] == []


def served(config, log):
    with running("serve", *config, "--port", 0, stdout=subprocess.PIPE, stderr=log) as process:
        server = Dashboard(process)
        wait_until(lambda: server.fetch("", event(1), Origin=None)[0] == 200, "a served model")
        bodies = enumerate([event(1), *BAD_EVENTS.values()])
        return {
            f"served {n}": server.fetch("", body, Origin=None)[1].encode() for n, body in bodies
        }


def has_letter(settings, topic, cause):
    letters = read(settings.bootstrap, Topics.of(settings).dead_letters, 1)
    return any(each["topic"] == topic and cause in each["error"] for each in letters)


def unpacked(kind, data):
    document, arrays, *_ = unpack(kind, data)
    return text(document) + b"".join(array.tobytes() for array in arrays.values())


def our_topics(settings):
    topics, listed = Topics.of(settings), Catalog(settings).admin.list_topics(timeout=30).topics
    ours = {name for name in listed if name.startswith(settings.pipeline)}
    found = dict.fromkeys(ours - {topics.instances, topics.labels}, b"")
    with TopicReader(settings, list(found)) as reader:
        for each in reader.until_end():
            found[each.topic()] += (each.key() or b"") + (each.value() or b"")
    return found

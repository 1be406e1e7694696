"""`init` and `doctor` show the entities, and `serve` reads their history."""

import subprocess

import orjson
import pytest
from click.testing import CliRunner

from driftloop.cli import main
from driftloop.streaming.kafka.topics import ensure_topics
from tests.support.dashboard import Dashboard
from tests.support.history import payments, small_table
from tests.support.kafka import flags, running
from tests.support.worker import publish, published, serve


def test_init_shows_a_card_that_seldom_returns_and_does_not_ignore_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = payments(0, 1000, cards=10_000, labelled=1)
    (tmp_path / "p.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    output = CliRunner().invoke(main, ["init", "p.jsonl", "--yes"]).output
    assert "Entities, whose history the committee keeps: card." in output
    assert "ignore" not in (tmp_path / "driftloop.toml").read_text()


@pytest.mark.kafka
def test_doctor_shows_them_and_serve_reads_those_on_disk(kafka_settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "driftloop.toml").write_text('[instances]\ntime = "at"\n')
    copied = {"instances": {"time": "at"}, "output": {"copy": ["card:count_7d"]}}
    settings = kafka_settings.replace(learner="committee", **copied)
    ensure_topics(settings)
    publish(settings, "instances", payments(0, 800, cards=300, labelled=0.2))
    report = CliRunner().invoke(main, ["doctor", *flags(settings)]).output
    assert ["ok", "entities:", "card"] in [line.split() for line in report.splitlines()]
    assert "card:" not in report

    rows = list(payments(800, 830, cards=300))
    with small_table():
        assert serve(settings, rows=800).enricher.segments.position.segments.stop
        with running("serve", "--port", 0, *flags(settings), stdout=subprocess.PIPE) as process:
            server = Dashboard(process)
            server.url = server.url.removesuffix("predict")
            answers = [orjson.loads(server.fetch("predict", rows, Origin=None)[1]) for _ in "12"]
        publish(settings, "instances", rows)
        serve(settings, rows=830)
    expected = [each["copied"] for each in published(settings, "predictions", 830)[800:]]
    assert [[each["copied"] for each in answer] for answer in answers] == [expected, expected]

"""The manual's worked example, step by step, with as many frauds among a tenth of its rows."""

import json
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from driftloop.cli import main
from tests.support.kafka import read, running
from tests.support.manual import examples


def is_within(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_within(value, whole[key]) for key, value in part.items())
    return part == whole


@pytest.mark.kafka
def test_the_worked_example_runs(broker, pipeline, tmp_path, monkeypatch):
    def ours(text):
        text = re.sub(r"\b(shop|bank|fraud)\.(?=\w)", rf"{pipeline}.\1-", text)
        text = text.replace(".fraud-", ".").replace("--pipeline fraud", f"--pipeline {pipeline}")
        return text.replace("127.0.0.1:9092", broker.bootstrap)

    def run(command):
        result = CliRunner().invoke(main, command)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRIFTLOOP_BOOTSTRAP", broker.bootstrap)
    commands = [shlex.split(ours(each))[1:] for each in examples("late-labels", "sh")]
    generate, init, evaluate, worker, tail, export = commands
    (send_history, send_payment), names = map(ours, examples("late-labels", "python")), {}

    run([generate[0], f"{generate[1]}:rows=9000,fraud=0.2"])
    exec(send_history, names)
    run(init)
    shown = tomllib.loads(ours(examples("late-labels", "toml")[0]))
    assert is_within(shown, tomllib.loads(Path("driftloop.toml").read_text()))
    scores = json.loads(run([*evaluate, "--json"]))
    assert scores["recall"]["fraud"] > 0.2
    assert scores["precision"]["fraud"] > 0.6

    with running(*worker, stderr=subprocess.PIPE, text=True) as process:
        assert any("the history is learned" in line for line in process.stderr)
        exec(send_payment, names)
        (prediction,) = read(broker.bootstrap, f"{pipeline}.predictions", 1)
    assert json.loads(run(tail)) == prediction
    assert prediction["id"] == "pay-new"
    assert prediction["probabilities"]["fraud"] > 0.4

    run(export)
    labels = pd.read_csv("labels.csv").set_index("id")["label"]
    reported = pd.read_json("chargebacks.jsonl", lines=True)["payment_id"]
    assert len(labels) > 7_000
    assert (labels == "fraud").tolist() == labels.index.isin(reported).tolist()

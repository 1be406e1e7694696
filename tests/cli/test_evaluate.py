import subprocess
import sys

import numpy as np
import orjson
import pytest
from click.testing import CliRunner

from driftloop import load_model
from driftloop.cli import main

MARKUP = "</script><img src=x onerror=alert(1)>"


def run(*arguments, **options):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], **options)


@pytest.fixture
def csv(tmp_path):
    values = np.random.default_rng(0).random((3000, 2))
    lines = (f"{a},{b},{MARKUP if a > 0.5 else 'plain'}\n" for a, b in values)
    path = tmp_path / "my.csv"
    path.write_text("a,b,kind\n" + "".join(lines))
    return path


def test_json_has_a_line_per_learner_and_budget(csv):
    result = run(csv, "--learner", "onpeal,hat", "--budget", "0.1,0.5", "--json")
    lines = [orjson.loads(line) for line in result.stdout.splitlines()]
    runs = [(line["learner"], line["budget"]) for line in lines]
    assert runs == [("onpeal", 0.1), ("onpeal", 0.5), ("hat", 0.1), ("hat", 0.5)]
    for line in lines:
        assert line["rows"] == 3000 and line["labels"] <= line["budget"] * 3000 + 20
        assert line["accuracy"] > 0.9 and set(line["recall"]) == {MARKUP, "plain"}
        assert set(line["estimated_accuracy"]) == {"value", "low", "high"}
        assert set(line["baselines"]) == {"majority", "last_label"}
        assert line["model_bytes"] > 0 and line["learn_seconds"] > 0


@pytest.mark.parametrize("piped", [False, True])
def test_the_report_compares_with_random_labels_and_keeps_text_as_text(csv, tmp_path, piped):
    report = tmp_path / "out.html"
    result = run(
        "-" if piped else csv,
        *("--learner", "committee,onpeal", "--budget", "0.05,0.1", "--delay", 100),
        *("--report", report),
        input=csv.read_bytes(),
    )
    assert result.exit_code == 0, result.output
    assert "Random labels" in result.stdout
    page = report.read_text()
    assert "3,000 rows" in page and "committee, random labels" in page
    assert "<img src=x" not in page and "<script src" not in page


def test_a_saved_model_and_its_predictions_are_written(csv, tmp_path):
    model, predictions = tmp_path / "model.driftloop", tmp_path / "predictions.jsonl"
    assert (
        run(csv, "--learner", "hat", "--save", model, "--predictions", predictions).exit_code == 0
    )
    lines = predictions.read_text().splitlines()
    assert len(lines) == 3000 and lines[0] == "null"
    assert load_model(model).predict_one({"a": 0.1, "b": 0.5}) == "plain"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sea", "--learner", "onpael"], "Did you mean 'onpeal'"),
        (["sea", "--budget", "10"], "budget"),
        (["sea", "--budget", "ten"], "list of shares"),
        (["missing.csv"], "no file"),
        (["sea", "--report", "nowhere/out.html"], "not a writable folder"),
        (["sea", "--learner", "hat,vfdt", "--save", "model"], "one learner"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message):
    result = run(*arguments)
    assert isinstance(result.exception, SystemExit) and result.exit_code != 0
    assert message in result.stderr and not result.stdout


def test_help_and_a_bare_import_load_nothing_heavy():
    code = (
        "import sys, driftloop, driftloop.cli.evaluate, driftloop.cli.worker;"
        "print(sorted({'numba', 'river', 'faust', 'pandas', 'plotly'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"

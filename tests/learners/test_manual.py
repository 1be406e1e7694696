"""The examples in the manual's pages on learners."""

import shlex

import orjson
import pytest
from click.testing import CliRunner

from driftloop.cli.evaluate import command
from tests.support.manual import examples


def commands(page):
    return [line for block in examples(page, "sh") for line in block.splitlines()]


def accuracy_of(line):
    program, name, *arguments = shlex.split(line)
    assert (program, name) == ("driftloop", "evaluate")
    result = CliRunner().invoke(command, [*arguments, "--json"], catch_exceptions=False)
    return orjson.loads(result.stdout)["accuracy"]


@pytest.mark.parametrize("code", examples("learners", "python"), ids=["one", "many"])
def test_the_python_examples_run(code):
    exec(code, {})


@pytest.mark.parametrize("line", commands("learners"))
def test_the_commands_learn(line):
    assert accuracy_of(line) > 0.8


@pytest.mark.parametrize("line", commands("own-model"))
def test_an_own_model_learns_from_the_text_in_a_file(line, tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(examples("own-model", "python")[0])
    topics = [("refund", "billing"), ("crash", "support"), ("quote", "sales")]
    rows = [f"{word} for order {n},{team}" for n in range(150) for word, team in topics]
    (tmp_path / "tickets.csv").write_text("\n".join(["subject,team", *rows]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert accuracy_of(line) > 0.8

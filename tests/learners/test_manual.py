"""The examples in the manual's page on learners."""

import shlex

import orjson
import pytest
from click.testing import CliRunner

from driftloop.cli.evaluate import command
from tests.support.manual import examples

*PYTHON_EXAMPLES, OWN_MODEL = examples("learners", "python")
COMMANDS, OWN_MODEL_COMMANDS = (block.splitlines() for block in examples("learners", "sh"))


def accuracy_of(line):
    program, name, *arguments = shlex.split(line)
    assert (program, name) == ("driftloop", "evaluate")
    result = CliRunner().invoke(command, [*arguments, "--json"], catch_exceptions=False)
    return orjson.loads(result.stdout)["accuracy"]


@pytest.mark.parametrize("code", PYTHON_EXAMPLES, ids=["one", "many"])
def test_the_python_examples_run(code):
    exec(code, {})


@pytest.mark.parametrize("line", COMMANDS)
def test_the_commands_learn(line):
    assert accuracy_of(line) > 0.8


@pytest.mark.parametrize("line", OWN_MODEL_COMMANDS)
def test_an_own_model_learns_from_the_text_in_a_file(line, tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(OWN_MODEL)
    topics = [("refund", "billing"), ("crash", "support"), ("quote", "sales")]
    rows = [f"{word} for order {n},{team}" for n in range(150) for word, team in topics]
    (tmp_path / "tickets.csv").write_text("\n".join(["subject,team", *rows]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert accuracy_of(line) > 0.8

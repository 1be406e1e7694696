import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from driftloop.cli import main
from driftloop.sources.synthetic.generators import PRESETS

PAGE = Path(__file__).parents[2].joinpath("docs", "sources.md").read_text("utf-8")


@pytest.mark.parametrize("command", re.findall(r"^driftloop (.*)", PAGE, re.MULTILINE))
def test_the_examples_run(command, save, tmp_path, monkeypatch):
    save("Fraud;zip;amount\n" + "yes;1010;900,50\nno;B7;3,25\n;1010;7\n" * 100, "payments.csv")
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, shlex.split(command))
    assert result.exit_code == 0, result.output
    assert re.search(r"^(300|1,250|40,000) rows", result.stdout, re.MULTILINE)


def test_the_table_of_options_gives_the_generators_defaults():
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|(.*?)\|(.*?)\|", PAGE.split("## Generators")[1], re.M)
    for column, preset in enumerate(PRESETS.values(), 1):
        listed = {row[0]: row[column].strip(" `").replace(",", "") for row in rows}
        defaults = {key: str(value).removesuffix(".0") for key, value in preset.items()}
        assert {key: value for key, value in listed.items() if value} == defaults


def test_a_row_with_no_label_is_predicted_but_not_scored(save, tmp_path):
    path, predictions = save("a,y\n" + "1,up\n1,\n" * 50), tmp_path / "predictions"
    command = ["evaluate", path, "--learner", "hat", "--json", "--predictions", predictions]
    result = json.loads(CliRunner().invoke(main, list(map(str, command))).stdout)
    assert predictions.read_text().split() == ["null", *['"up"'] * 99]
    assert (result["rows"], result["labels"], result["accuracy"]) == (100, 50, 49 / 50)

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.trees import compiled_only

SCRIPT = Path(__file__).parents[2] / "scripts" / "benchmark_learners.py"


@compiled_only
@pytest.mark.skipif(
    not (shutil.which("mvn") and shutil.which("javac")), reason="MOA needs Maven and a JDK"
)
def test_the_benchmark_runs_every_peer_and_the_trees_are_as_accurate_as_moas(tmp_path):
    options = [
        "--part",
        "batch",
        "--part",
        "dicts",
        "--part",
        "forest",
        "--stream",
        "sea",
        "--rows",
        "2000",
    ]
    command = [sys.executable, SCRIPT, *options, "--plot", tmp_path / "plot.svg"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = [line.split("|")[2:-1] for line in output.splitlines() if line.startswith("| sea")]
    assert len(lines) == 5
    for *_, moa_accuracy, accuracy in lines[:3]:
        assert float(accuracy) == pytest.approx(float(moa_accuracy), abs=2)
    assert "vfdt-adwin" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())

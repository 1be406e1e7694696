"""`driftloop evaluate` against MOA's own command, as whole processes on Covertype's ARFF file.

Run `python -m scripts.benchmarks command`. Times are CPU times, of every thread, start-up included.
Each side learns a Hoeffding tree, and predicts every row first.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median

import click

from driftloop.sources.datasets.named import DatasetSource
from driftloop.sources.roles import Roles
from driftloop.sources.unpacking import unpacked
from scripts.benchmarks.learners.peers import moa_classpath

FILE = "covtype.arff"
OURS = [sys.executable, "-m", "driftloop", "evaluate", FILE, "--learner", "vfdt", "--json"]
# The cheapest of MOA's evaluators, read once, at the end.
MOA_TASK = (
    f"EvaluatePrequential -l trees.HoeffdingTree -s (ArffFileStream -f {FILE})"
    " -e BasicClassificationPerformanceEvaluator -f 1000000"
)


def unpack_covertype(folder: Path) -> None:
    (packed,) = DatasetSource("covtype", Roles(), None)._paths
    with ExitStack() as stack, (folder / FILE).open("wb") as plain:
        shutil.copyfileobj(unpacked(stack.enter_context(packed.open("rb")), stack), plain)


def run(command: list[str], folder: Path) -> tuple[float, str]:
    """The CPU-seconds that a command takes, and what it prints."""
    # Python keeps its bytecode, as it does by default.
    kept = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment = kept | {"PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    before = getrusage(RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    after = getrusage(RUSAGE_CHILDREN)
    if done.returncode:
        raise click.ClickException(f"{command[0]} failed:\n{done.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


@click.command()
@click.option("--repeats", default=3, show_default=True, help="Runs of each, taken in turn.")
def main(repeats: int) -> None:
    # One collector thread and both of the JVM's compilers cost it the least CPU.
    moa = ["java", "-XX:+UseSerialGC", "-cp", moa_classpath(), "moa.DoTask", MOA_TASK]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        unpack_covertype(folder)
        # Untimed: the first run compiles the kernels and the bytecode.
        run(OURS, folder)
        commands = (moa, OURS, [*OURS, "--rows", "1"])
        rounds = [[run(command, folder) for command in commands] for _ in range(repeats)]
    peer, ours, start = ([seconds for seconds, _ in runs] for runs in zip(*rounds, strict=True))
    theirs = list(csv.DictReader(rounds[0][0][1].strip().splitlines()))[-1]
    result = json.loads(rounds[0][1][1])
    scores = {
        "MOA": (peer, theirs["classified instances"], theirs["classifications correct (percent)"]),
        "driftloop": (ours, result["rows"], 100 * result["accuracy"]),
    }
    print("| Command | Rows | Accuracy % | CPU-seconds, median | Range | × MOA |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, (times, rows, accuracy) in scores.items():
        print(
            f"| {title} | {float(rows):,.0f} | {float(accuracy):.2f} | {median(times):.2f} "
            f"| {min(times):.2f} to {max(times):.2f} | {median(peer) / median(times):.1f} |"
        )
    print(
        f"\nOf driftloop's time, {median(start):.2f} s is start-up, "
        f"and {result['learn_seconds']:.2f} s is learning."
    )


if __name__ == "__main__":
    main()

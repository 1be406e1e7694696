"""Check that `evaluate --predictions` gives the same lines here as in another source tree.

git worktree add ../released TAG
python -m scripts.checks.same_predictions ../released --learners committee,hat --seeds 0,1
"""

import argparse
import os
import subprocess
import sys
from itertools import product, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from driftloop.learners.spec import KINDS

HERE = Path(__file__).parents[2]
STREAMS = ("electricity", "poker", "covtype", "nslkdd")


def predictions(tree: Path, arguments: list[str]) -> list[str]:
    environment = os.environ | {"PYTHONPATH": str(tree.resolve() / "src")}
    if data := environment.get("DRIFTLOOP_DATA"):
        environment["DRIFTLOOP_DATA"] = str(Path(data).resolve())
    # In an empty folder, so that neither run finds a driftloop.toml.
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "driftloop", "evaluate", *arguments, "--predictions", "p"]
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        return Path(folder, "p").read_text().splitlines()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the root of the other tree")
    parser.add_argument("--streams", default=",".join(STREAMS))
    parser.add_argument("--learners", default=",".join(KINDS))
    parser.add_argument("--seeds", default="0")
    parser.epilog = "Any other flag, such as --rows or --delay, goes to evaluate."
    given, flags = parser.parse_known_args()
    if not (given.other / "src" / "driftloop").is_dir() or given.other.samefile(HERE):
        parser.error(f"{given.other} is not another tree with src/driftloop")
    failed = False
    lists = (each.split(",") for each in (given.streams, given.learners, given.seeds))
    for stream, learner, seed in product(*lists):
        arguments = [stream, "--learner", learner, "--seed", seed, *flags]
        ours, theirs = (predictions(tree, arguments) for tree in (HERE, given.other))
        differing = [row for row, (a, b) in enumerate(zip_longest(ours, theirs), 1) if a != b]
        verdict = f"{len(differing):,} differ, from row {differing[0]:,}" if differing else "same"
        print(f"{stream}, {learner}, seed {seed}: {len(ours):,} rows, {verdict}", flush=True)
        failed |= bool(differing)
    sys.exit(failed)


if __name__ == "__main__":
    main()

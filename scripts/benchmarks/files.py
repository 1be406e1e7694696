"""How `driftloop evaluate` scales with a CSV file's length, and how fast it reads one.

Run `python -m scripts.benchmarks files`. All times are CPU times.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import NamedTuple

import click
import numpy as np
import pyarrow as pa
from click.testing import CliRunner
from pyarrow import csv

from driftloop.cli import main as cli
from driftloop.sources import open_source

REPEATS = 3


class Evaluation(NamedTuple):
    seconds: float
    learn_seconds: float
    peak_mb: float


def write_file(path: Path, rows: int) -> Path:
    """Ten numbers, a category and a label that is text."""
    random, block = np.random.default_rng(0), min(rows, 20_000)
    with path.open("wb") as file:
        for start in range(0, rows, block):
            numbers = random.random((10, min(block, rows - start))).round(6)
            columns = {f"x{i}": column for i, column in enumerate(numbers)}
            columns["city"] = random.choice(["Oslo", "Lima", "Pune"], numbers.shape[1])
            columns["label"] = np.where(numbers[0] > 0.5, "up", "down")
            options = csv.WriteOptions(include_header=not start, quoting_style="none")
            csv.write_csv(pa.table(columns), file, options)
    return path


def evaluate(path: Path, warm_up: Path) -> Evaluation:
    """In a process of its own, whose start-up and compiling the short `warm_up` file pays for."""

    def once(file: Path) -> Evaluation:
        began = time.process_time()
        result = CliRunner().invoke(cli, ["evaluate", str(file), "--learner", "vfdt", "--json"])
        seconds = time.process_time() - began
        if result.exit_code:
            raise RuntimeError(result.output) from result.exception
        peak = getrusage(RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Evaluation(seconds, json.loads(result.stdout)["learn_seconds"], peak)

    once(warm_up)
    return min(once(path) for _ in range(REPEATS))


def in_new_process(path: Path, warm_up: Path) -> Evaluation:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(evaluate, path, warm_up).result()


def pyarrow_batches(path: Path):
    return csv.open_csv(path, csv.ReadOptions(use_threads=False))


def seconds_to_read(batches) -> float:
    began = time.process_time()
    for _ in batches():
        pass
    return time.process_time() - began


@click.command()
@click.option("--rows", default=300_000, show_default=True, help="The shorter file's length.")
def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [write_file(Path(folder, f"{n}.csv"), n) for n in (20_000, rows, 10 * rows)]
        # The first only fills the cache of compiled kernels, since compiling takes memory.
        _, short, long = (in_new_process(path, paths[0]) for path in paths)
        peer = min(seconds_to_read(lambda: pyarrow_batches(paths[2])) for _ in range(REPEATS))
        ours = min(seconds_to_read(open_source(paths[2]).batches) for _ in range(REPEATS))
    print("| Rows | Seconds, less start-up | Peak MB |\n|--:|--:|--:|")
    for count, run in ((rows, short), (10 * rows, long)):
        print(f"| {count:,} | {run.seconds:.2f} | {run.peak_mb:.0f} |")
    print("\n| Reading the longer file | Rows a second | Against pyarrow |\n|---|--:|--:|")
    readers = {
        "pyarrow's streaming reader": peer,
        "driftloop's reader": ours,
        "`evaluate`, all but start-up and learning": long.seconds - long.learn_seconds,
    }
    for name, seconds in readers.items():
        print(f"| {name} | {10 * rows / seconds:,.0f} | {peer / seconds:.2f} |")


if __name__ == "__main__":
    main()

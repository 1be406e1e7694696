"""Fuzz JSON records, every other format, the snapshot loader and the ARFF reader, from fixed seeds.

    python -m scripts.checks.fuzz                          # 100,000 cases of each
    python -m scripts.checks.fuzz snapshot --first 41 --cases 1

Each fuzzer runs in a child process, so that a crash or a hang in compiled code is reported with
its seed. With NUMBA_DISABLE_JIT=1, every index out of bounds is an error too.
"""

import multiprocessing
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from typing import Any

import click

FUZZERS = {
    "record": "fuzzing",
    "formats": "fuzzing_formats",
    "snapshot": "fuzzing",
    "arff": "sources",
}
# Long enough for the first cases, which may have to compile the learners.
PATIENCE_SECONDS = 180
SEED, ACCEPTED, FAILED = range(3)


def work(name: str, seeds: range, progress: Any) -> None:
    module = import_module(f"tests.support.{FUZZERS[name]}")
    fuzzer: Callable[[int], bool] = getattr(module, f"fuzz_{name}")
    for seed in seeds:
        progress[SEED] = seed
        try:
            progress[ACCEPTED] += fuzzer(seed)
        except Exception:
            progress[FAILED] += 1
            click.echo(f"{name}, seed {seed}:\n{traceback.format_exc(limit=-4)}", err=True)


def supervise(name: str, seeds: range) -> tuple[int, int]:
    """The cases accepted, and those that failed."""
    context = multiprocessing.get_context("spawn")
    progress = context.RawArray("q", [seeds.start, 0, 0])
    while seeds:
        child = context.Process(target=work, args=(name, seeds, progress), daemon=True)
        progress[SEED], watched = seeds.start, None
        child.start()
        while child.is_alive() and progress[SEED] != watched:
            watched = progress[SEED]
            child.join(PATIENCE_SECONDS)
        if child.exitcode == 0:
            break
        fate = "hung" if child.is_alive() else f"crashed with status {child.exitcode}"
        child.kill()
        child.join()
        click.echo(f"{name}, seed {progress[SEED]}: {fate}", err=True)
        progress[FAILED] += 1
        seeds = range(progress[SEED] + 1, seeds.stop)
    return progress[ACCEPTED], progress[FAILED]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(FUZZERS)))
@click.option("--cases", default=100_000, show_default=True)
@click.option("--first", default=0, show_default=True, help="The first case's seed.")
def main(names: tuple[str, ...], cases: int, first: int) -> None:
    click.echo("| Fuzzer | Cases | Accepted | Refused | Failures |\n|---|---|---|---|---|")
    failures = 0
    for name in names or FUZZERS:
        accepted, failed = supervise(name, range(first, first + cases))
        click.echo(
            f"| {name} | {cases:,} | {accepted:,} | {cases - accepted - failed:,} | {failed} |"
        )
        failures += failed
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()

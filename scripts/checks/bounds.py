"""Awkward input within the documented limits, served by a real worker under a cap on memory.

    python -m scripts.checks.bounds [--bootstrap HOST:PORT] [CASE ...]

A worker that passes the cap is killed, as a container's would be. Linux only.
"""

import argparse
import os
import random
import subprocess
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from driftloop.settings import Settings
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.tools.broker.local import LocalBroker
from tests.support.kafka import flags, read, running, send

CAP_MB = 1000
Row = dict[str, Any]


def small_rows(count: int) -> list[Row]:
    rng = random.Random(0)
    rows = [{"a": rng.random(), "b": rng.random()} for _ in range(count)]
    return [{"features": features, "label": features["a"] > 0.5} for features in rows]


def wide_row() -> Row:
    return {"features": {f"wide{n}": n / 7 for n in range(2000)}, "label": True}


def rows_with_new_names() -> list[Row]:
    return [{"features": {"a": 0.5, f"new{n}": 1.5}, "label": n % 2 == 0} for n in range(2000)]


def rows_of_every_class(name_length: int) -> list[Row]:
    return [{"features": {"a": n}, "label": f"{n:c>{name_length}}"} for n in range(256)]


class Watched:
    """A worker, and what the kernel says that it has used."""

    def __init__(self, settings: Settings, process: subprocess.Popen[bytes]) -> None:
        self._settings, self._process = settings, process
        self._folder, self._rows = Path(f"/proc/{process.pid}"), 0

    def megabytes(self, field: str = "VmHWM") -> float:
        return int((self._folder / "status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        return sum(map(int, (self._folder / "stat").read_text().split()[13:15])) / 100

    def forget_peak(self) -> float:
        (self._folder / "clear_refs").write_text("5")
        return self.megabytes("VmRSS")

    def serve(self, arrays: Iterable[list[Row]], then_wait: float = 0.0) -> None:
        """Send rows, and wait until they are committed."""
        settings, topics = self._settings, Topics.of(self._settings)
        for rows in arrays:
            send(settings.bootstrap, topics.instances, [rows])
            self._rows += len(rows)
        deadline, done = time.monotonic() + 600, 0
        while done < self._rows:
            time.sleep(1 + then_wait)
            if self._process.poll() is not None or time.monotonic() > deadline:
                sys.exit("The worker did not serve the rows.")
            if self.megabytes() > CAP_MB:
                sys.exit(f"The worker passed the cap of {CAP_MB} MB.")
            statuses = read(settings.bootstrap, topics.metrics, 0)
            done = max((each["rows"] for each in statuses if each["type"] == "status"), default=0)


@contextmanager
def worker(bootstrap: str) -> Iterator[Watched]:
    settings = Settings(bootstrap=bootstrap, pipeline=f"bounds-{uuid.uuid4().hex[:8]}")
    ensure_topics(settings)
    options = {"env": os.environ | {"DRIFTLOOP_SNAPSHOT_INTERVAL": "1"}}
    with running("worker", *flags(settings), "--learner", "committee", **options) as process:
        yield Watched(settings, process)


def one_wide_row(watched: Watched) -> tuple[str, float, float]:
    watched.serve([small_rows(3000)] * 7, then_wait=2)
    before = watched.forget_peak()
    watched.serve([[wide_row()], small_rows(3000)], then_wait=3)
    return "MB more at peak", watched.megabytes() - before, 100


def new_names(watched: Watched) -> tuple[str, float, float]:
    watched.serve([small_rows(3000)] * 7)
    before = watched.cpu_seconds()
    watched.serve([rows_with_new_names()])
    return "CPU-seconds", watched.cpu_seconds() - before, 5


def many_classes(watched: Watched, name_length: int = 8) -> tuple[str, float, float]:
    watched.serve([rows_of_every_class(name_length)])
    watched.serve([[{"features": {"a": n % 256}} for n in range(20_000)]])
    return "MB at peak", watched.megabytes(), CAP_MB


CASES = {
    "wide-row": one_wide_row,
    "new-names": new_names,
    "classes": many_classes,
    "long-classes": lambda watched: many_classes(watched, 256),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--bootstrap", help="a broker to use, instead of starting one")
    arguments, failed = parser.parse_args(), False
    with ExitStack() as stack:
        bootstrap = arguments.bootstrap or stack.enter_context(LocalBroker()).bootstrap
        for name in arguments.cases or CASES:
            with worker(bootstrap) as watched:
                unit, figure, limit = CASES[name](watched)
            print(f"{name}: {figure:.1f} {unit} (limit {limit})", flush=True)
            failed |= figure >= limit
    sys.exit(failed)


if __name__ == "__main__":
    main()

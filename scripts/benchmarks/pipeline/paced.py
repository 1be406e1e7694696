"""The default paced replay with an oracle: rows per worker CPU-second, here and in a release.

Each side runs its own `worker`, `oracle` and `produce --pace` at their defaults. They take turns.
A step needs one transaction, so the last line, which has only that, bounds what any worker can do.
"""

import io
import os
import subprocess
import sys
import tarfile
import time
import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.tools.broker.local import LocalBroker
from driftloop.tools.replay.producer import PACE_ROWS
from scripts.benchmarks.pipeline.rig import LOG, cpu_seconds, running

HERE = Path(__file__).parents[3]
WARM_UP_ROWS = 400
LOOK_SECONDS = 0.25
# A release's first run compiles its kernels.
PATIENCE_SECONDS = 600


def new_pipeline(bootstrap):
    return Settings(bootstrap=bootstrap, pipeline=f"bench-{uuid.uuid4().hex[:8]}")


class Side:
    """One source tree's pipeline."""

    def __init__(self, tree, bootstrap, learner):
        self.tree, self.learner = tree, learner
        self.settings = new_pipeline(bootstrap)
        self.catalog = Catalog(self.settings)

    def command(self, *arguments):
        where = ["--bootstrap", self.settings.bootstrap, "--pipeline", self.settings.pipeline]
        python = ["env", f"PYTHONPATH={self.tree / 'src'}", sys.executable]
        return running([*python, "-m", "driftloop", *arguments, *where])

    def start(self, stack):
        self.worker = stack.enter_context(self.command("worker", "--learner", self.learner))
        stack.enter_context(self.command("oracle"))
        self._wait(lambda: self._written("metrics") > 0, self.worker)

    def turn(self, source, seconds):
        """The rows, CPU seconds and seconds of one stretch of the replay."""
        flags = "--pace", "--wait-for", self.learner, "--resume"
        warm = self._written("instances") + WARM_UP_ROWS
        with self.command("produce", source, *flags) as replay:
            self._wait(lambda: self._written("instances") >= warm, replay)
            before = self._progress()
            time.sleep(seconds)
            cpu_seconds(replay)  # Raises if the source has run out.
            return np.subtract(self._progress(), before)

    def _progress(self):
        rows = self._written("instances")
        return rows, cpu_seconds(self.worker), time.monotonic()

    def _written(self, topic):
        return self.catalog.records_written(getattr(Topics.of(self.settings), topic))

    def _wait(self, is_done, process):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            cpu_seconds(process)  # Raises if it has ended.
            if time.monotonic() > deadline:
                raise click.ClickException(f"The pipeline of {self.tree} is stuck. See {LOG}.")
            time.sleep(LOOK_SECONDS)


def bare_turn(settings, seconds, step_seconds):
    """Like `Side.turn`, for a step's records alone: nothing is read, predicted or learned."""
    topics, record = Topics.of(settings), (b"row", bytes(200))
    counts = {topics.predictions: PACE_ROWS, topics.requests: 2, topics.metrics: 1}
    outgoing = [Outgoing(topic, 0, [record] * count) for topic, count in counts.items()]
    with closing(Transactions(settings, settings.pipeline)) as transactions:
        transactions.commit(outgoing)
        steps, cpu, started = (
            max(round(seconds / step_seconds), 1),
            time.process_time(),
            time.monotonic(),
        )
        for step in range(steps):
            time.sleep(max(started + step * step_seconds - time.monotonic(), 0))
            transactions.commit(outgoing)
        return steps * PACE_ROWS, time.process_time() - cpu, time.monotonic() - started


def unpack(revision, folder):
    archive = subprocess.run(["git", "archive", revision, "src"], cwd=HERE, capture_output=True)
    if archive.returncode:
        raise click.ClickException(f"Cannot read {revision}: {os.fsdecode(archive.stderr)}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--bootstrap", help="A broker to use instead of starting one.")
@click.option("--release", default="36b0ef1", help="A git revision, or the root of another tree.")
@click.option("--source", default="tree")
@click.option("--learner", default="committee")
@click.option("--seconds", default=4.0, help="The length of a turn.")
@click.option("--rounds", default=3)
def main(bootstrap, release, source, learner, seconds, rounds):
    with ExitStack() as stack:
        other = Path(release).resolve()
        if not (other / "src" / "driftloop").is_dir():
            other = unpack(release, Path(stack.enter_context(TemporaryDirectory())))
        bootstrap = bootstrap or stack.enter_context(LocalBroker()).bootstrap
        sides = [Side(tree, bootstrap, learner) for tree in (other, HERE)]
        for side in sides:
            side.start(stack)
        ensure_topics(bare := new_pipeline(bootstrap))
        turns = []
        for _ in range(rounds):
            theirs, ours = (side.turn(source, seconds) for side in sides)
            step_seconds = PACE_ROWS * ours[2] / max(ours[0], PACE_ROWS)
            turns.append((theirs, ours, bare_turn(bare, seconds / 2, step_seconds)))
    rows, cpu, wall = np.sum(turns, axis=0).T
    print(f"| `{learner}`, paced | Rows a second | Rows per worker CPU-second | Ratio |")
    print("|---|--:|--:|--:|")
    names = release, "This code", "A bare transaction for each step"
    for name, per_wall, per_cpu in zip(names, rows / wall, rows / cpu, strict=True):
        print(f"| {name} | {per_wall:,.0f} | {per_cpu:,.0f} | {per_cpu * cpu[0] / rows[0]:.1f}× |")


if __name__ == "__main__":
    main()

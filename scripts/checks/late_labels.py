"""Do a backlog, a paced run, a crash and `evaluate --labels` learn alike from late labels?

Real workers take 180 days of payments over six partitions, with chargebacks as their only labels.
`--only outage` stops a worker for a third of Electricity instead, while its labels keep coming.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import click
import numpy as np
import orjson

from driftloop.settings import Settings
from driftloop.sources import open_source
from driftloop.sources.synthetic.payments import Payments
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.tools.broker.local import LocalBroker
from scripts.benchmarks.pipeline.rig import driftloop

TIMEOUT = timedelta(days=31)
COMMON = 'learner = "committee"\nmodels = "shared"\nbudget = 0\n'
TIMED = '[instances]\ntime = "time"\nfeatures = "."\n[labels]\nid = "payment_id"\ntime = "time"\n'
CHARGEBACKS = f'{COMMON}default_label = "ok"\nlabel_timeout = "31d"\n{TIMED}constant = "fraud"\n'
BOTH_CLASSES = f'{COMMON}hold = "32d"\n{TIMED}label = "verdict"\n'
PACED_ROWS = 500
LABEL_DELAY_ROWS, OUTAGE_RATE = 20, 200


class Trial:
    """A new pipeline under some settings, and the predictions that it has published."""

    def __init__(self, stack, bootstrap, toml, partitions=6):
        name = f"late-{uuid.uuid4().hex[:8]}"
        self.settings = Settings(bootstrap=bootstrap, pipeline=name, partitions=partitions)
        self.topics, self.predictions = Topics.of(self.settings), {}
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (self.folder / "driftloop.toml").write_text(toml)
        ensure_topics(self.settings)
        self._producer = clients.producer(self.settings)
        self._reader = stack.enter_context(TopicReader(self.settings, [self.topics.predictions]))

    def send(self, rows, labels):
        for topic, values in ((self.topics.instances, rows), (self.topics.labels, labels)):
            for value in values:
                self._producer.produce(topic, orjson.dumps(value), uuid.uuid4().bytes)
            self._producer.flush()

    def worker(self):
        flags = ["--config", self.folder / "driftloop.toml", "--state-dir", self.folder / "state"]
        return driftloop(self.settings, "worker", *flags)

    def read_to(self, count):
        while len(self.predictions) < count:
            for each in (
                row for message in self._reader.poll(1) for row in objects(message.value())
            ):
                if self.predictions.setdefault(each["id"], each) is not each:
                    raise click.ClickException(f"{each['id']} was predicted twice.")
        return self.predictions


def backlog(trial, rows, labels):
    trial.send(rows, labels)
    with trial.worker():
        return trial.read_to(len(rows))


def paced(trial, rows, labels, kill_at=None):
    labels = list(labels)
    with ExitStack() as running:
        running.enter_context(trial.worker())
        for start in range(0, len(rows), PACED_ROWS):
            step = rows[start : start + PACED_ROWS]
            due = sum(label["time"] < step[-1]["time"] for label in labels)
            trial.send([], labels[:due])
            trial.send(step, [])
            del labels[:due]
            if kill_at is not None and start <= kill_at < start + PACED_ROWS:
                running.close()
                shutil.rmtree(trial.folder / "state")
                running.enter_context(trial.worker())
            trial.read_to(start + len(step))
    return trial.predictions


def evaluated(trial, rows, labels):
    for name, values in (("rows", rows), ("labels", labels)):
        (trial.folder / f"{name}.jsonl").write_bytes(b"\n".join(map(orjson.dumps, values)))
    command = ["evaluate", "rows.jsonl", "--labels", "labels.jsonl", "--scores", "scores.jsonl"]
    command = [sys.executable, "-m", "driftloop", *command]
    subprocess.run(command, cwd=trial.folder, check=True, capture_output=True)
    scores = map(orjson.loads, (trial.folder / "scores.jsonl").read_bytes().splitlines())
    return {each["id"]: each for each in scores}


def compare_ways(new_trial, size):
    payments = Payments(f"days=180,rows={size}", seed=0)
    rows, chargebacks = list(payments.events()), list(payments.chargebacks())
    frauds = {each["payment_id"] for each in chargebacks}
    verdicts = [
        {
            "payment_id": row["id"],
            "time": (datetime.fromisoformat(row["time"]) + TIMEOUT).isoformat(),
            "verdict": "fraud" if row["id"] in frauds else "ok",
        }
        for row in rows
    ]
    ways = {
        "A backlog": lambda: backlog(new_trial(CHARGEBACKS), rows, chargebacks),
        "Paced": lambda: paced(new_trial(CHARGEBACKS), rows, chargebacks),
        "Paced, killed half way with its disk deleted": lambda: paced(
            new_trial(CHARGEBACKS), rows, chargebacks, kill_at=len(rows) // 2
        ),
        "`evaluate --labels`": lambda: evaluated(new_trial(CHARGEBACKS), rows, chargebacks),
        "Both classes' labels at the timeout": lambda: backlog(
            new_trial(BOTH_CLASSES), rows, verdicts
        ),
    }
    print(
        "| Run | Recall | Precision | Rows that knew more labels than were due |\n|---|--:|--:|--:|"
    )
    times = np.array([datetime.fromisoformat(row["time"]).timestamp() for row in rows])
    # A thousandth of the timeout is the clock's step.
    due = times.searchsorted(times - 0.999 * TIMEOUT.total_seconds(), "right")
    for title, run in ways.items():
        found = run()
        flagged = {name for name, each in found.items() if each["prediction"] == "fraud"}
        early = np.count_nonzero(
            np.array([found[row["id"]]["model_version"] for row in rows]) > due
        )
        recall, precision = (
            len(flagged & frauds) / max(len(each), 1) for each in (frauds, flagged)
        )
        print(f"| {title} | {recall:.3f} | {precision:.3f} | {early} |", flush=True)


@contextmanager
def stopped_between(trial, first, last):
    """Yields a function to call with each row's number, which stops and starts the worker."""
    with ExitStack() as running:

        def steer(number):
            if number == first:
                running.close()
            if number in (0, last):
                running.enter_context(trial.worker())
            if number == 0:
                trial.send([{"id": "first", "features": {}}], [])
                trial.read_to(1)

        yield steer


def compare_outage(new_trial, size):
    batches = list(open_source("electricity", rows=size).batches())
    features = [row for batch in batches for row in batch.dicts()]
    truth = [label for batch in batches for label in batch.label_values()]
    outage = range(size // 3, 2 * size // 3)
    print("\n| Over the rows of the outage | Accuracy |\n|---|--:|")
    for title, gap in (("Unbroken", (-1, -1)), ("As a backlog", (outage.start, outage.stop))):
        trial = new_trial(COMMON)
        with stopped_between(trial, *gap) as steer:
            for number in range(outage.stop + 1):
                steer(number)
                late = number - LABEL_DELAY_ROWS
                labels = [{"id": late, "label": truth[late]}] if late >= 0 else []
                trial.send([{"id": number, "features": features[number]}], labels)
                time.sleep(1 / OUTAGE_RATE)
            found = trial.read_to(outage.stop + 2)
        right = [found[number]["prediction"] == truth[number] for number in outage]
        print(f"| {title} | {np.mean(right):.1%} |", flush=True)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--bootstrap", help="A broker to use instead of starting one.")
@click.option("--only", type=click.Choice(["payments", "outage"]))
@click.option("--payments", default=90_000)
@click.option("--electricity", default=6000, help="Rows, of which the middle third is the outage.")
def main(bootstrap, only, payments, electricity):
    with ExitStack() as stack:
        bootstrap = bootstrap or stack.enter_context(LocalBroker()).bootstrap
        if only != "outage":
            compare_ways(lambda toml: Trial(stack, bootstrap, toml), payments)
        if only != "payments":
            compare_outage(lambda toml: Trial(stack, bootstrap, toml), electricity)


if __name__ == "__main__":
    main()

#!/usr/bin/env python
"""Throughput and latency on one broker: driftloop, Quix Streams, per-event Faust, and the floor."""

import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import orjson
import platformdirs
import psutil
from confluent_kafka import KafkaException, TopicPartition

from driftloop.settings import Settings
from driftloop.sources import open_source
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import TopicReader
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.tools.broker.local import LocalBroker
from driftloop.tools.replay.producer import Replay
from driftloop.tools.tether import start_tethered

PEERS = Path(__file__).with_name("peers.py")
CACHE = platformdirs.user_cache_path("driftloop", ensure_exists=True)
LOG = CACHE / "benchmark.log"
QUIX_PACKAGES = ["quixstreams[avro,protobuf]==3.28.1", "river==0.27.0"]
TITLES = {
    "floor": "Bare transactional loop, no model",
    "aiokafka": "The same, fetching with aiokafka as Faust does",
    "quix": "Quix Streams, exactly once, river's tree",
    "faust": "Faust per event, river's tree",
}
RIVALS = ("quix", "faust")
ARRAY_ROWS = 500
WARM_UP_ROWS = 5000
PARTS = ("throughput", "latency", "oracle")


@dataclass
class Bench:
    bootstrap: str
    source: str
    interval: float
    quix_python: str | None

    def pipeline(self, instances=None, partitions=1):
        name, topics = f"bench-{uuid.uuid4().hex[:8]}", {"instances": instances}
        settings = Settings(bootstrap=self.bootstrap, pipeline=name, topics=topics)
        ensure_topics(settings.replace(partitions=partitions))
        return settings

    def load(self, rows, batch):
        settings = self.pipeline()
        source = open_source(self.source, rows=rows)
        sent = Replay(settings, source, batch=batch, inline_labels=True).run()
        return Topics.of(settings).instances, sent

    def start(self, contender, settings, *flags):
        topics, interval = Topics.of(settings), str(self.interval)
        if contender in TITLES:
            python = self.quix_python if contender == "quix" else sys.executable
            names = [f"{settings.pipeline}.{contender}", topics.instances, topics.predictions]
            return running([python, PEERS, contender, self.bootstrap, *names, interval])
        options = ["--instances-topic", topics.instances, "--commit-interval", interval, *flags]
        return driftloop(settings, "worker", "--learner", contender, *options)


def driftloop(settings, *arguments):
    where = ["--bootstrap", settings.bootstrap, "--pipeline", settings.pipeline]
    return running([sys.executable, "-m", "driftloop", *arguments, *where])


@contextmanager
def running(command):
    with LOG.open("a") as log:
        process = start_tethered(command, stdout=log, stderr=log)
    try:
        yield psutil.Process(process.pid)
    finally:
        process.kill()
        process.communicate()


def cpu_seconds(process):
    if process.status() == psutil.STATUS_ZOMBIE:
        raise click.ClickException(f"A contender ended. See {LOG}.")
    times = process.cpu_times()
    return times.user + times.system


def commits(settings, group, process, partitions=1):
    """Yield (offset, CPU seconds, wall seconds) whenever the group's summed offsets move."""
    sources = [TopicPartition(Topics.of(settings).instances, each) for each in range(partitions)]
    watcher, last = (
        clients.consumer(settings, group_id=group, isolation_level="read_uncommitted"),
        0,
    )
    with closing(watcher):
        while True:
            cpu, offset = cpu_seconds(process), 0
            with suppress(KafkaException):  # A new broker has no coordinator yet.
                offset = sum(max(each.offset, 0) for each in watcher.committed(sources, 10))
            if offset > last:
                yield (last := offset), cpu, time.monotonic()
            time.sleep(0.02)


def throughput(bench, contender, backlog, seconds):
    """Rows per CPU-second and per second, over a backlog, from the end of the warm-up."""
    instances, rows = backlog
    settings = bench.pipeline(instances)
    catalog, first = Catalog(settings), None
    end = catalog.end((instances, 0))
    batch = rows / end  # A few arrays are shorter than the rest.
    with bench.start(contender, settings, *["--batch-output"] * (batch > 1)) as process:
        for last in commits(settings, f"{settings.pipeline}.{contender}", process):
            if first is None and last[0] * batch >= WARM_UP_ROWS:
                first = last
            if last[0] >= end or (first and last[2] - first[2] > seconds):
                break
        written = catalog.end((Topics.of(settings).predictions, 0))
    if batch == 1 and written < 0.99 * last[0]:
        raise click.ClickException(f"{contender} read {last[0]} rows but predicted {written}.")
    records, cpu, wall = np.subtract(last, first)
    return records * batch / cpu, records * batch / wall


def report_throughput(bench, learners, peers, rows, seconds, rounds):
    """Contenders take turns, so that a machine whose speed wanders treats them alike."""
    backlogs = {1: bench.load(rows, 1), ARRAY_ROWS: bench.load(4 * rows, ARRAY_ROWS)}
    cases = [(name, 1) for name in peers] + [(name, n) for name in learners for n in backlogs]
    results = [
        [throughput(bench, name, backlogs[batch], seconds) for name, batch in cases]
        for _ in range(rounds)
    ]
    rates = dict(zip(cases, np.median(results, axis=0), strict=True))
    print("| Contender | Rows a record | Rows per CPU-second | Rows a second | Ratios |")
    print("|---|--:|--:|--:|---|")
    for (name, batch), (per_cpu, per_wall) in rates.items():
        bases = {each.title(): each for each in peers if each in RIVALS and name in learners}
        bases = bases if batch == 1 else {"its single-row rate": name}
        ratios = ", ".join(f"{per_cpu / rates[each, 1][0]:.1f}× {t}" for t, each in bases.items())
        print(f"| {title(name)} | {batch} | {per_cpu:,.0f} | {per_wall:,.0f} | {ratios} |")
    print(flush=True)


class Stopwatch(threading.Thread):
    """Times rows from just before they are produced until their predictions can be read."""

    def __init__(self, settings, source):
        super().__init__(daemon=True)
        self.topics = Topics.of(settings)
        self.reader = TopicReader(settings, [self.topics.predictions])
        self.producer = clients.producer(settings, linger_ms=0)
        self.rows = (row for batch in open_source(source).batches() for row in labelled(batch))
        self.sent, self.seen, self.watching = [], {}, True

    def run(self):
        with self.reader:
            while self.watching:
                for message in self.reader.poll(0.1):
                    self.seen[int(message.key())] = time.monotonic()

    def measure(self, rows, rate, patience=60):
        first, started = len(self.sent), time.monotonic()
        for number in range(first, first + rows):
            value = orjson.dumps({"id": str(number), **next(self.rows)})
            time.sleep(max(started + (number - first) / rate - time.monotonic(), 0))
            self.sent.append(time.monotonic())
            self.producer.produce(self.topics.instances, value, str(number))
            self.producer.poll(0)
        while len(self.seen) < len(self.sent):
            if time.monotonic() - self.sent[-1] > patience:
                raise click.ClickException("Some predictions never came.")
            time.sleep(0.01)
        return [1000 * (self.seen[each] - self.sent[each]) for each in range(first, first + rows)]


def labelled(batch):
    pairs = zip(batch.dicts(), batch.label_values(), strict=True)
    return ({"features": features, "label": label} for features, label in pairs)


def latency(bench, contender, seconds):
    """The median and 99th percentile at 1,000 rows a second, and a lone record's median, in ms."""
    settings = bench.pipeline()
    watch = Stopwatch(settings, bench.source)
    watch.start()
    with bench.start(contender, settings):
        watch.measure(1, 1, patience=300)
        watch.measure(1000, 1000)
        steady = watch.measure(round(1000 * seconds), 1000)
        lone = watch.measure(6, 2.7)[1:]
    watch.watching = False
    watch.join()
    return *np.percentile(steady, [50, 99]), np.median(lone)


def report_latency(bench, contenders, seconds):
    results = {each: latency(bench, each, seconds) for each in ["floor", *contenders]}
    print("| Contender | Median, ms | 99th percentile, ms | Against the floor | Lone record, ms |")
    print("|---|--:|--:|--:|--:|")
    for name, (median, high, lone) in results.items():
        ratio = high / results["floor"][1]
        print(f"| {title(name)} | {median:.0f} | {high:.0f} | {ratio:.1f}× | {lone:.0f} |")
    print(flush=True)


def report_oracle_loop(bench, learners, rows):
    """Labels come only through requests and the oracle, and the replay waits for them."""
    print("| Learner with the oracle | Rows a second | Rows per worker CPU-second |")
    print("|---|--:|--:|")
    for name in learners:
        settings = bench.pipeline()

        def replay(count, settings=settings, name=name):
            source = open_source(bench.source, rows=count)
            Replay(settings, source, pace=2000, learners=[name]).run()

        with driftloop(settings, "oracle"), bench.start(name, settings) as worker:
            replay(2000)
            cpu, wall = cpu_seconds(worker), time.monotonic()
            replay(rows)
            cpu, wall = cpu_seconds(worker) - cpu, time.monotonic() - wall
        print(f"| {title(name)} | {rows / wall:,.0f} | {rows / cpu:,.0f} |", flush=True)


def title(name):
    return TITLES.get(name, f"driftloop `{name}`")


def install_quix():
    """Into an environment of its own, since it holds confluent-kafka to an older version."""
    folder = CACHE / "quix"
    python = str(folder / "bin" / "python")
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *QUIX_PACKAGES], check=True)
    return python


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--bootstrap", help="A broker to use instead of starting one.")
@click.option("--source", default="tree")
@click.option("--rows", default=400_000, help="In the backlog; four times as many in arrays.")
@click.option("--seconds", default=6.0, help="The longest that each contender is timed.")
@click.option("--rounds", default=5, help="Throughput is the median of this many turns each.")
@click.option("--learners", default="vacs,onpeal")
@click.option("--peers", default="floor,aiokafka,quix,faust")
@click.option("--commit-interval", default=0.1, help="For every contender's throughput.")
@click.option("--latency-interval", default=0.02, help="The commit interval, for latency.")
@click.option("--only", type=click.Choice(PARTS), multiple=True)
def main(bootstrap, source, rows, seconds, rounds, learners, peers, only, **intervals):
    learners, peers = learners.split(","), [each for each in peers.split(",") if each]
    parts, quix_python = only or PARTS, install_quix() if "quix" in peers else None
    LOG.write_text("")
    with ExitStack() as stack:
        if bootstrap is None:
            broker = LocalBroker(java_options=["-XX:TieredStopAtLevel=4"])
            bootstrap = stack.enter_context(broker).bootstrap
        if "throughput" in parts:
            bench = Bench(bootstrap, source, intervals["commit_interval"], quix_python)
            report_throughput(bench, learners, peers, rows, seconds, rounds)
        bench = Bench(bootstrap, source, intervals["latency_interval"], quix_python)
        if "latency" in parts:
            report_latency(bench, learners, seconds)
        if "oracle" in parts:
            report_oracle_loop(bench, learners, rows // 10)


if __name__ == "__main__":
    main()

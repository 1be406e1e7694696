"""What the benchmarks on Kafka share: pipelines, processes, and watching their progress."""

import sys
import time
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import click
import platformdirs
import psutil
from confluent_kafka import KafkaException, TopicPartition

from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.tools.tether import start_tethered

CACHE = platformdirs.user_cache_path("driftloop", ensure_exists=True)
LOG = CACHE / "benchmark.log"


@dataclass
class Bench:
    bootstrap: str
    source: str
    interval: float

    def pipeline(self, instances=None, partitions=1, labels=None):
        name, topics = f"bench-{uuid.uuid4().hex[:8]}", {"instances": instances, "labels": labels}
        settings = Settings(bootstrap=self.bootstrap, pipeline=name, topics=topics)
        ensure_topics(settings.replace(partitions=partitions))
        return settings

    def start(self, learner, settings, *flags):
        options = ["--instances-topic", Topics.of(settings).instances, *flags]
        options += ["--commit-interval", str(self.interval)]
        return driftloop(settings, "worker", "--learner", learner, *options)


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

"""Checking that Kafka keeps what a learner needs: long enough, safely, and in records that fit."""

import math
import shutil
from collections.abc import Iterator

from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.limits import RECORD_BYTES, SMALLEST_RECORD_BYTES
from driftloop.streaming.kafka.retention import compaction_problem, expiry_problem
from driftloop.streaming.kafka.topics import Topics, learners_of, longest_wait
from driftloop.tools.doctor.findings import Finding

DAY = 86_400
SAMPLE_RECORDS = 200
# The store keeps about a row's own bytes, and this much beside them.
DISK_BYTES_A_ROW = 40


class StorageChecks:
    def __init__(self, settings: Settings, catalog: Catalog) -> None:
        self._settings, self._catalog, self._topics = settings, catalog, Topics.of(settings)
        kinds = (self._topics.state, self._topics.held, self._topics.history)
        stores = (topic(name) for name in learners_of(settings) for topic in kinds)
        self._stores = list(filter(catalog.sources, stores))

    def retention(self) -> Iterator[Finding]:
        topics, wait = self._topics, longest_wait(self._settings)
        for topic in dict.fromkeys(
            (topics.instances, topics.labels, topics.answers, topics.requests)
        ):
            config = self._catalog.config(topic)
            if problem := compaction_problem(config):
                yield Finding("warning" if topic == topics.requests else "problem", topic, problem)
            elif 0 <= (kept := int(config.get("retention.ms", -1)) / 1000) < wait:
                message = (
                    f"It keeps records for {kept / DAY:.3g} days, and a label may take "
                    f"{wait / DAY:.3g}. A running worker holds its own rows, but --backfill and "
                    "late readers see only what is kept. Raise retention.ms."
                )
                yield Finding("warning", topic, message)
        for topic in self._stores:
            if problem := expiry_problem(self._catalog.config(topic)):
                yield Finding("problem", topic, problem)

    def sizes(self) -> Iterator[Finding]:
        topics = self._topics
        for topic in (*self._stores, topics.predictions, topics.requests, topics.dead_letters):
            limit = int(self._catalog.config(topic).get("max.message.bytes", RECORD_BYTES))
            if limit < RECORD_BYTES:
                stalls = limit < SMALLEST_RECORD_BYTES * 8 // 7
                effect = (
                    "State is written in smaller pieces"
                    if topic in self._stores
                    else ("A larger output would stop the worker")
                )
                effect = "A worker cannot write to it" if stalls else effect
                message = f"max.message.bytes is {limit:,}. {effect}. Kafka's default fits all."
                yield Finding("problem" if stalls else "warning", topic, message)

    def replication(self) -> Iterator[Finding]:
        for topic in self._stores:
            metadata = self._catalog.admin.list_topics(topic, 10)
            partitions = metadata.topics[topic].partitions.values()
            copies = min(len(each.replicas) for each in partitions)
            needed = int(self._catalog.config(topic).get("min.insync.replicas", 1))
            if min(len(each.isrs) for each in partitions) < min(needed, copies):
                message = f"Fewer than min.insync.replicas = {needed} are in sync, so commits fail."
                yield Finding("problem", topic, message)
            elif min(copies, needed) == 1 and len(metadata.brokers) > 1:
                message = (
                    f"It has {copies} replica(s) and min.insync.replicas = {needed}, so the loss "
                    "of one broker can lose state. Use 3 and 2."
                )
                yield Finding("warning", topic, message)
            else:
                yield Finding("ok", topic, f"{copies} replica(s), of which {needed} must confirm")

    def disk(self) -> Iterator[Finding]:
        settings = self._settings
        if not settings.held_for or not (rate := self._disk_bytes_a_second()):
            return
        folder = settings.state_folder.resolve()
        free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
        need = rate * settings.held_for
        message = (
            f"At the latest rate, hold needs about {need / 1e6:,.0f} MB in {folder}, which has "
            f"{free / 1e6:,.0f} MB free, and as much again in Kafka for each replica."
        )
        yield Finding("ok" if need < free else "warning", "disk", message)

    def _disk_bytes_a_second(self) -> float:
        """By event time where there is one, since history may have been written in a moment."""
        from driftloop.reading.mapping import Reader
        from driftloop.tools.doctor.sample import latest_records

        settings, topic = self._settings, self._topics.instances
        if not self._catalog.records_written(topic):
            return 0.0
        records = latest_records(settings, topic, SAMPLE_RECORDS)
        times = [(each.timestamp or 0) / 1000 for each in records]
        if settings.instances.time:
            read = Reader(settings.mapping(), "doctor", settings.schemas()).times(records)
            times = list(filter(math.isfinite, read))
        size = sum(len(each.value or b"") + DISK_BYTES_A_ROW for each in records)
        return size / max(max(times) - min(times), 1.0) if times else 0.0

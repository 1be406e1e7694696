"""How far each learner of a pipeline has got, read from the topics alone."""

import time
from dataclasses import dataclass
from typing import Any

from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import Topics, learners_of

# A stopped learner's last status may lie behind many of the others'.
SEARCH_DEPTHS = (500, 20_000, 500_000)
COUNTS = ("rows", "model_version", "requests", "answered", "open_requests", "dead_letters")


@dataclass(frozen=True)
class Progress:
    """One learner on one partition. All but `lag` is None if it has published no status."""

    learner: str
    partition: int
    running: bool
    lag: int
    seconds_since_status: float | None = None
    rows_per_second: float | None = None
    budget: float | None = None
    rows: int | None = None
    model_version: int | None = None
    requests: int | None = None
    answered: int | None = None
    open_requests: int | None = None
    dead_letters: int | None = None


def pipeline_progress(settings: Settings) -> list[Progress]:
    """Lag comes from the committed offsets, so it goes on growing while a learner is down."""
    check_cluster(settings)
    learners = learners_of(settings)
    if not learners:
        return []
    catalog, topic = Catalog(settings), Topics.of(settings).instances
    sources = [(topic, each) for each in range(catalog.partition_count(topic))]
    statuses = _latest_statuses(settings, {(name, p) for name in learners for _, p in sources})
    found = []
    for name in learners:
        group = settings.replace(name=name).learner_group
        committed = catalog.committed(group, sources, stable=False)
        for source in sources:
            at = committed[source] if source in committed else catalog.start(source)
            lag = max(catalog.end(source) - at, 0)
            found.append(_progress(settings, name, source[1], lag, statuses.get((name, source[1]))))
    return found


def _latest_statuses(
    settings: Settings, wanted: set[tuple[str, int]]
) -> dict[tuple[str, int], dict[str, Any]]:
    latest = {}
    for depth in SEARCH_DEPTHS:
        with TopicReader(settings, [Topics.of(settings).metrics], last=depth) as reader:
            for record in (each for m in reader.until_end() for each in objects(m.value())):
                if _is_status(record) and record.get("pipeline") == settings.pipeline:
                    latest[record["learner"], record["partition"]] = record
            if wanted <= latest.keys() or reader.from_beginning:
                break
    return latest


def _is_status(record: dict[str, Any]) -> bool:
    kinds: dict[str, Any] = {"learner": str, "partition": int, "time": int | float}
    return record.get("type") == "status" and all(
        isinstance(record.get(name), kind) for name, kind in kinds.items()
    )


def _progress(
    settings: Settings, learner: str, partition: int, lag: int, status: dict[str, Any] | None
) -> Progress:
    if status is None:
        return Progress(learner, partition, False, lag)
    age = round(max(time.time() - status["time"], 0), 1)
    names = (*COUNTS, "rows_per_second", "budget")
    numbers = {name: status[name] for name in names if isinstance(status.get(name), int | float)}
    return Progress(learner, partition, age < settings.stall_timeout, lag, age, **numbers)

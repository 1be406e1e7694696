"""Who deletes records: the worker trims its own topics, and Kafka must leave what it needs."""

import logging
import time
from concurrent.futures import Future, wait
from typing import Any

from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.topics import STATE_CONFIG, USUAL_RETENTION_SECONDS

logger = logging.getLogger(__name__)

RETRY_SECONDS = 60.0


def expiry_problem(config: dict[str, str]) -> str | None:
    """For a topic that holds a learner's state or its held rows."""
    keys = ("cleanup.policy", "retention.ms", "retention.bytes")
    wrong = [key for key in keys if config.get(key, STATE_CONFIG[key]) != STATE_CONFIG[key]]
    wanted = " and ".join(f"{key}={STATE_CONFIG[key]}" for key in wrong)
    return f"Kafka may delete the learner's state. Set {wanted}." if wrong else None


def compaction_problem(config: dict[str, str]) -> str | None:
    """For an input topic. Unlike expiry, compaction leaves no sign of what was never read."""
    least = 1000 * USUAL_RETENTION_SECONDS
    spared = int(config.get("min.compaction.lag.ms", 0)) >= least
    if spared or "compact" not in config.get("cleanup.policy", ""):
        return None
    return (
        "Compaction can remove records before they are read or replayed. Set "
        f"cleanup.policy=delete, or min.compaction.lag.ms={least} (a week) or more."
    )


class Trimmer:
    """Deletes a partition's oldest records in the background, and tries again if that fails."""

    def __init__(self, catalog: Catalog, source: Source) -> None:
        self._catalog, self._source = catalog, source
        self._pending: Future[Any] | None = None
        self._before, self._asked_at, self._failed = 0, 0.0, False

    def trim(self, before: int) -> None:
        self._collect()
        self._before, self._asked_at = before, time.monotonic()
        self._pending = self._catalog.trim(self._source, before)

    def is_failing(self, patience: float = 0.0) -> bool:
        if self._pending is not None:
            wait([self._pending], patience)
        self._collect()
        if self._failed and time.monotonic() - self._asked_at > RETRY_SECONDS:
            self.trim(self._before)
        return self._failed

    def _collect(self) -> None:
        if self._pending is not None and self._pending.done():
            error, self._pending = self._pending.exception(), None
            self._failed = error is not None
            if error:
                logger.warning("Cannot trim %s, so it keeps growing: %s", self._source[0], error)

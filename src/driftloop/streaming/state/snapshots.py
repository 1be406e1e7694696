"""Writing a partition's snapshots, and trimming the state topic behind them."""

import logging
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from driftloop.loop import Loop
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.streaming.state.journal import SNAPSHOTS_KEPT, snapshot_records
from driftloop.streaming.state.recovery import Recovered

logger = logging.getLogger(__name__)

# A recovery repeats the work done since the last snapshot, so this bounds its time.
WORK_SECONDS = 2.0
# Unless snapshots are so slow that they would take more than a sixth of the time.
WORK_PER_SNAPSHOT = 5
IDLE_ENTRIES = 1800
# Each transaction must end within its timeout, whatever the size of the model.
CHUNKS_PER_TRANSACTION = 16


class Snapshots:
    def __init__(
        self,
        settings: Settings,
        source: Source,
        transactions: Transactions,
        catalog: Catalog,
        recovered: Recovered,
    ) -> None:
        self._title = f"{settings.learner_group}[{source[1]}]"
        self._interval = settings.snapshot_interval
        self._source = source
        self._transactions = transactions
        self._catalog = catalog
        self._kept = list(recovered.snapshots)
        self._replacement = recovered.replacement
        self._entries = recovered.entries
        self._work = 0.0
        self._cost = 0.0
        self._written_at = time.monotonic()
        self._trimming: Future[Any] | None = None

    def note_batch(self, work_seconds: float) -> None:
        """Count a journal entry, and the time that the loop spent on its input, if it had any."""
        self._entries += 1
        self._work += work_seconds

    @property
    def stale(self) -> bool:
        return self._entries > 0

    @property
    def due(self) -> bool:
        if self._work and time.monotonic() - self._written_at >= self._interval:
            return True
        if not self._work:
            return self._entries >= IDLE_ENTRIES
        return self._work >= max(WORK_SECONDS, WORK_PER_SNAPSHOT * self._cost)

    def write(self, loop: Loop, offsets: dict[Source, int], follows_journal: bool = True) -> None:
        logger.info("%s: snapshot begins at %d rows", self._title, loop.rows)
        started = time.monotonic()
        # Nobody else writes here, so the snapshot begins at or after the present end.
        start = self._catalog.end(self._source)
        records = snapshot_records(loop.snapshot(), offsets, follows_journal, self._replacement)
        for at in range(0, len(records), CHUNKS_PER_TRANSACTION):
            some = records[at : at + CHUNKS_PER_TRANSACTION]
            self._transactions.commit([Outgoing(*self._source, some)])
        self._kept = [*self._kept, start][-SNAPSHOTS_KEPT:]
        self._entries, self._work = 0, 0.0
        self._cost, self._written_at = time.monotonic() - started, time.monotonic()
        self._trim()

    def finish(self) -> None:
        """Give the last trim a moment to reach the broker."""
        self._report_failed_trim(patience=2.0)

    def _trim(self) -> None:
        self._report_failed_trim(patience=0.0)
        if len(self._kept) == SNAPSHOTS_KEPT:
            self._trimming = self._catalog.trim(self._source, self._kept[0])

    def _report_failed_trim(self, patience: float) -> None:
        if self._trimming is not None:
            with suppress(TimeoutError):
                if error := self._trimming.exception(patience):
                    logger.warning("%s: cannot trim the state topic: %s", self._title, error)
        self._trimming = None

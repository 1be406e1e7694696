"""A shard's row store on disk, and the changelog in Kafka from which it is rebuilt."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from driftloop.loop import Loop
from driftloop.settings import Settings
from driftloop.storage.rows.store import RowStore
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.retention import Trimmer
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.task_health import TaskHealth
from driftloop.streaming.state.history_store import HistoryStore


class HeldRows:
    """Opens nothing for a learner that has no `hold`."""

    def __init__(
        self, settings: Settings, catalog: Catalog, shard: int, folder: Path, health: TaskHealth
    ) -> None:
        self.changelog = Topics.of(settings).held(settings.learner_name), shard
        self.trimmer = Trimmer(catalog, self.changelog)
        self._settings, self._catalog, self._health = settings, catalog, health
        self._path = folder / f"{settings.learner_group}.{shard}.rows"
        self._store: RowStore | None = None
        source = Topics.of(settings).history(settings.learner_name), shard
        path = self._path.with_suffix(".history")
        self.history = HistoryStore(catalog, source, path, partial(self._read, source))

    def attach(self, loop: Loop) -> Loop:
        self.history.attach(loop)
        return self.attach_rows(loop)

    def attach_rows(self, loop: Loop) -> Loop:
        if loop.config.policy.hold:
            self._store = self._store or RowStore(self._path)
            loop.attach(self._store, partial(self._read, self.changelog))
        return loop

    def settle(self, first_needed: int) -> None:
        """Sync the disk, and drop there and in Kafka what no kept snapshot needs."""
        self.history.settle()
        if self._store is not None:
            before = self._store.flush(self._catalog.end(self.changelog), first_needed)
            if before:
                self.trimmer.trim(before)

    def close(self) -> None:
        self.history.close()
        if self._store is not None:
            self._store.close()

    def _read(self, source: Source, offset: int) -> Iterator[tuple[int, bytes]]:
        group = self._settings.learner_group
        start, end = self._catalog.bounds([source])[source]
        start = min(max(offset, start), end)
        with InputReader(self._settings, group, {source: start}, brief=True) as reader:
            for record in reader.records_before(source, end, self._health.note_recovering):
                yield record.offset, record.value or b""

"""A shard's row store on disk, and the changelog in Kafka from which it is rebuilt."""

from collections.abc import Iterator
from pathlib import Path

from driftloop.loop import Loop
from driftloop.settings import Settings
from driftloop.storage.rows.store import RowStore
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.kafka.retention import Trimmer
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.task_health import TaskHealth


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

    def attach(self, loop: Loop) -> Loop:
        if loop.config.policy.hold:
            self._store = self._store or RowStore(self._path)
            loop.attach(self._store, self._read)
        return loop

    def settle(self, first_needed: int) -> None:
        """Sync the disk, and drop there and in Kafka what no kept snapshot needs."""
        if self._store is not None:
            before = self._store.flush(self._catalog.end(self.changelog), first_needed)
            if before:
                self.trimmer.trim(before)

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def _read(self, offset: int) -> Iterator[tuple[int, bytes]]:
        source, group = self.changelog, self._settings.learner_group
        start, end = self._catalog.bounds([source])[source]
        start = min(max(offset, start), end)
        with InputReader(self._settings, group, {source: start}, brief=True) as reader:
            for record in reader.records_before(source, end, self._health.note_recovering):
                yield record.offset, record.value or b""

"""A shard's stored history on disk, and the changelog in Kafka from which it is rebuilt."""

from collections import deque
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from driftloop.errors import StateError
from driftloop.loop import Loop
from driftloop.storage.rows.store import Changelog, RowStore
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.retention import Trimmer
from driftloop.streaming.state.journal import SNAPSHOTS_KEPT


class HistoryStore:
    """Opens nothing until there are more entities than memory holds."""

    def __init__(self, catalog: Catalog, source: Source, path: Path, read: Changelog) -> None:
        self._catalog, self._source, self._path, self._read = catalog, source, path, read
        self._store: RowStore | None = None
        self._loop: Loop | None = None
        # Where the kept snapshots' logs start. Those of an earlier worker are not known.
        self._firsts = deque([0] * SNAPSHOTS_KEPT, SNAPSHOTS_KEPT)
        self._swept = self._lost = False
        self.trimmer = Trimmer(catalog, source)

    def attach(self, loop: Loop) -> None:
        self._loop = loop
        loop.enricher.attach(self._open, self._read)

    def recover(self, loop: Loop, gone: Container[str]) -> list[str]:
        """Attach a snapshot's loop, and say what is lost."""
        topic, self._lost = self._source[0], False
        is_needed = bool(loop.enricher.segments.position.segments.stop)
        if not (is_needed and (topic in gone or not self._catalog.describe([topic]))):
            with suppress(StateError):
                self.attach(loop)
                return []
        self._lost = True
        self.finish_replay(loop)
        return [f"{topic} lacks entities, so all that had left memory are forgotten"]

    def finish_replay(self, loop: Loop) -> None:
        """After a loss, what a replay has stored is not in the changelog either."""
        if self._lost:
            loop.enricher.forget_stored()
            self.attach(loop)

    def _open(self) -> RowStore:
        self._store = self._store or RowStore(self._path)
        return self._store

    def settle(self) -> None:
        """After a snapshot: sync the disk, and drop what no kept snapshot needs."""
        if self._loop is None or self._loop.enricher.history is None:
            return
        segments = self._loop.enricher.segments
        self._firsts.append(segments.first)
        if segments.position.segments.stop:
            before = segments.store.flush(self._catalog.end(self._source), min(self._firsts))
        else:
            # Whatever is there was left by an earlier model of this name.
            before, self._swept = 0 if self._swept else self._catalog.end(self._source), True
        if before:
            self.trimmer.trim(before)

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

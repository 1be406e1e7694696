"""Keeps a copy of a shard's stored history up to date, for a process that only predicts."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from driftloop.features.history import History
from driftloop.features.log import RecordLog, Segment
from driftloop.kernels.history.summaries import WIDTH
from driftloop.loop.history.segments import StoredSegments
from driftloop.storage.rows.store import Position, RowStore

_SEGMENTS_AT_ONCE = 2048


class LogUpdate(NamedTuple):
    """Where the log starts and stops, and some of its segments."""

    first: int
    stop: int
    segments: list[Segment]


class LogSender:
    def __init__(self) -> None:
        self._sent = 0

    def updates(self, history: History | None) -> Iterator[LogUpdate]:
        """What has left the history's memory since the last call."""
        if history is None or history.table.log.stop == self._sent:
            return
        log = history.table.log
        start = max(log.first, self._sent if self._sent < log.stop else 0)
        segments, self._sent = log.segments.between(start, log.stop), log.stop
        yield LogUpdate(log.first, log.stop, [])
        while some := list(islice(segments, _SEGMENTS_AT_ONCE)):
            yield LogUpdate(log.first, log.stop, some)


class LogCopy:
    """One thread applies updates, while others may read `log`."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="driftloop-", ignore_cleanup_errors=True)
        opening = partial(RowStore, Path(self._folder.name) / "copy.history")
        self.log, self._segments = RecordLog(WIDTH), StoredSegments(Position.empty(0), opening)
        self.log.segments = self._segments

    def apply(self, update: LogUpdate) -> None:
        # Those that this update releases stay until the next, for the readers' sake.
        released = self._segments.first
        self.log.follow(*update)
        if update.segments:
            self._segments.take_records(2**30)
            self._segments.store.flush(0, min(released, update.first))

    def close(self) -> None:
        self._folder.cleanup()

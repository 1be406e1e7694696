"""One input partition of a shard: its unread records, and their times."""

import time
from collections.abc import Callable

import numpy as np

from driftloop.loop.timeline.merge import Input, Role, Timeline
from driftloop.loop.timeline.order import Times, ascending, written_times
from driftloop.reading.record_columns import OFFSET
from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.state.journal import Span

# A partition that has records on their way, and delivers none, holds the others up this long.
STALL_SECONDS = 2.0
# A transaction's marker takes an offset and never arrives, nor does an open transaction's rest.
_UNSEEN_OFFSETS = {"instances": 2, "lookups": 2, "labels": 100}

Piece = tuple[Span, Input]


class Lane:
    def __init__(self, role: Role, source: Source, reader: InputReader, timeline: Timeline) -> None:
        self.role, self.source, self.buffer = role, source, reader.buffers[source]
        # Whether its times are on the instances' axis. If not, it goes by when they were written.
        self.timed = timeline.is_timed(role)
        self._reader, self._timeline = reader, timeline
        self._times: Times = np.zeros(0)
        self._rising: Times | None = None
        self._awaited_since: tuple[int, float] | None = None

    def __len__(self) -> int:
        return self.buffer.count

    @property
    def times(self) -> Times:
        """Those of the unread records, rising."""
        if len(self._times) < self.buffer.count:
            new = self.buffer.records[len(self._times) :]
            times = self._timeline.times(self.role, self.source[0], new)
            self._times = np.concatenate([self._times, times])
            self._rising = None
        if self._rising is None:
            self._rising = self._timeline.rising(self.role, self._times)
        return self._rising

    @property
    def written(self) -> Times:
        return ascending(written_times(self.buffer.records)) if self.timed else self.times

    @property
    def reach(self) -> float:
        """No record that is still to be fetched is earlier than this."""
        times = self.times
        if self.timed and not self.buffer.paused and self.is_awaited():
            times = self._timeline.trusted(times)
        return float(times[-1]) if len(times) else -np.inf

    def time_after(self, count: int) -> float:
        """Of the last of the first `count` records, without working out all times just for it."""
        if self.timed or len(self._times):
            return float(self.times[count - 1])
        return self.buffer.timestamp(count - 1) / 1000

    def is_awaited(self) -> bool:
        """Whether more records are on their way, and have not been waited for too long."""
        buffer, unseen = self.buffer, _UNSEEN_OFFSETS.get(self.role)
        if unseen is None or self._reader.unfetched(buffer) <= unseen:
            self._awaited_since = None
            return False
        if self._awaited_since is None or self._awaited_since[0] != buffer.fetched or buffer.paused:
            self._awaited_since = buffer.fetched, time.monotonic()
        return time.monotonic() - self._awaited_since[1] < STALL_SECONDS

    def count_until(self, moment: float) -> int:
        return int(self.times.searchsorted(moment, "right"))

    def count_while(self, wanted: Callable[[bytes, int], bool], start: int) -> int:
        """How many records go by, from `start`, whose value and timestamp are `wanted`."""
        buffer, values = self.buffer, self.buffer.records.values
        while start < buffer.count and wanted(values[start] or b"", buffer.timestamp(start)):
            start += 1
        return start

    def cut(self, count: int) -> Piece:
        start, records = self.buffer.position, self.buffer.cut(count)
        times = self._times[:count] if len(self._times) >= count else None
        if len(self._times):
            self._times = self._times[count:]
            self._rising = None if self._rising is None else self._rising[count:]
        span = Span(self.role, *self.source, start, records.numbers.item(OFFSET, -1) + 1, count)
        return span, Input(self.role, self.source[0], records, times)

"""The readers that serve all of a worker's shards, however many partitions those have."""

import time

from driftloop.loop.timeline.merge import Role
from driftloop.settings import Settings
from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.kafka.reader import PULL_RECORDS, Source
from driftloop.streaming.state.journal import Offsets
from driftloop.streaming.worker.schedule import STEP_BYTES

# Labels wait this long, or up to twice that, for instances to share a transaction with.
LABEL_POLL_SECONDS = 0.05
# While fetched records are waiting for others, or for time to pass.
HELD_POLL_SECONDS = 0.005
WARM_UP_SECONDS = 3.0
_RECORDS_A_TURN = 8 * PULL_RECORDS
_FEW_RECORDS = 500


class Readers:
    """Instances and labels have a reader each, so a backlog of one never hides the other."""

    def __init__(self, settings: Settings, partitions: int) -> None:
        self._settings, self._partitions = settings, max(partitions, 1)
        self.instances, self._others = self._open(), [self._open()]
        self._reader_of: dict[tuple[int, Source], InputReader] = {}

    def _open(self) -> InputReader:
        settings = self._settings
        reader = InputReader(settings, settings.learner_group, {}, partitions=self._partitions)
        reader.with_headers = settings.needs_headers
        return reader

    def close(self) -> None:
        for reader in (self.instances, *self._others):
            reader.close()

    def has_records(self) -> bool:
        return any(reader.has_records() for reader in (self.instances, *self._others))

    def of(self, shard: int, source: Source) -> InputReader:
        return self._reader_of[shard, source]

    def add(self, shard: int, roles: dict[Source, Role], offsets: Offsets) -> None:
        own = {source: offsets[source] for source, role in roles.items() if role == "instances"}
        rest = {source: offsets[source] for source in roles.keys() - own.keys()}
        # Two shards may be at different places in a third's examples, and a reader has only one.
        if rest.keys() & self._others[-1].buffers.keys():
            self._others.append(self._open())
        for reader, starts in ((self.instances, own), (self._others[-1], rest)):
            reader.add(starts)
            self._reader_of |= {(shard, source): reader for source in starts}

    def warm_up(self, behind: list[Source]) -> None:
        """Nothing can be put in order until each partition with a backlog has shown its start."""
        for reader in (*self._others, self.instances):
            reader.warm_up([each for each in behind if each in reader.buffers], WARM_UP_SECONDS)

    def wait(self, until: float) -> None:
        """Return once there may be input to take, or at the monotonic time `until`."""
        if self.instances.has_records():
            self.instances.pull(HELD_POLL_SECONDS)
            return
        has_labels = any(each.has_records() for each in self._others)
        while (left := until - time.monotonic()) > 0:
            if self.instances.pull(min(left, LABEL_POLL_SECONDS), _FEW_RECORDS) or has_labels:
                return
            has_labels = any(each.wait(0) for each in self._others)

    def refill(self, wanted_bytes: int) -> None:
        for reader in self._others:
            reader.pull(most=_RECORDS_A_TURN)
        buffers = self.instances.buffers.values()
        # Records that wait in a buffer leave the processor's cache, and if they fill the buffer,
        # their partition is fetched again. So take little more than the next step needs.
        share = min(wanted_bytes, STEP_BYTES) / max(len(buffers), 1)
        for _ in range(_RECORDS_A_TURN // _FEW_RECORDS):
            if all(each.size >= share for each in buffers):
                break
            if self.instances.pull(most=_FEW_RECORDS) < _FEW_RECORDS:
                break

"""The topics that one partition of a learner reads, and the order in which it takes them."""

import time
from collections.abc import Callable, Iterator

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import Fetched, InputReader
from driftloop.streaming.kafka.reader import Source, name_of
from driftloop.streaming.kafka.topics import Topics

# Labels get a turn between steps. A step is a few thousand small rows, well inside the join window.
STEP_BYTES = 1 << 20
LABEL_STEP_BYTES = 128 << 10
LABEL_STEPS_A_TURN = 16
# Labels wait this long for instances to share a transaction with.
LABEL_POLL_SECONDS = 0.05
SURVEY_SECONDS = 10.0


class PartitionInputs:
    """Instances and labels have a reader each, so a backlog of one never hides the other."""

    def __init__(
        self, settings: Settings, catalog: Catalog, partition: int, partitions: int
    ) -> None:
        topics = Topics.of(settings)
        self.instances = InputReader(settings, settings.learner_group, {})
        self.labels = InputReader(settings, settings.learner_group, {})
        self.instances_source = topics.instances, partition
        self.routed_topic = topics.routed(settings.learner_name)
        self.reachable = True
        """Whether the brokers answered the last survey."""
        self._routed = self.routed_topic, partition
        self._catalog = catalog
        self._group = settings.learner_group
        self._labels_topic = topics.labels
        self._partition = partition
        self._partitions = partitions
        self._instances_time = 0
        self._surveyed_at = time.monotonic()

    def close(self) -> None:
        self.instances.close()
        self.labels.close()

    @property
    def positions(self) -> dict[Source, int]:
        return self.instances.positions | self.labels.positions

    def first_offsets(self, latest: bool) -> dict[Source, int]:
        """Where a new model starts: where the group stopped, if it ever ran."""
        bounds = self._bounds()
        offsets = {source: end if latest else start for source, (start, end) in bounds.items()}
        # Another partition may have started first, and forwarded labels already.
        offsets[self._routed] = bounds[self._routed][0]
        for source, offset in self._catalog.committed(self._group, list(bounds)).items():
            start, end = bounds[source]
            offsets[source] = offset if start <= offset <= end else start
        return offsets

    def start(self, saved: dict[Source, int]) -> list[str]:
        """Read on from `saved`, or from the first record left. Returns what was lost, in words."""
        losses = []
        if self.instances_source not in saved:
            losses.append(f"the state was made from another topic than {self.instances_source[0]}")
        bounds, offsets = self._bounds(), {}
        for source, (start, end) in bounds.items():
            offset = saved.get(source, start)
            if offset < start:
                losses.append(
                    f"offsets {offset} to {start - 1} of {name_of(source)} expired unread"
                )
            elif offset > end:
                losses.append(f"{name_of(source)} ends at {end}, before the saved offset {offset}")
            offsets[source] = offset if start <= offset <= end else start
        self.instances.add({self.instances_source: offsets.pop(self.instances_source)})
        self.labels.add(offsets)
        # Answers that came while nobody was running must be seen before any request times out.
        self.labels.warm_up([each for each in offsets if offsets[each] < bounds[each][1]], 3.0)
        return losses

    def wait(self, until: float) -> bool:
        """Whether there is input, waiting for some until the monotonic time `until`."""
        while (left := until - time.monotonic()) > 0:
            if self.instances.wait(min(left, LABEL_POLL_SECONDS)) or self.labels.wait(0):
                return True
        return self.instances.wait(0)

    def take_instances(self, max_bytes: int) -> list[Fetched]:
        steps: list[Fetched] = []
        while max_bytes > 0 and (runs := self.instances.take(min(max_bytes, STEP_BYTES))):
            steps += runs
            max_bytes -= runs[0].size
        return steps

    def take_labels(self, running_ahead: Callable[[], bool]) -> Iterator[Fetched]:
        """The labels that are waiting, up to one turn's worth.

        While `running_ahead`, those written after the last instance applied are left for later.
        Otherwise a backlog of both would use up the labels before their rows came.
        """
        for _ in range(LABEL_STEPS_A_TURN):
            not_after = {self._labels_topic: self._instances_time} if running_ahead() else None
            runs = self.labels.take(LABEL_STEP_BYTES, not_after=not_after)
            if not runs:
                return
            yield from runs

    def note_applied(self, instances: Fetched) -> None:
        self._instances_time = max(self._instances_time, instances.records[-1].timestamp)

    def survey(self) -> None:
        """Now and then, see if the instances can be reached and the labels have new partitions."""
        if time.monotonic() - self._surveyed_at < SURVEY_SECONDS:
            return
        self._surveyed_at = time.monotonic()
        try:
            self._catalog.end(self.instances_source, timeout=1.0)
            new = set(self._label_sources(timeout=1.0)) - set(self.labels.positions)
            self.labels.add({source: self._catalog.start(source, 1.0) for source in sorted(new)})
        except ClusterError:
            self.reachable = False
        else:
            self.reachable = True

    def _bounds(self) -> dict[Source, tuple[int, int]]:
        sources = [self.instances_source, *self._label_sources()]
        return {each: (self._catalog.start(each), self._catalog.end(each)) for each in sources}

    def _label_sources(self, timeout: float = 10.0) -> list[Source]:
        count = self._catalog.partition_count(self._labels_topic, timeout)
        shared_out = range(self._partition, count, self._partitions)
        own = [(self._labels_topic, partition) for partition in shared_out]
        return [self._routed, *own]

"""One partition of a learner: input through the loop, and each batch into one transaction."""

import time
from contextlib import ExitStack, closing

from driftloop.streaming.kafka.inputs import Fetched
from driftloop.streaming.kafka.reader import Source, name_of
from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.streaming.runtime.feed import in_partition_thread
from driftloop.streaming.runtime.pulse import Pulse
from driftloop.streaming.state.journal import JOURNAL, Entry, Role, Span, Step, Tick
from driftloop.streaming.worker.batching import Batching, Cost
from driftloop.streaming.worker.inputs import PartitionInputs
from driftloop.streaming.worker.learner import Deployment
from driftloop.streaming.worker.publisher import Publisher
from driftloop.streaming.worker.takeover import Takeover

# With this many labels waiting for their rows, labels are being read ahead of the instances.
EARLY_LABELS = 1000
# With more labels than this unread, time stands still, lest it expire requests that they answer.
LABEL_BACKLOG = 100
LONGEST_TICK_SECONDS = 30.0
PAUSE_SECONDS = 5.0


class LearnerTask:
    def __init__(self, learner: Deployment, partition: int, pulse: Pulse) -> None:
        settings = learner.settings
        self._pulse = pulse
        self._state = learner.state(partition)
        with ExitStack() as opened:
            catalog = learner.catalog
            inputs = PartitionInputs(settings, catalog, partition, learner.partitions)
            self._inputs = opened.enter_context(closing(inputs))
            transactions = Transactions(settings, f"{settings.learner_group}.{partition}")
            self._transactions = opened.enter_context(closing(transactions))
            takeover = Takeover(learner, self._state, catalog, transactions, inputs, pulse)
            recovered, self._snapshots = takeover.run()
            self._clients = opened.pop_all()
        self.loop = recovered.loop
        self._publisher = Publisher(learner, partition, recovered)
        self._batching = Batching(settings.commit_interval)
        # What has been applied, which is less than what has been fetched until a batch commits.
        self._offsets = inputs.positions
        self._group_offsets: dict[Source, int] = {}
        self._ticked_at = time.monotonic()
        self._never_ticked = True
        self._steps: list[Step] = []

    def fetch(self) -> list[Fetched]:
        """The next instances. There are none if only labels, or a status, are waiting."""
        self._inputs.survey()
        if not self._inputs.wait(until=self._publisher.status_due_at):
            return []
        self._batching.let_batch_gather()
        return self._inputs.take_instances(self._batching.batch_bytes)

    async def process(self, batch: list[Fetched]) -> None:
        await in_partition_thread(self.apply_and_commit, batch)

    def close(self, clean: bool) -> None:
        with self._clients:
            if clean and self._snapshots.stale:
                self._snapshots.write(self.loop, self._offsets)
            if clean:
                self._snapshots.finish()

    def apply_and_commit(self, batch: list[Fetched]) -> None:
        started, status_due = time.monotonic(), self._publisher.status_due
        cpu = self._apply_batch(batch, tick=status_due or self._never_ticked)
        work = time.monotonic() - started
        self._commit(status_due)
        if batch:
            cost = Cost(cpu, work, commit=time.monotonic() - started - work)
            self._batching.note_batch(sum(run.size for run in batch), started, cost)
        if self._steps:
            had_input = any(isinstance(step, Span) for step in self._steps)
            self._snapshots.note_batch(work if had_input else 0.0)
        if self._snapshots.due:
            self._snapshots.write(self.loop, self._offsets)

    def _apply_batch(self, batch: list[Fetched], tick: bool) -> float:
        """Gives the instances' CPU time: with the labels', a backlog of those would starve them."""
        self._steps, cpu = [], 0.0
        self._apply_labels(instances_waiting=bool(batch))
        if tick:
            self._tick()
        for index, run in enumerate(batch):
            if index:
                self._apply_labels(instances_waiting=True)
            cpu_before = time.thread_time()
            self._apply("instances", run)
            cpu += time.thread_time() - cpu_before
            self._inputs.note_applied(run)
        return cpu

    def _apply_labels(self, instances_waiting: bool) -> None:
        def running_ahead() -> bool:
            many_early = self.loop.early_labels >= EARLY_LABELS
            return many_early and (instances_waiting or self._inputs.instances.behind)

        for run in self._inputs.take_labels(running_ahead):
            self._apply("routed" if run.topic == self._inputs.routed_topic else "labels", run)

    def _apply(self, role: Role, run: Fetched) -> None:
        first, last = run.records[0], run.records[-1]
        span = Span(role, run.topic, run.partition, first.offset, last.offset + 1, len(run.records))
        span.apply(self.loop, run.records)
        self._steps.append(span)

    def _tick(self) -> None:
        waited = time.monotonic() - self._ticked_at
        # A loop with no rows has nothing to expire, and needs the time before its first.
        answers_unread = self.loop.rows and self._inputs.labels.lag() > LABEL_BACKLOG
        if not answers_unread or waited > LONGEST_TICK_SECONDS:
            # After a pause, the reader may not know yet how far behind it is.
            paused = self._never_ticked or waited > PAUSE_SECONDS
            tick = Tick(time.time(), caught_up=not (paused or self._inputs.instances.behind))
            self.loop.tick(*tick)
            self._steps.append(tick)
            self._ticked_at, self._never_ticked = time.monotonic(), False

    def _commit(self, with_status: bool) -> None:
        """Outputs, the journal entry and the input offsets become visible together, or never."""
        loop, offsets = self.loop, self._inputs.positions
        outgoing = self._publisher.outgoing(loop, self._inputs, with_status)
        if self._steps:
            entry = Entry(self._steps, offsets, loop.rows, loop.model_version, loop.requests)
            outgoing.append(Outgoing(*self._state, [(JOURNAL, entry.encode())]))
        if not outgoing:
            return
        moved = dict(offsets.items() - self._group_offsets.items())
        self._transactions.commit(outgoing, moved, self._inputs.instances.group_metadata)
        self._offsets = self._group_offsets = offsets
        self._pulse.status = self._publisher.status
        if self._inputs.reachable:
            self._pulse.beat()
        else:
            self._pulse.problem = f"cannot read {name_of(self._inputs.instances_source)}"

"""Rebuilding a partition's loop from its last good snapshot and the journal after it."""

import time
from contextlib import closing
from dataclasses import dataclass, field

from driftloop.errors import ClusterError, StateError
from driftloop.loop import Loop
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import (
    BUFFER_BYTES,
    PATIENCE_SECONDS,
    InputReader,
    Record,
    Source,
    name_of,
)
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.pulse import Pulse
from driftloop.streaming.state.journal import CLAIM, Checkpoint, Entry, Span, StateLog


@dataclass
class Recovered:
    loop: Loop
    offsets: dict[Source, int]
    replacement: str | None = None
    snapshots: list[int] = field(default_factory=list)
    """Where the good snapshots begin in the state topic."""
    entries: int = 0
    losses: list[str] = field(default_factory=list)
    """What could not be replayed. If anything, the loop lacks what it had learned from that."""
    warnings: list[str] = field(default_factory=list)


class Recovery:
    """Reads one partition of a learner's state topic. It writes nothing."""

    def __init__(self, settings: Settings, catalog: Catalog, source: Source, pulse: Pulse) -> None:
        self._settings = settings
        self._catalog = catalog
        self._source = source
        self._pulse = pulse

    def read_history(self, claim: bytes | None = None) -> StateLog:
        """Read up to the record `claim`, or else up to the present end.

        Only a claim proves that nothing is missing: a new leader may briefly report an early end.
        """
        source, history = self._source, StateLog()
        start, end = self._catalog.start(source), self._catalog.end(source)
        history.trimmed = start > 0
        with self._reader({source: start}) as reader:
            heard_at = time.monotonic()
            while claim is not None or reader.positions[source] < end:
                self._pulse.check_owned()
                for run in reader.take(BUFFER_BYTES, 0.1):
                    history.extend(run.records)
                    if any(each.key == CLAIM and each.value == claim for each in run.records):
                        return history
                    heard_at = time.monotonic()
                if time.monotonic() - heard_at > PATIENCE_SECONDS:
                    raise ClusterError(f"{name_of(source)} could not be read to its end")
        return history

    def rebuild(self, history: StateLog) -> Recovered | None:
        """The loop as the last commit left it, with the settings it had then; None if it is new."""
        checkpoints = history.checkpoints
        if not checkpoints and not history.trimmed and not history.has_journal:
            return None
        recovered, first = self._last_good_snapshot(checkpoints)
        if any(checkpoint.journal_damaged for checkpoint in checkpoints[first:]):
            recovered.losses.append(f"the journal in {name_of(self._source)} is damaged")
        if entries := [entry for each in checkpoints[first:] for entry in each.entries]:
            self._replay(recovered, entries)
        recovered.snapshots = [each.offset for each in checkpoints[: first + 1] if each.intact]
        return recovered

    def _reader(self, offsets: dict[Source, int]) -> "closing[InputReader]":
        group = self._settings.learner_group
        return closing(InputReader(self._settings, group, offsets, brief=True))

    def _last_good_snapshot(self, checkpoints: list[Checkpoint]) -> tuple[Recovered, int]:
        problems = []
        for index, checkpoint in reversed(list(enumerate(checkpoints))):
            try:
                recovered = self._load(checkpoint)
            except StateError as error:
                problems.append(f"The snapshot at offset {checkpoint.offset} is unusable. {error}")
                if checkpoint.manifest is not None and not checkpoint.manifest.follows_journal:
                    break
            else:
                recovered.warnings = [f"{each} Replayed from the one before." for each in problems]
                return recovered, index
        raise StateError(
            f"{name_of(self._source)} has no usable snapshot. "
            f"{problems[0] if problems else 'Its records were deleted, perhaps by retention.'} "
            f"If that cannot be put right, delete the topic {self._source[0]}: the learner then "
            "goes on from where it stopped, with a new model or the one given by --warm-start."
        )

    def _load(self, checkpoint: Checkpoint) -> Recovered:
        manifest = checkpoint.manifest
        if manifest is None or not checkpoint.intact:
            raise StateError("It does not match its checksum.")
        key = self._settings.plain_signing_key
        loop = Loop.restore(checkpoint.data, None, self._source[1], signing_key=key)
        return Recovered(loop, manifest.offsets, manifest.replacement)

    def _replay(self, recovered: Recovered, entries: list[Entry]) -> None:
        loop, last = recovered.loop, entries[-1]
        starts, ends = self._extent(entries)
        loop.muted = True
        with self._reader(starts) as reader:
            for entry in entries:
                self._pulse.check_owned()
                for step in entry.steps:
                    if isinstance(step, Span):
                        _replay_span(recovered, reader, step, ends)
                    else:
                        loop.tick(*step)
                loop.drain()
                self._pulse.beat()
        loop.muted = False
        recovered.offsets, recovered.entries = last.offsets, len(entries)
        reached = loop.rows, loop.model_version
        if reached != (last.rows, last.model_version) and not recovered.losses:
            recovered.warnings.append(
                f"The replay ended at {loop.rows} rows and model version {loop.model_version}, not "
                f"{last.rows} and {last.model_version}. Stop workers cleanly before upgrading."
            )

    def _extent(self, entries: list[Entry]) -> tuple[dict[Source, int], dict[Source, int]]:
        """For each input that the journal names: the first offset to replay, and its end."""
        starts: dict[Source, int] = {}
        ends: dict[Source, int] = {}
        for span in (step for entry in entries for step in entry.steps if isinstance(step, Span)):
            source = span.topic, span.partition
            if source not in starts:
                ends[source] = self._catalog.end(source)
                starts[source] = min(max(span.start, self._catalog.start(source)), ends[source])
        return starts, ends


def saved_loop(settings: Settings, partition: int) -> Recovered | None:
    """A learner's loop as of its last commit, read without disturbing a running worker."""
    source = Topics.of(settings).state(settings.learner_name), partition
    recovery = Recovery(settings, Catalog(settings), source, Pulse())
    try:
        history = recovery.read_history()
    except ClusterError:
        # The worker may have trimmed the topic just as the reading began.
        history = recovery.read_history()
    return recovery.rebuild(history)


def apply_span(loop: Loop, span: Span, records: list[Record]) -> None:
    if span.role == "instances":
        loop.instances(span.topic, records)
    else:
        loop.labels(span.topic, records, routed=span.role == "routed")


def _replay_span(
    recovered: Recovered, reader: InputReader, span: Span, ends: dict[Source, int]
) -> None:
    source = span.topic, span.partition
    records = reader.take_before(source, span.end) if span.end <= ends[source] else []
    if records:
        apply_span(recovered.loop, span, records)
    loss = f"records of {name_of(source)} that the journal names have expired or been deleted"
    if len(records) != span.records and loss not in recovered.losses:
        recovered.losses.append(loss)

"""Rebuilding a partition's loop from its last good snapshot and the journal after it."""

import time
from dataclasses import dataclass, field

from driftloop.errors import ClusterError, StateError
from driftloop.loop import Loop
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import BUFFER_BYTES, InputReader
from driftloop.streaming.kafka.reader import PATIENCE_SECONDS, Source, name_of
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.runtime.pulse import Pulse
from driftloop.streaming.state.build import this_build
from driftloop.streaming.state.journal import CLAIM, Checkpoint, Entry, StateLog
from driftloop.streaming.state.replay import JournalReplay


@dataclass
class Recovered:
    loop: Loop
    offsets: dict[Source, int]
    replacement: str | None = None
    build: str = field(default_factory=this_build)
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
        with InputReader(
            self._settings, self._settings.learner_group, {source: start}, True
        ) as reader:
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
            self._replay(recovered, checkpoints[first], entries)
        recovered.snapshots = [each.offset for each in checkpoints[: first + 1] if each.intact]
        return recovered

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
        return Recovered(loop, manifest.offsets, manifest.replacement, manifest.build)

    def _replay(self, recovered: Recovered, checkpoint: Checkpoint, entries: list[Entry]) -> None:
        replay = JournalReplay(self._settings, self._catalog, entries, self._pulse)
        same_build = checkpoint.manifest and checkpoint.manifest.build == this_build()
        if same_build and not recovered.loop.config.learner.needs_pickle:
            recovered.loop = replay.by_same_code(recovered.loop)
        else:
            recovered.loop = replay.by_other_code(
                lambda: self._load(checkpoint).loop, checkpoint.time
            )
        recovered.offsets, recovered.entries = entries[-1].offsets, len(entries)
        recovered.losses += replay.losses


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

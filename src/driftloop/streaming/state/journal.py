"""The records of a learner's state topic, and what can be restored from them.

Partition p of the topic belongs to the model of partition p. By key:

- `claim`: a new owner's random token. Once it has read its own, it has read all there is.
- `journal`: an `Entry`, committed with the outputs of the batch that it describes.
- `chunk:0`, `chunk:1`, ...: the bytes of a snapshot.
- `snapshot`: its `Manifest`. Chunks that no manifest follows were cut short, and are ignored.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import orjson

from driftloop.errors import StateError
from driftloop.storage.migrations import FORMAT
from driftloop.streaming.kafka.inputs import Record
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.state.build import this_build

if TYPE_CHECKING:
    from driftloop.loop import Loop

CHUNK_BYTES = 512 << 10
SNAPSHOTS_KEPT = 2
CLAIM, JOURNAL, CHUNK, SNAPSHOT = b"claim", b"journal", b"chunk:", b"snapshot"

Role = Literal["instances", "labels", "routed"]


class Span(NamedTuple):
    """Input that the loop took in one call: the `records` committed from `start` up to `end`."""

    role: Role
    topic: str
    partition: int
    start: int
    end: int
    records: int

    def apply(self, loop: "Loop", records: list[Record]) -> None:
        if self.role == "instances":
            loop.instances(self.topic, records)
        else:
            loop.labels(self.topic, records, routed=self.role == "routed")


class Tick(NamedTuple):
    time: float
    """In Unix seconds."""
    caught_up: bool
    """Whether no instances were waiting."""


Step = Span | Tick


class Entry(NamedTuple):
    """One batch: its steps in the order applied, and where they left the loop."""

    steps: list[Step]
    offsets: dict[Source, int]
    rows: int
    model_version: int
    requests: int | None

    def encode(self) -> bytes:
        steps = [tuple(step) for step in self.steps]
        return _dump({**self._asdict(), "steps": steps})

    @classmethod
    def decode(cls, value: bytes | None) -> "Entry":
        fields = _load(value)
        steps = [Tick(*step) if len(step) == 2 else Span(*step) for step in fields["steps"]]
        return cls(steps, fields["offsets"], *(fields[name] for name in cls._fields[2:]))


class Manifest(NamedTuple):
    sha256: str
    offsets: dict[Source, int]
    follows_journal: bool
    """False if replaying older records would not lead here, as after a change of model."""
    replacement: str | None
    """The model file last applied by `--replace-model`."""
    build: str
    """What wrote it and the journal after it. Only the same build is sure to replay that alike."""

    def encode(self) -> bytes:
        return _dump(self._asdict())

    @classmethod
    def decode(cls, value: bytes | None) -> "Manifest":
        fields = _load(value)
        return cls(*(fields[name] for name in cls._fields))


def snapshot_records(
    data: bytes, offsets: dict[Source, int], follows_journal: bool, replacement: str | None
) -> list[tuple[bytes, bytes]]:
    starts = range(0, len(data), CHUNK_BYTES)
    chunks = [(b"%s%d" % (CHUNK, i), data[at : at + CHUNK_BYTES]) for i, at in enumerate(starts)]
    manifest = Manifest(
        hashlib.sha256(data).hexdigest(), offsets, follows_journal, replacement, this_build()
    )
    return [*chunks, (SNAPSHOT, manifest.encode())]


@dataclass
class Checkpoint:
    """A snapshot, and the journal from there to the next one."""

    offset: int
    """Of its first record in the state topic."""
    data: bytes
    manifest: Manifest | None
    """None if it cannot be read."""
    time: float
    entries: list[Entry] = field(default_factory=list)
    journal_damaged: bool = False

    @property
    def intact(self) -> bool:
        digest = hashlib.sha256(self.data).hexdigest()
        return self.manifest is not None and self.manifest.sha256 == digest


class StateLog:
    """Takes a state partition's records in order, and keeps the latest checkpoints."""

    def __init__(self, keep: int = SNAPSHOTS_KEPT) -> None:
        self.checkpoints: list[Checkpoint] = []
        self.has_journal = False
        self.trimmed = False
        self._keep = keep
        self._chunks: list[Record] = []

    def extend(self, records: Iterable[Record]) -> None:
        for record in records:
            key = record.key or b""
            if key == JOURNAL:
                self._add_entry(record)
            elif key == SNAPSHOT:
                self._add_snapshot(record)
            elif key == CHUNK + b"0":
                self._chunks = [record]
            elif key.startswith(CHUNK):
                self._chunks.append(record)

    def _add_entry(self, record: Record) -> None:
        self.has_journal = True
        try:
            entry = Entry.decode(record.value)
        except _MALFORMED:
            entry = None
        if self.checkpoints and entry is None:
            self.checkpoints[-1].journal_damaged = True
        elif self.checkpoints and entry is not None:
            self.checkpoints[-1].entries.append(entry)

    def _add_snapshot(self, record: Record) -> None:
        try:
            manifest = Manifest.decode(record.value)
        except _MALFORMED:
            manifest = None
        chunks, self._chunks = self._chunks, []
        data = b"".join(chunk.value or b"" for chunk in chunks)
        start = (chunks or [record])[0].offset
        self.checkpoints.append(Checkpoint(start, data, manifest, record.timestamp / 1000))
        del self.checkpoints[: -self._keep]


_MALFORMED = (ValueError, TypeError, KeyError)


def _dump(fields: dict[str, Any]) -> bytes:
    offsets = [(*source, offset) for source, offset in fields["offsets"].items()]
    return orjson.dumps({"format": FORMAT, **fields, "offsets": offsets})


def _load(value: bytes | None) -> dict[str, Any]:
    fields: dict[str, Any] = orjson.loads(value or b"")
    if fields["format"] > FORMAT:
        raise StateError(
            f"The state is in format {fields['format']}, and this version of driftloop reads "
            f"format {FORMAT}. Run the newer version that wrote it."
        )
    if fields["format"] == 1:
        fields = {"requests": None, "build": "format 1"} | fields
    fields["offsets"] = {(topic, partition): int(at) for topic, partition, at in fields["offsets"]}
    return fields

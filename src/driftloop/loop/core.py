"""One learner on one partition: records in, records out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self

from driftloop.errors import StateError
from driftloop.kernels.fingerprints import Fingerprints
from driftloop.kernels.labelling.visits import Visits
from driftloop.labelling.engine import REASONS
from driftloop.learners.base import Estimator
from driftloop.learners.registry import build
from driftloop.loop import health
from driftloop.loop.challengers import saving
from driftloop.loop.challengers.contest import Contest
from driftloop.loop.config import LoopConfig
from driftloop.loop.holding import handover
from driftloop.loop.intake import Intake
from driftloop.loop.labels import COUNTS, LabelDesk
from driftloop.loop.learner import Learner
from driftloop.loop.lookback import Lookback
from driftloop.loop.outputs import Outbox, Output
from driftloop.loop.snapshot import continuing, describe_config, saved_config
from driftloop.loop.timeline.clock import Move
from driftloop.loop.timeline.merge import Input, Timeline
from driftloop.loop.transplant import transplant
from driftloop.reading.batch import RowBatch
from driftloop.reading.formats.arrow import STREAM_START
from driftloop.reading.mapping import OddRow, Reader
from driftloop.reading.record_columns import Records
from driftloop.reading.records import RecordLike
from driftloop.reading.schemas import Notes, Schemas
from driftloop.storage import model_file, saved_model
from driftloop.storage.container import (
    SNAPSHOT,
    Contents,
    SigningKey,
    checking,
    pack,
    require,
    unpack,
)
from driftloop.storage.rows.store import Changelog, RowStore


class Loop:
    """Takes instances, labels and ticks in order, and leaves what to publish for `drain`.

    The same input gives the same output and state, however it is cut into calls and wherever a
    snapshot is taken and restored. Only events and the status are exempt.
    """

    _learns = True

    def __init__(self, config: LoopConfig, partition: int = 0) -> None:
        saved_model.key_for(config.learner, config.signing_key)
        self._assemble(build(config.spec), config, partition)
        self._learner.adopt_default_label()

    def _assemble(self, estimator: Estimator, config: LoopConfig, partition: int) -> None:
        # Needed only later, when compiling them would stall a worker that is in its group.
        for state in (Fingerprints, Visits):
            state.__new__(state)
        config = config.with_private_key()
        if config.challengers and config.champion is None:
            config = replace(config, champion=config.name)
        self.partition = partition
        self._reader = Reader(config.mapping, config.name, config.schemas)
        self._reader.known.keep_with(estimator.features)
        self._outbox = Outbox(config, partition)
        self._learner = Learner(estimator, config, self._reader, self._outbox)
        self._contest = Contest(self._learner, config, partition, self._outbox)
        self._panel = self._contest.panel
        self._desk = LabelDesk(self._learner, config, partition, self._reader, self._outbox)
        self._intake = Intake(self._desk, self._reader, self._outbox, self._learns)
        self._keeper = self._desk.keeper
        self.timeline = Timeline(config, self._reader)
        self._announced: set[str] = set()
        self._imposed: dict[str, str] = {}

    @property
    def config(self) -> LoopConfig:
        return self._contest.config

    @property
    def rows(self) -> int:
        return self._learner.engine.rows_seen

    @property
    def model_version(self) -> int:
        return self._learner.engine.version

    @property
    def requests(self) -> int:
        return self._learner.engine.ledger.asked

    @property
    def open_requests(self) -> int:
        return self._learner.engine.ledger.open

    @property
    def first_held(self) -> int:
        """The number of the oldest row that the row store must keep for this state."""
        return self._keeper.archive.first if self._keeper.archive else self._learner.oldest_recent

    @property
    def record_bytes(self) -> int:
        """The most that a record of examples or of held rows may take. Not saved."""
        return self._keeper.examples.record_bytes

    @record_bytes.setter
    def record_bytes(self, most: int) -> None:
        self._keeper.examples.record_bytes = most

    @property
    def early_labels(self) -> int:
        """How many labels are being held for rows that have not come."""
        return self._desk.waiting.count

    @property
    def has_waiting_labels(self) -> bool:
        return bool(self._desk.waiting.by_id)

    @property
    def detours(self) -> dict[str, int]:
        """How many rows have been handled alone, by cause. Not saved."""
        return dict(self._intake.detours)

    @property
    def estimator(self) -> Estimator:
        return self._learner.estimator

    @property
    def muted(self) -> bool:
        """While set, input changes the state as ever, but nothing is written."""
        return self._outbox.muted

    @muted.setter
    def muted(self, muted: bool) -> None:
        self._collect_events()
        self._keeper.gather_changes()
        self._outbox.muted = muted

    def attach(self, store: RowStore, changelog: Changelog) -> None:
        """Before any input: hold rows in `store`, which is first brought level with this state."""
        if self._keeper.archive:
            self._keeper.archive.attach(store, changelog)

    def prepare(self, records: Sequence[RecordLike]) -> None:
        """Fetch the schemas that these records need, or raise with nothing changed."""
        self._reader.prepare(records)
        self._outbox.prepare(self._reader.schemas)

    def take(
        self, inputs: Sequence[Input], history: bool = False, schemas: Notes | None = None
    ) -> Notes | None:
        """Take records of several partitions and topics in order. `history` asks for no label.

        A replay of this call must be given what it returns, as `schemas`.
        """
        asking = self._learner.engine.not_asking() if history else nullcontext()
        with asking, self._reader.known.step(schemas) as notes:
            for piece in self.timeline.merge(inputs):
                if isinstance(piece, Move):
                    self._advance(piece)
                elif piece.role == "examples":
                    self.examples(piece.topic, piece.records)
                elif piece.role != "instances":
                    self.labels(piece.topic, piece.records, routed=piece.role == "routed")
                elif self._imposed:
                    self._take_and_impose(piece)
                else:
                    self.instances(piece.topic, piece.records)
        self._outbox.seal()
        return notes or None

    def instances(self, topic: str, records: Iterable[RecordLike]) -> None:
        if self.config.schemas is not None:
            self.prepare(records := Records.of(records))
        self.take_rows(topic, self._reader.read(records))

    def take_rows(self, topic: str, rows: Iterable[RowBatch | OddRow]) -> None:
        """Instances that have been read already."""
        self._learner.release_rows()
        self._intake.take(topic, rows)
        self._outbox.seal()

    def labels(self, topic: str, records: Iterable[RecordLike], routed: bool = False) -> None:
        if self.config.schemas is not None and not routed:
            self._reader.prepare(records := Records.of(records), of_label=True)
        self._learner.release_rows()
        if routed:
            self._desk.read_routed(topic, self._contest.obeying(records, self._desk.flush))
        else:
            self._desk.read(topic, records)
        self._outbox.seal()

    def _advance(self, move: Move) -> None:
        self._desk.advance(move)
        self._contest.tick()

    @property
    def untaught(self) -> list[str]:
        """The challengers that were added after labels had been learned, until `catch_up`."""
        return self._panel.untaught

    def catch_up(self, examples: Iterable[RecordLike]) -> None:
        """Teach those challengers the examples that the champion has learned."""
        wanted = examples if self.untaught else ()
        with self._contest.catching_up():
            for record in wanted:
                self._learner.release_rows()
                self._keeper.examples.learn("examples", [record])

    def examples(self, topic: str, records: Iterable[RecordLike]) -> None:
        """Learn what another shard has learned."""
        self._learner.release_rows()
        self._desk.counts["examples"] += self._keeper.examples.learn(topic, records)
        self._outbox.seal()

    def held(self) -> Iterator[handover.HeldRow]:
        """The rows that a label could still join, and the labels that wait, as plain data."""
        return handover.held_rows(self._desk, self.partition)

    def adopt(self, rows: Iterable[handover.HeldRow]) -> None:
        """Hold what other loops held, in order of `time`. Their rows are not predicted again."""
        handover.adopt(self._desk, rows)
        self._intake.lookback = Lookback(self._intake.lookback.size)
        self._outbox.seal()

    def tick(self, now: float, caught_up: bool = True) -> None:
        """Move the worker's clock on. Unless `caught_up` with instances, early labels wait longer.

        Under event time, that is all that it times.
        """
        if move := self.timeline.tick(now):
            self._advance(move)
        self._desk.tick(now, caught_up)
        self._outbox.seal()

    @contextmanager
    def imposing(self, requests: dict[str, str]) -> Iterator[None]:
        """Meanwhile just these requests (id to reason) are opened, as their rows come."""
        self._imposed = dict(requests)
        self._impose()
        with self._learner.engine.not_asking():
            yield
        self._imposed = {}

    def _take_and_impose(self, piece: Input) -> None:
        # In parts, so that no row leaves the window before its request is opened.
        arrays = any(
            (record.value or b"").startswith((b"[", STREAM_START)) for record in piece.records
        )
        size = 1 if arrays else self.config.policy.window
        for start in range(0, len(piece.records), size):
            self.instances(piece.topic, piece.records[start : start + size])
            self._impose()

    def _impose(self) -> None:
        learner, index = self._learner, self._desk.index
        oldest = learner.oldest_recent
        for identifier, reason in list(self._imposed.items()):
            number = index.latest(identifier, oldest)
            if number is not None and learner.engine.impose(number, REASONS.index(reason)):
                index.add_requests([(identifier, number)])
                del self._imposed[identifier]

    def drain(self) -> Output:
        self._collect_events()
        examples, held = self._keeper.examples.take(), self._keeper.take_changes()
        return self._outbox.drain()._replace(examples=examples, held=held)

    def _collect_events(self) -> None:
        self._contest.collect_events()
        for message in self._warnings():
            if message not in self._announced:
                self._announced.add(message)
                self._outbox.announce({"type": "warning", "rows": self.rows, "message": message})

    def _warnings(self) -> list[str]:
        return health.warnings(self._desk, self.config, self._reader) + self.timeline.warnings()

    def status(self) -> dict[str, Any]:
        classes = self._learner.classes
        status = self._learner.engine.status(classes.texts)
        return status | {
            "learner": self.config.name,
            "kind": self.config.spec.kind,
            "champion": self._panel.champion,
            "challengers": self._panel.status(),
            "promote": "auto" if self.config.auto_promote else "manual",
            "partition": self.partition,
            "classes": list(classes.values),
            "stream_time": self.timeline.clock.now,
            "untimed": self.timeline.clock.untimed,
            "misdated": self.timeline.clock.misdated,
            "in_doubt": len(self.timeline.clock.ahead),
            "labels_stopped": self._desk.feed.stopped_at is not None,
            "dead_letters": self._outbox.dead_letter_count,
            "labels": self._desk.counts | {"waiting": self.early_labels},
            "skipped": dict(self._reader.skipped),
            "shifted": self._intake.shifts.shifted(self._learner.features),
            "held": self._keeper.archive.status() if self._keeper.archive else None,
            "bounds": status["bounds"] + health.bounds(self._desk) + self._keeper.bounds(),
            "warnings": status.get("warnings", []) + self._warnings(),
        }

    def snapshot(self) -> bytes:
        """The whole state, but for output that awaits `drain`. Equal states give equal bytes."""
        key = saved_model.key_for(self.config.learner, self.config.signing_key)
        contents = self._contents()
        return pack(SNAPSHOT, contents.document, contents.arrays, key)

    def _contents(self) -> Contents:
        self._collect_events()
        document = saved_model.describe(self._learner.estimator, self.config.spec) | {
            "config": describe_config(self.config),
            "partition": self.partition,
            "stream_time": self.timeline.clock.export(),
            "label_feed": self._desk.feed.export(),
            "index": self._desk.index.export(),
            "waiting": self._desk.waiting.export(),
            "lookback": self._intake.lookback.export(),
            "intake": self._intake.export(),
            "raw_rows": self._learner.features.export_rows(self._learner.engine.held_rows),
            "counts": self._desk.counts | {"dead_letters": self._outbox.dead_letter_count},
        }
        kept, arrays = self._keeper.export()
        panel, models = saving.export(self._panel)
        return Contents(document | kept | panel, self._learner.engine.export() | arrays | models)

    @classmethod
    def restore(
        cls,
        data: bytes,
        config: LoopConfig | None = None,
        partition: int = 0,
        signing_key: SigningKey = None,
        schemas: Schemas | None = None,
    ) -> Self:
        """A loop in a snapshot's state, under `config`, or else the settings it was made with."""
        contents = unpack(SNAPSHOT, data)
        with checking(SNAPSHOT):
            saved = saved_config(contents, config.signing_key if config else signing_key)
            if contents.document["partition"] != partition:
                raise StateError(
                    f"The snapshot is of another partition than {partition}. "
                    "Check that nothing but workers writes to the state topic."
                )
        if config is not None:
            config = continuing(saved, config)
        with checking(SNAPSHOT):
            loop = cls._from_contents(
                contents, config or replace(saved, schemas=schemas), partition
            )
            # A restart need not repeat warnings, unless they are about settings that are new.
            loop._announced = set(loop._warnings() if loop.config == saved else ())
        return loop

    @classmethod
    def _from_contents(cls, contents: Contents, config: LoopConfig, partition: int) -> Self:
        loop, document = cls.__new__(cls), contents.document
        loop._assemble(saved_model.with_saved_encoders(config.spec, document), config, partition)
        contents = saving.restore(loop._panel, contents)
        engine = loop._learner.engine
        model = saved_model.beneath("model", saved_model.model_arrays(engine.model, contents))
        rest = {k: array for k, array in contents.arrays.items() if not k.startswith("model.")}
        engine.restore(rest | model)
        require(len(loop._learner.classes) or not engine.version, "its model version")
        loop._learner.features.restore_rows(document.get("raw_rows", ()), engine.held_rows)
        loop._keeper.restore(contents, loop._desk.index)
        loop.timeline.clock.restore(document["stream_time"])
        loop._desk.feed.restore(document["label_feed"])
        loop._desk.waiting.restore(document["waiting"])
        loop._intake.lookback.restore(document["lookback"])
        loop._intake.restore(document["intake"])
        counts = {name: document["counts"][name] for name in (*COUNTS, "dead_letters")}
        require(
            all(type(count) is int and 0 <= count < 2**62 for count in counts.values()), "counts"
        )
        loop._outbox.dead_letter_count = counts.pop("dead_letters")
        loop._desk.counts.update(counts)
        loop._learner.adopt_default_label()
        return loop

    def model_file(self) -> bytes:
        config, estimator = self.config, self._learner.estimator
        return model_file.dump(estimator, config.spec, config.signing_key, self.model_version)

    @classmethod
    def warm_start(cls, data: bytes, config: LoopConfig, partition: int = 0) -> Self:
        """A new loop whose model is that of a model file."""
        trained = model_file.read(data, config.signing_key, config.spec)
        loop = cls.__new__(cls)
        loop._assemble(trained.estimator, config.with_spec(trained.spec), partition)
        loop._panel.untaught = loop._panel.challengers
        loop._learner.engine.version = trained.labels_learned
        loop._learner.adopt_default_label()
        return loop

    def replace_model(self, data: bytes) -> None:
        """Go on with a model file's model. Rows, requests and the budget stay as they are.

        Output must have been drained. A refused file changes nothing.
        """
        trained = model_file.read(data, self.config.signing_key, self.config.spec)
        contents = transplant(trained, self._learner, self._contents())
        config = self.config.with_spec(trained.spec)
        replaced = self._from_contents(contents, config, self.partition)
        replaced.muted, replaced._announced = self.muted, self._announced
        replaced.record_bytes = self.record_bytes
        if self._keeper.archive:
            replaced.attach(self._keeper.archive.store, lambda _: ())
        vars(self).update(vars(replaced))

"""Takes each label to its row, wherever and whenever that is."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from driftloop.encoding.columns import Label
from driftloop.encoding.table import RowTable
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Flags
from driftloop.loop.config import LoopConfig
from driftloop.loop.holding.keeper import Keeper
from driftloop.loop.joining.joiner import Joiner
from driftloop.loop.joining.row_index import RowIndex
from driftloop.loop.joining.strays import CLAIM, COPY, OWN, SEARCH, SHARED, Stray, Waiting
from driftloop.loop.learner import Learner
from driftloop.loop.outputs import Outbox
from driftloop.loop.timeline.clock import Move
from driftloop.loop.timeline.feed import LabelFeed
from driftloop.reading.batch import RowBatch, shortened
from driftloop.reading.excerpts import origin_of
from driftloop.reading.labels import LabelRow, is_answer
from driftloop.reading.mapping import OddRow, Provenance, Reader
from driftloop.reading.record_columns import Records
from driftloop.reading.records import RecordLike

COUNTS = (
    *("repeated", "corrected", "retracted", "outdated", "early", "unjoined", "unknown"),
    *("routed", "routed_missed", "examples"),
)
# One label that needs care sends this many the slower way.
_CHUNK_RECORDS = 256


class LabelDesk:
    """Finds where a label belongs: with a row here, in waiting, or with another loop."""

    def __init__(
        self, learner: Learner, config: LoopConfig, partition: int, reader: Reader, outbox: Outbox
    ) -> None:
        self._reader, self._outbox, self._shared = reader, outbox, config.shared
        self._partition, self._partitions = partition, range(config.partitions)
        self.learner, self.index = learner, RowIndex(learner)
        self.keeper = Keeper(learner, config, partition, outbox)
        self.waiting = Waiting(config.early_label_timeout)
        self._dated = config.mapping.label_time_field is not None
        self.counts = dict.fromkeys(COUNTS, 0)
        self.feed = LabelFeed(None if config.default_label is None else config.policy.label_timeout)
        self._joiner = Joiner(learner, self.index, self.keeper, self.feed, self.counts)
        self._join, self.flush = self._joiner.join, self._joiner.flush

    def admit(self, batch: RowBatch, first: int, repeats: Flags | None) -> None:
        """Take note of rows that the engine has just been given."""
        ids: list[Any] = batch.ids
        if repeats is not None and self.learner.engine.default_label >= 0:
            # Labels must find the row that waits for them, and not its copy.
            ids = [None if again else each for each, again in zip(ids, repeats, strict=True)]
        self.index.add(ids, first)
        self.keeper.admit(batch, ids)

    def read(self, topic: str, records: Iterable[RecordLike]) -> None:
        given, labels = Records.of(records), self._reader.labels(topic)
        for start in range(0, len(given), _CHUNK_RECORDS):
            some = given[start : start + _CHUNK_RECORDS]
            plain = labels.plain(rows := labels.events.rows(some), some)
            times = self._times(topic, some, rows)
            owners = map(self._owner, plain.answered.partitions) if plain and plain.answered else ()
            ours = {None, self._partition}.issuperset(owners)
            if not (plain and ours and self._joiner.join_plain(plain, times)):
                self._read_each(topic, some, rows, iter(times))
        self.flush()

    def _times(self, topic: str, records: Records, rows: list[list[Any]]) -> list[float]:
        """Each row's own, or NaN."""
        every = [row if type(row) is dict else {} for its_rows in rows for row in its_rows]
        if not (self._dated and every):
            return [math.nan] * len(every)
        sources = records.pick(np.repeat(np.arange(len(rows)), list(map(len, rows))))
        found = self._reader.labels(topic).events.row_times(RowTable(every), sources)
        lacking = (every[at] for at in np.flatnonzero(np.isnan(found)))
        self.feed.untimed |= any(row and not is_answer(row) for row in lacking)
        times: list[float] = found.tolist()
        return times

    def _read_each(
        self, topic: str, records: Records, rows: list[list[Any]], times: Iterator[float]
    ) -> None:
        reader = self._reader
        for record, its_rows in zip(records, rows, strict=True):
            for (index, row), time in zip(enumerate(its_rows), times, strict=False):
                try:
                    if not reader.skips(row) and (label := reader.labels(topic).label(row, record)):
                        self.accept(label, topic, OddRow(record, index, row), True, time)
                except InvalidValue as error:
                    source = reader.provenance(topic, record, index, row, of_label=True)
                    self._outbox.refuse(error, source, alone=False)

    def accept(
        self, label: LabelRow, topic: str, row: OddRow, of_label: bool, time: float = math.nan
    ) -> None:
        """Take one label. `flush` must follow before the next row is predicted."""
        owner = self._owner(label.partition)
        if owner not in (None, self._partition) or not self._join(label, time):
            stray = self._stray(label, self._reader.provenance(topic, *row, of_label))
            self._place(stray if math.isnan(time) else stray._replace(time=time), owner)

    def adopt(self, strays: list[Stray]) -> None:
        """Take over labels that were waiting for their rows in another loop."""
        for stray in strays:
            if not self._join(stray, stray.time):
                self._place(stray._replace(role=OWN, sender=self._partition), None)
        self.flush()

    def read_routed(self, topic: str, records: Iterable[RecordLike]) -> None:
        for record in records:
            try:
                stray = Stray.from_bytes(record.value)
            except InvalidValue as error:
                origin = origin_of(topic, record, 0, None)
                self._outbox.refuse(error, Provenance(None, record.key, origin), alone=True)
                continue
            try:
                self._receive(stray)
            except InvalidValue as error:
                self._refuse(stray, error)
        self.flush()

    def advance(self, move: Move) -> None:
        """Move the engine's time on, and settle the rows whose labels have had their chance."""
        engine = self.learner.engine
        engine.advance(*move)
        engine.settles_until = self.feed.heard_until(engine.rows_seen, engine.ledger.clock)
        self.keeper.settle()

    def tick(self, now: float, caught_up: bool) -> None:
        self.waiting.tick(now, caught_up)
        self._give_up_waiting()

    def collect(self, identifier: str) -> list[Stray]:
        """The labels that were waiting for a row that has now come."""
        strays = [stray for stray in self.waiting.take(identifier) if stray.role != SEARCH]
        self.counts["early"] += len(strays)
        for stray in strays:
            self._claim(stray)
        return [stray for stray in strays if self._joiner.is_new(stray)]

    def teach(self, number: int, label: Label | None, strays: list[Stray]) -> None:
        """Learn the labels of the row that has just been predicted."""
        if label is not None:
            self._joiner.queue(number, self._joiner.code(label))
        for stray in strays:
            try:
                self._joiner.queue(number, self._joiner.code(stray.label), stray, stray.time)
            except InvalidValue as error:
                self._refuse(stray, error)
        self.flush()

    def _owner(self, partition: Any) -> int | None:
        """The loop that serves the input partition that a label names, if it names one."""
        if type(partition) is not int or partition < 0:
            return None
        if self._shared:
            return partition % len(self._partitions)
        return partition if partition in self._partitions else None

    def _stray(self, label: LabelRow, source: Provenance) -> Stray:
        features = label.features
        if features is not None:
            features = shortened(flatten(self._reader.choice.of_root(features)))
        said = label.id, label.label, features, label.addressed
        sent = self._partition, source.key, source.origin
        return Stray(OWN, *said, *sent, label.label_id, label.by)

    def _place(self, stray: Stray, owner: int | None) -> None:
        """Send a label that did not join to where its row may be."""
        if owner is not None:
            if owner == self._partition:
                return self._await_row(stray, answers_request=stray.addressed)
            self._outbox.route(owner, stray.key, stray.to_bytes())
        elif len(self._partitions) == 1 or stray.id is None:
            return self._await_row(stray, answers_request=False)
        else:
            copy = stray._replace(role=COPY, features=None).to_bytes()
            for other in self._partitions:
                if other != self._partition:
                    self._outbox.route(other, stray.key, copy)
            self._await_row(stray._replace(role=SHARED), answers_request=False)
        self.counts["routed"] += 1
        return None

    def _receive(self, stray: Stray) -> None:
        if stray.role == CLAIM:
            for held in self.waiting.take(str(stray.id)):
                if held.role != SHARED:
                    self.waiting.hold(held)
        elif stray.role == SEARCH:
            self._search(stray)
        elif self._join(stray, stray.time):
            self._claim(stray)
        else:
            self._await_row(stray, answers_request=stray.addressed and stray.role == OWN)

    def _search(self, stray: Stray) -> None:
        if self._joiner.has_row(str(stray.id)):
            return
        if stray.sender == self._partition or stray.sender not in self._partitions:
            self._settle(stray._replace(role=OWN))
        elif str(stray.id) in self.waiting.by_id:
            self.waiting.hold(stray)
        else:
            self._pass_on(stray)

    def _pass_on(self, stray: Stray) -> None:
        following = (self._partition + 1) % len(self._partitions)
        self._outbox.route(following, stray.key, stray._replace(role=SEARCH).to_bytes())

    def _claim(self, stray: Stray) -> None:
        if stray.role == COPY and stray.sender in self._partitions:
            self._outbox.route(stray.sender, stray.key, stray._replace(role=CLAIM).to_bytes())

    def _await_row(self, stray: Stray, answers_request: bool) -> None:
        # Even a label with features waits: learning it now might teach the model a row that it
        # has yet to predict. An answer cannot be early, and a known id has had its turn.
        late = answers_request and (stray.features is not None or stray.label is None)
        if late or stray.id is None or str(stray.id) in self.index.learned:
            self._settle(stray)
        else:
            self.waiting.hold(stray)
            self._give_up_waiting()

    def _give_up_waiting(self) -> None:
        for stray in self.waiting.give_up():
            self._settle(stray)

    def _settle(self, stray: Stray) -> None:
        """Decide the fate of a label whose row will not be found."""
        if stray.label_id is None and stray.time is not None:
            # Its row cannot tell that it is older than a correction, but it can be known again.
            stray = stray._replace(label_id=f"{stray.time} {stray.label}"[:100])
        earlier = None if stray.id is None else self.index.learned.get(str(stray.id))
        same = earlier is not None and earlier == self.learner.classes.known(stray.label)
        if same or self.index.is_repeat(stray):
            self.counts["repeated"] += 1
            self._claim(stray)
        elif stray.features is not None and stray.label is not None:
            try:
                self._joiner.learn_unjoined(stray, earlier)
            except InvalidValue as error:
                self._refuse(stray, error)
        elif stray.role == COPY:
            self.counts["routed_missed"] += 1
        elif stray.role != OWN:
            self._pass_on(stray)
        else:
            self.counts["unknown"] += 1
            # A reviewer may take back an answer that never came.
            if not (stray.addressed and stray.label is None):
                self._refuse(stray, InvalidValue(self._likely_cause(), "id"))

    def _likely_cause(self) -> str:
        engine = self.learner.engine
        archive = self.keeper.archive
        if (archive.first if archive else self.learner.oldest_recent) == 0:
            return (
                "No row with this id has come. Check that labels carry the same id as their "
                "instances, and that the instance was sent and was not itself a dead letter."
            )
        held = engine.rows_seen - archive.first if archive else engine.policy.window
        return (
            f"No row with this id is among the last {held:,}: it has probably expired, or the id "
            f"is wrong. Raise {'hold' if archive else '--window'}, or send the features with the "
            "label."
        )

    def _refuse(self, stray: Stray, error: InvalidValue) -> None:
        self._outbox.refuse(error, Provenance(stray.id, stray.key, stray.origin), alone=True)

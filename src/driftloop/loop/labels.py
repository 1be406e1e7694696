"""Takes each label to its row, wherever and whenever that is."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from driftloop.encoding.columns import Label
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.labelling.engine import CORRECTED, REPEATED
from driftloop.loop.config import LoopConfig
from driftloop.loop.learner import Learner
from driftloop.loop.outputs import Outbox, shortened
from driftloop.loop.row_index import RowIndex
from driftloop.loop.strays import CLAIM, COPY, OWN, SHARED, Stray, Waiting
from driftloop.reading.mapping import LabelRow, Reader
from driftloop.reading.records import RecordLike, decode, origin_of

COUNTS = ("repeated", "corrected", "early", "unjoined", "unknown", "routed", "routed_missed")


class LabelDesk:
    """Joined labels are queued, and reach the engine together at the next `flush`."""

    def __init__(
        self, learner: Learner, config: LoopConfig, partition: int, reader: Reader, outbox: Outbox
    ) -> None:
        self._reader, self._outbox = reader, outbox
        self._partition, self._partitions = partition, range(config.partitions)
        self.learner, self.index = learner, RowIndex(learner)
        self.waiting = Waiting(config.early_label_timeout)
        self.counts = dict.fromkeys(COUNTS, 0)
        self._numbers: list[int] = []
        self._codes: list[int] = []
        self._oldest_recent = 0

    def read(self, topic: str, records: Iterable[RecordLike]) -> None:
        self._oldest_recent = self.learner.oldest_recent
        for record in records:
            rows = decode(record)
            for index, row in enumerate(rows if type(rows) is list else (rows,)):
                try:
                    label = self._reader.label(row, record)
                    if label is not None and not (self._may_be_here(label) and self._join(label)):
                        self._place(self._stray(label, topic, record, index, row), label.partition)
                except InvalidValue as error:
                    identifier = self._reader.any_id(row, record, of_label=True)
                    origin = origin_of(topic, record, index, row)
                    self._outbox.refuse(error, identifier, record.key, origin, alone=False)
        self.flush()

    def read_routed(self, topic: str, records: Iterable[RecordLike]) -> None:
        self._oldest_recent = self.learner.oldest_recent
        for record in records:
            try:
                stray = Stray.from_bytes(record.value)
            except InvalidValue as error:
                origin = origin_of(topic, record, 0, None)
                self._outbox.refuse(error, None, record.key, origin, alone=True)
                continue
            try:
                self._receive(stray)
            except InvalidValue as error:
                self._refuse(stray, error)
        self.flush()

    def tick(self, now: float, caught_up: bool) -> None:
        self.waiting.tick(now, caught_up)
        self._give_up_waiting()

    def collect(self, identifier: str) -> list[Stray]:
        """The labels that were waiting for a row that has now come."""
        strays = self.waiting.take(identifier)
        self.counts["early"] += len(strays)
        for stray in strays:
            self._claim(stray)
        return [stray for stray in strays if not self._is_repeat(stray, note=True)]

    def teach(self, number: int, label: Label | None, strays: list[Stray]) -> None:
        """Learn the labels of the row that has just been predicted."""
        if label is not None:
            self._queue(number, label)
        for stray in strays:
            try:
                self._queue(number, stray.label)
            except InvalidValue as error:
                self._refuse(stray, error)
        self.flush()

    def flush(self) -> None:
        if self._numbers:
            outcomes = self.learner.engine.answer(self._numbers, self._codes)
            self.counts["repeated"] += int(np.count_nonzero(outcomes == REPEATED))
            self.counts["corrected"] += int(np.count_nonzero(outcomes == CORRECTED))
            self._numbers, self._codes = [], []

    def _names_partition(self, partition: Any) -> bool:
        return type(partition) is int and partition in self._partitions

    def _may_be_here(self, label: LabelRow) -> bool:
        return label.partition == self._partition or not self._names_partition(label.partition)

    def _join(self, label: LabelRow | Stray) -> bool:
        # First, so that a class past the limit is refused before anything changes.
        code = self.learner.classes.find(label.label)
        if label.id is None:
            return False
        if self._is_repeat(label):
            return True
        identifier = str(label.id)
        number = self.index.take(identifier, label.addressed, self._oldest_recent)
        if number is None:
            return False
        self.index.note_applied(label)
        code = self._queue(number, label.label, code)
        # An answer's repeat may bring features, and come after the row has left the window.
        if label.addressed or number < self._oldest_recent or identifier in self.index.learned:
            self.index.remember(identifier, code)
        return True

    def _is_repeat(self, label: LabelRow | Stray, note: bool = False) -> bool:
        repeat = self.index.is_repeat(label)
        self.counts["repeated"] += repeat
        if note:
            self.index.note_applied(label)
        return repeat

    def _queue(self, number: int, label: Label, code: int | None = None) -> int:
        if code is None:
            self.flush()
            code = self.learner.code(label)
        self._numbers.append(number)
        self._codes.append(code)
        return code

    def _stray(
        self, label: LabelRow, topic: str, record: RecordLike, index: int, row: Any
    ) -> Stray:
        features = label.features
        if features is not None:
            features = shortened(flatten(self._reader.own_features(features)))
        sent = self._partition, record.key, origin_of(topic, record, index, row)
        return Stray(OWN, label.id, label.label, features, label.addressed, *sent, label.label_id)

    def _place(self, stray: Stray, partition: Any) -> None:
        """Send a label that did not join to where its row may be."""
        if self._names_partition(partition):
            if partition == self._partition:
                return self._await_row(stray, answers_request=stray.addressed)
            self._outbox.route(partition, stray.key, stray.to_bytes())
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
        elif self._join(stray):
            self._claim(stray)
        else:
            self._await_row(stray, answers_request=stray.addressed and stray.role == OWN)

    def _claim(self, stray: Stray) -> None:
        if stray.role == COPY and stray.sender in self._partitions:
            self._outbox.route(stray.sender, stray.key, stray._replace(role=CLAIM).to_bytes())

    def _await_row(self, stray: Stray, answers_request: bool) -> None:
        # Even a label with features waits: learning it now might teach the model a row that it
        # has yet to predict. An answer cannot be early, and a known id has had its turn.
        late = answers_request and stray.features is not None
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
        earlier = None if stray.id is None else self.index.learned.get(str(stray.id))
        same = earlier is not None and earlier == self.learner.classes.known(stray.label)
        if same or self.index.is_repeat(stray):
            self.counts["repeated"] += 1
            self._claim(stray)
        elif stray.features is not None:
            try:
                self._learn_unjoined(stray)
                self.counts["corrected"] += earlier is not None
            except InvalidValue as error:
                self._refuse(stray, error)
        elif stray.role == COPY:
            self.counts["routed_missed"] += 1
        else:
            self.counts["unknown"] += 1
            if stray.role == OWN:
                self._refuse(stray, InvalidValue(self._likely_cause(), "id"))

    def _learn_unjoined(self, stray: Stray) -> None:
        learner = self.learner
        self.flush()
        learner.classes.find(stray.label)
        row = learner.features.encode(stray.features)
        code = learner.code(stray.label)
        learner.engine.learn_unjoined(row[np.newaxis], [code])
        self.counts["unjoined"] += 1
        self.index.note_applied(stray)
        if stray.id is not None:
            self.index.remember(str(stray.id), code)

    def _likely_cause(self) -> str:
        engine = self.learner.engine
        if self.learner.oldest_recent == 0:
            return (
                "No row with this id has come. Check that labels carry the same id as their "
                "instances, and that the instance was sent and was not itself a dead letter."
            )
        return (
            f"No row with this id is among the last {engine.policy.window:,}: it has probably "
            "expired, or the id is wrong. Raise --window, or send the features with the label."
        )

    def _refuse(self, stray: Stray, error: InvalidValue) -> None:
        self._outbox.refuse(error, stray.id, stray.key, stray.origin, alone=True)

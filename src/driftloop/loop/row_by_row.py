"""The general way from instance records to rows, in Python. It can read or refuse anything."""

from collections.abc import Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from driftloop.encoding.classes import NO_LABEL
from driftloop.errors import InvalidValue
from driftloop.loop.admission import Admission
from driftloop.loop.extras import extras_of
from driftloop.loop.labels import LabelDesk
from driftloop.loop.outputs import MAX_ROW_BYTES, Outbox, shortened
from driftloop.loop.runs import Extras, Ids, Key, Run
from driftloop.reading.mapping import Features, Reader
from driftloop.reading.records import Id, RecordLike, Relabel, origin_of

_CHUNK_ROWS = 512
_FIELDS = attrgetter("partition", "offset", "key", "value")


class _ValidRow(NamedTuple):
    id: Id
    key: Key
    place: tuple[int, int, int]
    features: Features
    encoded: bytes
    extras: Extras | None


class GeneralReader:
    def __init__(
        self, desk: LabelDesk, reader: Reader, outbox: Outbox, admission: Admission
    ) -> None:
        self._desk, self._reader, self._outbox = desk, reader, outbox
        self._learner, self._admission = desk.learner, admission
        self._pending: list[_ValidRow] = []
        self._codes: list[int] = []

    def read(self, topic: str, records: Sequence[RecordLike]) -> None:
        rows = self._reader.rows_of_each(records)
        if (run := self._usual_run(records, rows)) and not self._admission.is_awaited(run):
            self._admission.arrive_in_pieces(run)
            return
        for record, its_rows in zip(records, rows, strict=True):
            self.read_rows(topic, record, its_rows)
        self.flush()

    def _usual_run(self, records: Sequence[RecordLike], rows: list[list[Any]]) -> Run | None:
        """The run of records that each hold one valid row with nothing new in it, if all do."""
        learner, events = self._learner, [each[0] for each in rows if len(each) == 1]
        plain = learner.has_plain_encoder and learner.features.revision == learner.revision
        single = len(events) == len(rows) and set(map(type, events)) == {dict}
        if not (plain and single) or self._reader.mapping.passes_on:
            return None
        partitions, offsets, keys, values = zip(*map(_FIELDS, records), strict=True)
        try:
            # One row shows whether the encoder can take such rows at once.
            if (
                learner.features.encode_usual(self._reader.instances(events[:1], records)[1])
                is None
            ):
                return None
            ids, features, labels = self._reader.instances(events, records)
            codes = list(map(learner.classes.find, labels))
        except InvalidValue:
            return None
        block = learner.features.encode_usual(features)
        if block is None or None in codes or max(map(len, values)) > MAX_ROW_BYTES:
            return None
        places = np.array((offsets, (0,) * len(ids), partitions), np.int64)
        arrays = block, np.array(codes, np.int32)
        return Run(*arrays, Ids.of(ids), list(keys), places[0], places[1], features, places[2])

    def read_rows(self, topic: str, record: RecordLike, rows: list[Any], first: int = 0) -> None:
        reader = self._reader
        bulky = len(record.value or b"") > MAX_ROW_BYTES * len(rows)
        for index, row in islice(enumerate(rows), first, None):
            try:
                if type(row) is not dict and self._is_no_event(topic, record, index, row):
                    continue
                identifier, features, label = reader.instance(row, record, index)
                code = self.find_class(label)
                extras = extras_of(reader, row, record) if self._reader.mapping.passes_on else None
                encoded = self._learner.features.encode(features).tobytes()
            except InvalidValue as error:
                origin = origin_of(topic, record, index, row)
                known_as = reader.any_id(row, record, of_label=False)
                self._outbox.refuse(error, known_as, record.key, origin, alone=False)
                continue
            kept = shortened(features) if bulky else features
            place = record.partition, record.offset, index
            self._accept(
                _ValidRow(identifier, record.key, place, kept, encoded, extras), label, code
            )

    def _is_no_event(self, topic: str, record: RecordLike, index: int, row: Any) -> bool:
        if type(row) is not Relabel:
            return self._reader.skips(row)
        if not self._admission.learns:
            return True
        label = self._reader.relabel(row, record, index)
        self.flush()
        self._desk.accept(label, topic, record, index, row.row)
        self._desk.flush()
        return True

    def find_class(self, label: Any) -> int | None:
        try:
            return self._learner.classes.find(label) if self._admission.learns else NO_LABEL
        except InvalidValue as error:
            raise InvalidValue(str(error), self._reader.label_field) from None

    def _accept(self, row: _ValidRow, label: Any, code: int | None) -> None:
        """Queue a valid row. `code` is None if its label is of a new class."""
        learner, desk, identifier = self._learner, self._desk, str(row.id)
        if learner.features.revision != learner.revision or len(self._pending) == _CHUNK_ROWS:
            self.flush()
            learner.declare()
        early = desk.collect(identifier) if identifier in desk.waiting.by_id else []
        if early and code == NO_LABEL and learner.engine.default_label < 0:
            known = learner.classes.known(early[0].label)
            if known is not None:
                label, code = early.pop(0).label, known
        if code is not None and not early:
            self._pending.append(row)
            self._codes.append(code)
            return
        # A new class must not show in its own row's prediction, so the label follows the row.
        self.flush()
        run = _run_of([row], [NO_LABEL])
        own = np.array([len(learner.classes) if code is None else code], np.int32)
        repeats = self._admission.find_repeats(run, own)
        self._admission.arrive(
            run if repeats is None else run._replace(codes=own), repeats, ask=False
        )
        is_new = repeats is None and code != NO_LABEL
        desk.teach(learner.engine.rows_seen - 1, label if is_new else None, early)

    def flush(self) -> None:
        if self._pending:
            run, self._pending, self._codes = _run_of(self._pending, self._codes), [], []
            self._admission.arrive(run, self._admission.find_repeats(run, run.codes))


def _run_of(valid: list[_ValidRow], codes: list[int]) -> Run:
    ids, keys, places, features, encoded, extras = map(list, zip(*valid, strict=True))
    rows = np.frombuffer(bytearray().join(encoded)).reshape(len(ids), len(encoded[0]) // 8)
    partitions, offsets, indexes = np.array(places, np.int64).T
    labels, kept = np.array(codes, np.int32), extras if extras[0] else None
    return Run(rows, labels, Ids.of(ids), keys, offsets, indexes, features, partitions, kept)

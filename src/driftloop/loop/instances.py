"""Takes instances from records to the engine, and its decisions to the outbox."""

import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson

from driftloop.encoding.classes import NO_LABEL
from driftloop.encoding.features import FeatureEncoder
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Bytes, Codes, Flags
from driftloop.kernels.json import outcomes
from driftloop.labelling.engine import Asked
from driftloop.loop.detours import Detours, stretches
from driftloop.loop.extras import ScannedExtras, extras_of
from driftloop.loop.labels import LabelDesk
from driftloop.loop.lookback import Lookback
from driftloop.loop.outputs import MAX_ROW_BYTES, Outbox, shortened
from driftloop.loop.repeats import Repeats
from driftloop.loop.runs import Extras, Ids, Key, Run
from driftloop.loop.scanning import Scanner
from driftloop.loop.shift import ShiftWatch
from driftloop.reading.compiled.outline import BeyondKernels
from driftloop.reading.formats.arrow import is_arrow
from driftloop.reading.mapping import Features, Reader
from driftloop.reading.record_columns import SIZE, Records
from driftloop.reading.records import SKIPS, Id, RecordLike, Relabel, origin_of
from driftloop.storage.container import require

if TYPE_CHECKING:
    from driftloop.loop.tables import TableReader

# Chunks that stay in the processor's cache, yet spread the cost of each call to the engine.
_CHUNK_RECORDS = 1024
_CHUNK_BYTES = 2**20
_CHUNK_ROWS = 512
_CHUNK_PROBABILITIES = 2**17
_FIELDS = attrgetter("partition", "offset", "key", "value")


class _ValidRow(NamedTuple):
    id: Id
    key: Key
    place: tuple[int, int, int]
    features: Features
    encoded: bytes
    extras: Extras | None


class Intake:
    """Ordinary records are scanned in bulk; any other is read row by row, with the same result."""

    def __init__(self, desk: LabelDesk, reader: Reader, outbox: Outbox) -> None:
        self._desk, self._reader, self._outbox = desk, reader, outbox
        self._learner = learner = desk.learner
        self.lookback = Lookback(learner.engine.lookback)
        self._repeats = Repeats(learner.engine.policy.window)
        self.shifts = ShiftWatch()
        mapping = reader.mapping
        self._has_extras = bool(mapping.show or mapping.copy or mapping.headers)
        self._plain_encoder = type(learner.features) is FeatureEncoder
        self.detours = Detours()
        self._scanner: Scanner | None = None
        with suppress(BeyondKernels):
            if self._plain_encoder:
                self._scanner = Scanner(learner.features, learner.classes, reader)
        reader.compile_times()
        self._pending: list[_ValidRow] = []
        self._codes: list[int] = []

    def prepare(self, records: Sequence[RecordLike]) -> None:
        """Get what the records need of the registry. If that raises, nothing has changed."""
        self._reader.prepare(records)
        self._outbox.prepare(self._reader.schemas)

    def read(self, topic: str, records: Iterable[RecordLike]) -> None:
        columns, start = Records.of(records), 0
        if self._reader.schemas is not None:
            self.prepare(columns)
        ends = columns.numbers[SIZE].cumsum()
        while start < len(ends):
            fitting = ends.searchsorted((ends[start - 1] if start else 0) + _CHUNK_BYTES, "right")
            stop = max(min(int(fitting), start + _CHUNK_RECORDS), start + 1)
            chunk = columns if stop - start == len(ends) else columns[start:stop]
            start += self._read_chunk(topic, chunk)

    def export(self) -> dict[str, Any]:
        repeats = self._repeats.export(self._learner.engine.rows_seen)
        return {"repeats": repeats, "skipped": dict(self._reader.skipped)}

    def restore(self, state: dict[str, Any]) -> None:
        skipped = {reason: state["skipped"][reason] for reason in self._reader.skipped}
        require(all(type(n) is int and 0 <= n < 2**62 for n in skipped.values()), "its counts")
        self._reader.skipped = skipped
        self._repeats.restore(state["repeats"], self._learner.engine.rows_seen)

    def _read_chunk(self, topic: str, records: Records) -> int:
        """Read the first records, and say how many."""
        if self._is_table(records[0]):
            self._read_table(topic, records[0])
            return 1
        if self._scanner is None:
            self._detour(topic, records, np.full(len(records), outcomes.SETTINGS, np.uint8))
            return len(records)
        results, run, sources, one_each = self._scanner.scan(records)
        if run and self._has_extras:
            run = run._replace(extras=ScannedExtras(self._reader, records, sources, run.indexes))
        if run and self._is_awaited(run):
            awaited = self._desk.waiting.by_id
            results[sources[[str(each) in awaited for each in run.ids.values]]] = outcomes.LABEL
        elif run and one_each:
            self._arrive_in_pieces(run)
            return len(results)
        for at in np.flatnonzero(results == outcomes.FORMAT).tolist():
            if records.values[at] is None:
                results[at] = outcomes.TOMBSTONE
        for start, stop, scanned in stretches(results):
            rows = slice(*sources.searchsorted((start, stop)).tolist())
            if not (scanned and self._take_scanned(run, rows, results[start:stop])):
                self._detour(topic, records[start:stop], results[start:stop])
        return len(results)

    def _take_scanned(self, run: Run | None, rows: slice, results: Bytes) -> bool:
        """Unless the records before them have since added a column, or a label that waits."""
        if run and rows.start < rows.stop:
            part = run if rows.stop - rows.start == len(run.keys) else run.part(rows)
            if run.rows.shape[1] != len(self._learner.features.names) or self._is_awaited(part):
                return False
            self._arrive_in_pieces(part)
        for skip, count in zip(SKIPS, np.bincount(results)[1:].tolist(), strict=False):
            self._reader.skipped[skip.reason] += count
        return True

    def _detour(self, topic: str, records: Sequence[RecordLike], results: Bytes) -> None:
        done = 0
        for are_tables, group in groupby(records, self._is_table):
            some = list(group)
            if are_tables:
                for record in some:
                    self._read_table(topic, record)
            else:
                self._count_detours(results[done : done + len(some)])
                self._read_records(topic, some)
            done += len(some)

    def _count_detours(self, results: Bytes) -> None:
        if not self._outbox.muted:
            self.detours.add(results)

    def _is_table(self, record: RecordLike) -> bool:
        return is_arrow(record.value) and not self._reader.mapping.decode

    @cached_property
    def _tables(self) -> "TableReader":
        from driftloop.loop.tables import TableReader

        return TableReader(self._reader, self._learner.features, self._find_class)

    def _read_table(self, topic: str, record: RecordLike) -> None:
        """A column at a time for as long as that will do, and from there row by row."""
        done, total = 0, -1
        by_columns = self._plain_encoder and not self._has_extras
        with self._outbox.answering_in_arrow(record):
            if by_columns and not self._desk.waiting.by_id:
                total, runs = self._tables.read(record)
                for run in runs:
                    self._learner.declare()
                    self._arrive_in_pieces(run)
                    done += len(run.keys)
            if done != total:
                cause = outcomes.FORMAT if by_columns else outcomes.SETTINGS
                self._count_detours(np.array([cause], np.uint8))
                self._read_record(topic, record, self._reader.rows(record), done)
                self._flush()

    def _is_awaited(self, run: Run) -> bool:
        awaited = self._desk.waiting.by_id
        return bool(awaited) and any(map(awaited.__contains__, map(str, run.ids.values)))

    def _arrive_in_pieces(self, run: Run) -> None:
        step, count = _CHUNK_PROBABILITIES // max(len(self._learner.classes), 1), len(run.keys)
        for start in range(0, count, step):
            part = run if count <= step else run.part(slice(start, start + step))
            self._arrive(part, self._find_repeats(part, part.codes))

    def _read_records(self, topic: str, records: Sequence[RecordLike]) -> None:
        rows = self._reader.rows_of_each(records)
        if (run := self._usual_run(records, rows)) and not self._is_awaited(run):
            self._arrive_in_pieces(run)
            return
        for record, its_rows in zip(records, rows, strict=True):
            self._read_record(topic, record, its_rows)
        self._flush()

    def _usual_run(self, records: Sequence[RecordLike], rows: list[list[Any]]) -> Run | None:
        """The run of records that each hold one valid row with nothing new in it, if all do."""
        learner, events = self._learner, [each[0] for each in rows if len(each) == 1]
        plain = self._plain_encoder and learner.features.revision == learner.revision
        single = len(events) == len(rows) and set(map(type, events)) == {dict}
        if not (plain and single) or self._has_extras:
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

    def _read_record(self, topic: str, record: RecordLike, rows: list[Any], first: int = 0) -> None:
        reader = self._reader
        bulky = len(record.value or b"") > MAX_ROW_BYTES * len(rows)
        for index, row in islice(enumerate(rows), first, None):
            try:
                if type(row) is not dict and self._is_no_event(topic, record, index, row):
                    continue
                identifier, features, label = reader.instance(row, record, index)
                code = self._find_class(label)
                extras = extras_of(reader, row, record) if self._has_extras else None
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
        label = self._reader.relabel(row, record, index)
        self._flush()
        self._desk.accept(label, topic, record, index, row.row)
        self._desk.flush()
        return True

    def _find_class(self, label: Any) -> int | None:
        try:
            return self._learner.classes.find(label)
        except InvalidValue as error:
            raise InvalidValue(str(error), self._reader.label_field) from None

    def _accept(self, row: _ValidRow, label: Any, code: int | None) -> None:
        """Queue a valid row. `code` is None if its label is of a new class."""
        learner, desk, identifier = self._learner, self._desk, str(row.id)
        if learner.features.revision != learner.revision or len(self._pending) == _CHUNK_ROWS:
            self._flush()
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
        self._flush()
        run = _run_of([row], [NO_LABEL])
        own = np.array([len(learner.classes) if code is None else code], np.int32)
        repeats = self._find_repeats(run, own)
        self._arrive(run if repeats is None else run._replace(codes=own), repeats, ask=False)
        is_new = repeats is None and code != NO_LABEL
        desk.teach(learner.engine.rows_seen - 1, label if is_new else None, early)

    def _flush(self) -> None:
        if self._pending:
            run, self._pending, self._codes = _run_of(self._pending, self._codes), [], []
            self._arrive(run, self._find_repeats(run, run.codes))

    def _find_repeats(self, run: Run, codes: Codes) -> Flags | None:
        rows = run.rows
        if not self._plain_encoder:
            # Such an encoder's row only says where it keeps the features.
            texts = (orjson.dumps(each, option=orjson.OPT_SORT_KEYS) for each in run.features)
            rows = np.array([[zlib.crc32(text)] for text in texts], float)
        return self._repeats.find(self._learner.engine.rows_seen, run.ids, rows, codes)

    def _arrive(self, run: Run, repeats: Flags | None, ask: bool = True) -> None:
        self.shifts.add(run.rows)
        arrivals = self._learner.engine.arrive(run.rows, run.codes, ask, repeats)
        self._desk.admit(run, arrivals.first)
        self._outbox.predict(arrivals, run)
        asks = len(arrivals.requests.numbers)
        if asks or self.lookback.size:
            self.lookback.add(run)
        if asks:
            self._ask(arrivals.requests, arrivals.first, run)

    def _ask(self, asked: Asked, first: int, run: Run) -> None:
        end, numbers, moments = first + len(run.keys), asked.numbers.tolist(), asked.at.tolist()
        # A model that was saved elsewhere may ask about a row that this loop never kept.
        rows = [
            self.lookback.row(end - number) if moment - number <= self.lookback.size else None
            for number, moment in zip(numbers, moments, strict=True)
        ]
        self._desk.index.add_requests(
            (row.id, number) for row, number in zip(rows, numbers, strict=True) if row
        )
        places = (column[asked.at - first].tolist() for column in (run.partitions, run.offsets))
        self._outbox.ask(asked, rows, list(zip(*places, strict=True)))


def _run_of(valid: list[_ValidRow], codes: list[int]) -> Run:
    ids, keys, places, features, encoded, extras = map(list, zip(*valid, strict=True))
    rows = np.frombuffer(bytearray().join(encoded)).reshape(len(ids), len(encoded[0]) // 8)
    partitions, offsets, indexes = np.array(places, np.int64).T
    labels, kept = np.array(codes, np.int32), extras if extras[0] else None
    return Run(rows, labels, Ids.of(ids), keys, offsets, indexes, features, partitions, kept)

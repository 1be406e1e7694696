"""Chooses the way by which each instance record is read."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from driftloop.kernels.arrays import Bytes
from driftloop.kernels.json import outcomes
from driftloop.loop.admission import Admission
from driftloop.loop.detours import Detours, stretches
from driftloop.loop.extras import ScannedExtras
from driftloop.loop.labels import LabelDesk
from driftloop.loop.outputs import Outbox
from driftloop.loop.row_by_row import GeneralReader
from driftloop.loop.runs import Run
from driftloop.loop.scanning import Scanner
from driftloop.reading.compiled.outline import BeyondKernels
from driftloop.reading.formats.arrow import is_arrow
from driftloop.reading.mapping import Reader
from driftloop.reading.record_columns import SIZE, Records
from driftloop.reading.records import SKIPS, RecordLike
from driftloop.storage.container import require

if TYPE_CHECKING:
    from driftloop.loop.tables import TableReader

# Chunks that stay in the processor's cache, yet spread the cost of each call to the engine.
_CHUNK_RECORDS = 1024
_CHUNK_BYTES = 2**20


class Intake:
    """Ordinary records are scanned in bulk; any other is read row by row, with the same result."""

    def __init__(self, desk: LabelDesk, reader: Reader, outbox: Outbox, learns: bool) -> None:
        self._desk, self._reader, self._outbox = desk, reader, outbox
        self._learner = learner = desk.learner
        self.admission, self.detours = Admission(desk, outbox, learns), Detours()
        self._general = GeneralReader(desk, reader, outbox, self.admission)
        self._scanner: Scanner | None = None
        with suppress(BeyondKernels):
            if learner.has_plain_encoder:
                self._scanner = Scanner(learner.features, learner.classes, reader)
        reader.compile_times()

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
        repeats = self.admission.repeats.export(self._learner.engine.rows_seen)
        return {"repeats": repeats, "skipped": dict(self._reader.skipped)}

    def restore(self, state: dict[str, Any]) -> None:
        skipped = {reason: state["skipped"][reason] for reason in self._reader.skipped}
        require(all(type(n) is int and 0 <= n < 2**62 for n in skipped.values()), "its counts")
        self._reader.skipped = skipped
        self.admission.repeats.restore(state["repeats"], self._learner.engine.rows_seen)

    def _read_chunk(self, topic: str, records: Records) -> int:
        """Read the first records, and say how many."""
        if self._is_table(records[0]):
            self._read_table(topic, records[0])
            return 1
        if self._scanner is None:
            self._detour(topic, records, np.full(len(records), outcomes.SETTINGS, np.uint8))
            return len(records)
        results, run, sources, one_each = self._scanner.scan(records)
        if run and self._reader.mapping.passes_on:
            run = run._replace(extras=ScannedExtras(self._reader, records, sources, run.indexes))
        if run and self.admission.is_awaited(run):
            awaited = self._desk.waiting.by_id
            results[sources[[str(each) in awaited for each in run.ids.values]]] = outcomes.LABEL
        elif run and one_each:
            self.admission.arrive_in_pieces(run)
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
            if run.rows.shape[1] != len(self._learner.features.names) or self.admission.is_awaited(
                part
            ):
                return False
            self.admission.arrive_in_pieces(part)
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
                self._general.read(topic, some)
            done += len(some)

    def _count_detours(self, results: Bytes) -> None:
        if not self._outbox.muted:
            self.detours.add(results)

    def _is_table(self, record: RecordLike) -> bool:
        return is_arrow(record.value) and not self._reader.mapping.decode

    @cached_property
    def _tables(self) -> "TableReader":
        from driftloop.loop.tables import TableReader

        return TableReader(self._reader, self._learner.features, self._general.find_class)

    def _read_table(self, topic: str, record: RecordLike) -> None:
        """A column at a time for as long as that will do, and from there row by row."""
        done, total = 0, -1
        by_columns = self._learner.has_plain_encoder and not self._reader.mapping.passes_on
        with self._outbox.answering_in_arrow(record):
            if by_columns and not self._desk.waiting.by_id:
                total, runs = self._tables.read(record)
                for run in runs:
                    self._learner.declare()
                    self.admission.arrive_in_pieces(run)
                    done += len(run.keys)
            if done != total:
                cause = outcomes.FORMAT if by_columns else outcomes.SETTINGS
                self._count_detours(np.array([cause], np.uint8))
                self._general.read_rows(topic, record, self._reader.rows(record), done)
                self._general.flush()

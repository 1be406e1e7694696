"""A file of events and one of their labels, joined on disk so that neither need fit in memory."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import orjson

from driftloop.encoding.columns import Label, as_values
from driftloop.encoding.times import doubt_days
from driftloop.errors import InvalidValue, SourceError
from driftloop.evaluation.inputs.events import EventFile
from driftloop.evaluation.inputs.mapped import labels_of
from driftloop.loop.timeline.order import ascending
from driftloop.reading.batch import RowBatch
from driftloop.reading.config import EventMapping
from driftloop.reading.labels import LabelRow
from driftloop.reading.mapping import Reader
from driftloop.reading.record_columns import OFFSET, Records
from driftloop.reading.records import Record, Update

_CHUNK_RECORDS = 2000
_TABLES = """
CREATE TABLE records (offset INTEGER PRIMARY KEY, time REAL, value BLOB);
CREATE TABLE rows (offset INTEGER, position INTEGER, id TEXT, time REAL, label BLOB);
CREATE TABLE label_records (offset INTEGER PRIMARY KEY, time REAL, value BLOB);
CREATE TABLE labels (id TEXT PRIMARY KEY, time REAL, label BLOB) WITHOUT ROWID;
CREATE INDEX rows_by_offset ON rows (offset);
"""
_LATEST_LABEL = """
INSERT INTO labels VALUES (?, ?, ?) ON CONFLICT DO UPDATE
SET time = excluded.time, label = excluded.label WHERE excluded.time >= labels.time
"""
_TRUTHS = """
SELECT offset, position, rows.time, rows.label, labels.label FROM rows LEFT JOIN labels USING (id)
WHERE offset BETWEEN ? AND ? ORDER BY rows.rowid
"""


class Stint(NamedTuple):
    """Records, the label records that came before the last of them, and each row's truth."""

    instances: list[Record]
    labels: list[Record]
    truths: dict[tuple[int, int], Label | None]


class LabelledPast:
    """A row's truth is the last word on it: its latest label, or else its own, or the default.

    With a default label, rows so recent that their labels may still be on the way have no truth.
    """

    def __init__(
        self, events: EventFile, labels: EventFile | None, mapping: EventMapping, learner: str
    ) -> None:
        self._events, self._labels, self._reader = events, labels, Reader(mapping, learner)
        # An empty name makes a temporary file, which is deleted on closing.
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self.rows = self.too_recent = 0

    def close(self) -> None:
        self._database.close()

    def load(self, most_rows: int | None) -> None:
        try:
            records, most = self._events.records(), most_rows or math.inf
            while some := list(islice(records, int(min(max(most - self.rows, 0), _CHUNK_RECORDS)))):
                self._add_events(Records.of(some))
            if self._labels:
                self._add_labels(self._labels)
        except sqlite3.OperationalError as error:
            raise SourceError(
                f"The files cannot be joined ({error}). Set TMPDIR to a folder with more room."
            ) from None

    def notes(self) -> list[str]:
        recent = (
            f"The last {self.too_recent:,} rows are not scored: the files end too soon after them "
            "to tell whether a label would come."
        )
        return [recent] * bool(self.too_recent)

    def _add_events(self, records: Records) -> None:
        reader, insert = self._reader, self._database.executemany
        times, offsets = reader.times(records).tolist(), records.numbers[OFFSET].tolist()
        # SQLite stores NaN as NULL.
        insert(
            "INSERT INTO records VALUES (?, ?, ?)", zip(offsets, times, records.values, strict=True)
        )
        for piece in reader.read(records):
            rows: list[tuple[Any, ...]] = []
            if isinstance(piece, RowBatch):
                labels = as_values(labels_of(piece))
                texts = (None if each is None else orjson.dumps(each) for each in labels)
                places = piece.offsets.tolist(), piece.indexes.tolist(), map(str, piece.ids)
                rows += zip(*places, piece.times.tolist(), texts, strict=True)
            elif type(piece.row) is not Update:
                rows.append((piece.record.offset, piece.place, None, None, None))
            else:
                with suppress(InvalidValue):
                    self._add_label(reader.label_of(piece.row, *piece[:2]), math.inf)
            insert("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", rows)
            self.rows += len(rows)

    def _add_labels(self, file: EventFile) -> None:
        reader, time, records = self._reader, math.inf, file.records()
        while len(some := Records.of(islice(records, _CHUNK_RECORDS))):
            times = reader.times(some, of_label=True).tolist()
            for record, own, rows in zip(
                some, times, reader.labels().events.rows(some), strict=True
            ):
                # A label with no time of its own comes with the one before it in the file.
                time = own if own == own else time
                values = record.offset, time, record.value
                self._database.execute("INSERT INTO label_records VALUES (?, ?, ?)", values)
                for row in rows:
                    with suppress(InvalidValue):
                        self._add_label(reader.labels().label(row, record), time)
        self._require_times(file, "label_records", reader.mapping.label_time_field, "labels")
        self._require_times(self._events, "records", reader.mapping.time_field, "instances")

    def _require_times(self, file: EventFile, records: str, path: str | None, table: str) -> None:
        query = f"SELECT min(time), max(time) FROM {records} WHERE time < 9e999"
        earliest, latest = self._database.execute(query).fetchone()
        if earliest is not None and (doubt := doubt_days(earliest, latest, path or "")):
            raise SourceError(f"{file.source.name}: {doubt}")
        if earliest is None:
            raise SourceError(
                f"{file.source.name} has no readable time in {path!r}. Set [{table}] time to a "
                "field that holds an ISO time or an epoch."
            )

    def _add_label(self, row: LabelRow | None, time: float) -> None:
        if row is not None and row.id is not None:
            label = None if row.label is None else orjson.dumps(row.label)
            self._database.execute(_LATEST_LABEL, (str(row.id), time, label))

    def _one(self, query: str) -> Any:
        return (self._database.execute(query).fetchone() or (None,))[0]

    def chunks(self, default: Label | None, timeout: float | None) -> Iterator[Stint]:
        settled = math.inf if default is None else self._settled(timeout or 0.0)
        records = self._database.execute("SELECT * FROM records ORDER BY offset")
        labels = self._database.execute("SELECT * FROM label_records ORDER BY time, offset")
        part, label, self.too_recent = records.fetchmany(_CHUNK_RECORDS), labels.fetchone(), 0
        while part:
            following, due = records.fetchmany(_CHUNK_RECORDS), []
            times = np.array([time for _, time, _ in [*part, *following]], np.float64)
            end = ascending(times)[len(part) - 1]
            while label and label[1] < end:
                due.append(_record(label))
                label = labels.fetchone()
            truths = self._truths(part[0][0], part[-1][0], default, settled)
            yield Stint(list(map(_record, part)), due, truths)
            part = following
        while label:
            yield Stint(
                [], [_record(each) for each in (label, *islice(labels, _CHUNK_RECORDS))], {}
            )
            label = labels.fetchone()

    def _settled(self, timeout: float) -> float:
        """The time of the last row whose label, if it has one, is sure to be in the file."""
        ends = [self._end(table, timeout) for table in ("records", "label_records")]
        longest = self._one("SELECT max(labels.time - rows.time) FROM rows JOIN labels USING (id)")
        wait = timeout if longest is None else min(timeout, longest)
        return float(max((end for end in ends if end is not None), default=math.inf) - wait)

    def _end(self, table: str, timeout: float) -> float | None:
        """A file's latest time, but for any tenth or less that lies beyond a gap of `timeout`."""
        times = f"FROM {table} WHERE time < 9e999"
        skipped = max(self._one(f"SELECT count(*) {times}") * 9 // 10 - 1, 0)
        end: float | None = None
        query = f"SELECT time {times} ORDER BY time LIMIT -1 OFFSET ?"
        for (time,) in self._database.execute(query, (skipped,)):
            if end is not None and time - end > timeout:
                break
            end = time
        return end

    def _truths(
        self, first: int, last: int, default: Label | None, settled: float
    ) -> dict[tuple[int, int], Label | None]:
        truths: dict[tuple[int, int], Label | None] = {}
        for offset, index, time, own, later in self._database.execute(_TRUTHS, (first, last)):
            recent = own is None and time is not None and time > settled
            self.too_recent += recent
            label = later or own
            truths[offset, index] = None if recent else orjson.loads(label) if label else default
        return truths


def _record(row: tuple[int, float, bytes]) -> Record:
    return Record(0, row[0], None, row[2])


def for_label_file(mapping: EventMapping, file: EventFile) -> EventMapping:
    """`mapping` with the labels' paths spelt out, so that they do not follow the instances'."""
    constant = mapping.label_constant is not None
    mapping = replace(
        mapping,
        label_time_field=mapping.label_time_field or mapping.time_field,
        label_value_field=None if constant else mapping.label_value_field or mapping.label_field,
    )
    return replace(mapping, label_decode=None, label_envelope=None) if file.is_table else mapping

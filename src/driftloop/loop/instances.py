"""Takes instances from records to the engine, and its decisions to the outbox."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from typing import Any

import numpy as np

from driftloop.encoding.classes import NO_LABEL
from driftloop.encoding.features import FeatureEncoder
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Ints
from driftloop.labelling.engine import Asked
from driftloop.loop.labels import LabelDesk
from driftloop.loop.lookback import Lookback
from driftloop.loop.outputs import MAX_ROW_BYTES, Outbox, shortened
from driftloop.loop.runs import Ids, Run
from driftloop.loop.scanning import Scanner
from driftloop.reading.mapping import Reader
from driftloop.reading.records import RecordLike, decode, origin_of

# Chunks that stay in the processor's cache, yet spread the cost of each call to the engine.
_CHUNK_RECORDS = 1024
_CHUNK_BYTES = 2**20
_CHUNK_ROWS = 512
_CHUNK_PROBABILITIES = 2**17
# If the scanner takes this many records before an odd one, it is tried again this many later.
_GOOD_RUN = 32


class Intake:
    """Ordinary records are scanned in bulk; any other is read row by row, with the same result."""

    def __init__(self, desk: LabelDesk, reader: Reader, outbox: Outbox) -> None:
        self._desk, self._reader, self._outbox = desk, reader, outbox
        self._learner = learner = desk.learner
        self.lookback = Lookback(learner.engine.model.lookback)
        scannable = reader.standard_events and type(learner.features) is FeatureEncoder
        self._scanner = Scanner(learner.features, learner.classes) if scannable else None
        self._pending: list[tuple[Any, ...]] = []

    def read(self, topic: str, records: Iterable[RecordLike]) -> None:
        remaining = iter(records)
        while batch := list(islice(remaining, _CHUNK_RECORDS)):
            values = [record.value or b"" for record in batch]
            sizes, start = [0, *accumulate(map(len, values))], 0
            while start < len(batch):
                stop = max(bisect_right(sizes, sizes[start] + _CHUNK_BYTES) - 1, start + 1)
                taken = self._scan(batch[start:stop], values[start:stop])
                if taken >= _GOOD_RUN:
                    stop = min(stop, start + taken + _GOOD_RUN)
                for record in batch[start + taken : stop]:
                    self._read_record(topic, record)
                self._flush()
                start = stop

    def _scan(self, records: Sequence[RecordLike], values: list[bytes]) -> int:
        taken, run = self._scanner.scan(records, values) if self._scanner else (0, None)
        awaited = self._desk.waiting.by_id
        if run is None or (awaited and any(map(awaited.__contains__, map(str, run.ids.values)))):
            return 0
        step, count = _CHUNK_PROBABILITIES // max(len(self._learner.classes), 1), len(run.keys)
        for start in range(0, count, step):
            self._arrive(run if count <= step else run.part(slice(start, start + step)))
        return taken

    def _read_record(self, topic: str, record: RecordLike) -> None:
        value = decode(record)
        rows = value if type(value) is list else (value,)
        bulky = len(record.value or b"") > MAX_ROW_BYTES * len(rows)
        for index, row in enumerate(rows):
            try:
                identifier, features, label = self._reader.instance(row, record, index)
                code = self._find_class(label)
                encoded = self._learner.features.encode(features).tobytes()
            except InvalidValue as error:
                origin = origin_of(topic, record, index, row)
                known_as = self._reader.any_id(row, record, of_label=False)
                self._outbox.refuse(error, known_as, record.key, origin, alone=False)
                continue
            kept = shortened(features) if bulky else features
            self._accept((identifier, record.key, record.offset, index, kept, encoded), label, code)

    def _find_class(self, label: Any) -> int | None:
        try:
            return self._learner.classes.find(label)
        except InvalidValue as error:
            raise InvalidValue(str(error), self._reader.label_field) from None

    def _accept(self, row: tuple[Any, ...], label: Any, code: int | None) -> None:
        """Queue a valid row. `code` is None if its label is of a new class."""
        learner, desk, identifier = self._learner, self._desk, str(row[0])
        if learner.features.revision != learner.revision or len(self._pending) == _CHUNK_ROWS:
            self._flush()
            learner.declare()
        early = desk.collect(identifier) if identifier in desk.waiting.by_id else []
        if early and code == NO_LABEL:
            label, code = None, learner.classes.known(early[0].label)
            if code is not None:
                label = early.pop(0).label
        if code is not None and not early:
            self._pending.append((*row, code))
            return
        # A new class must not show in its own row's prediction, so the label follows the row.
        self._flush()
        self._pending.append((*row, NO_LABEL))
        self._flush(ask=False)
        desk.teach(learner.engine.rows_seen - 1, label, early)

    def _flush(self, ask: bool = True) -> None:
        if not self._pending:
            return
        ids, keys, offsets, indexes, features, encoded, codes = zip(*self._pending, strict=True)
        self._pending = []
        rows = np.frombuffer(bytearray().join(encoded)).reshape(len(ids), len(encoded[0]) // 8)
        places = np.array((offsets, indexes), np.int64)
        labels = np.array(codes, np.int32)
        run = Run(rows, labels, Ids.of(list(ids)), list(keys), places[0], places[1], list(features))
        self._arrive(run, ask)

    def _arrive(self, run: Run, ask: bool = True) -> None:
        arrivals = self._learner.engine.arrive(run.rows, run.codes, ask)
        self._desk.index.add(run.ids, arrivals.first, len(run.keys))
        self._outbox.predict(arrivals, run)
        asks = len(arrivals.requests.numbers)
        if asks or self.lookback.size:
            self.lookback.add(run)
        if asks:
            self._ask(arrivals.requests, arrivals.first, run.offsets)

    def _ask(self, asked: Asked, first: int, offsets: Ints) -> None:
        end, numbers, moments = first + len(offsets), asked.numbers.tolist(), asked.at.tolist()
        # A model that was saved elsewhere may ask about a row that this loop never kept.
        rows = [
            self.lookback.row(end - number) if moment - number <= self.lookback.size else None
            for number, moment in zip(numbers, moments, strict=True)
        ]
        self._desk.index.add_requests(
            (row[0], number) for row, number in zip(rows, numbers, strict=True) if row
        )
        self._outbox.ask(asked, rows, offsets[asked.at - first].tolist())

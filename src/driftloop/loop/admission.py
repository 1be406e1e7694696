"""Takes valid rows to the engine, and its decisions to the outbox."""

import zlib

import numpy as np
import orjson

from driftloop.encoding.classes import NO_LABEL
from driftloop.kernels.arrays import Codes, Flags
from driftloop.labelling.engine import Asked
from driftloop.loop.labels import LabelDesk
from driftloop.loop.lookback import Lookback
from driftloop.loop.outputs import Outbox
from driftloop.loop.repeats import Repeats
from driftloop.loop.runs import Run
from driftloop.loop.shift import ShiftWatch

_CHUNK_PROBABILITIES = 2**17


class Admission:
    """Unless it `learns`, rows are only predicted, whatever labels they carry."""

    def __init__(self, desk: LabelDesk, outbox: Outbox, learns: bool) -> None:
        self._desk, self._outbox, self._learner, self.learns = desk, outbox, desk.learner, learns
        self.lookback = Lookback(desk.learner.engine.lookback)
        self.repeats = Repeats(desk.learner.engine.policy.window)
        self.shifts = ShiftWatch()

    def is_awaited(self, run: Run) -> bool:
        awaited = self._desk.waiting.by_id
        return bool(awaited) and any(map(awaited.__contains__, map(str, run.ids.values)))

    def arrive_in_pieces(self, run: Run) -> None:
        step, count = _CHUNK_PROBABILITIES // max(len(self._learner.classes), 1), len(run.keys)
        for start in range(0, count, step):
            part = run if count <= step else run.part(slice(start, start + step))
            self.arrive(part, self.find_repeats(part, part.codes))

    def find_repeats(self, run: Run, codes: Codes) -> Flags | None:
        rows = run.rows
        if not self._learner.has_plain_encoder:
            # Such an encoder's row only says where it keeps the features.
            texts = (orjson.dumps(each, option=orjson.OPT_SORT_KEYS) for each in run.features)
            rows = np.array([[zlib.crc32(text)] for text in texts], float)
        return self.repeats.find(self._learner.engine.rows_seen, run.ids, rows, codes)

    def arrive(self, run: Run, repeats: Flags | None, ask: bool = True) -> None:
        if not self.learns:
            run, repeats = run._replace(codes=np.full_like(run.codes, NO_LABEL)), None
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

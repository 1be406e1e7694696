"""One learner's way through a stream, with a simulated oracle in place of a broker."""

from collections.abc import Iterable
from typing import IO

import numpy as np

from driftloop.encoding.classes import ClassEncoder
from driftloop.errors import InvalidValue, SettingsError, SourceError
from driftloop.evaluation.delays import Duration
from driftloop.evaluation.inputs.mapped import as_rows
from driftloop.evaluation.result import Rejections, Result
from driftloop.evaluation.scores import Scores
from driftloop.kernels.arrays import Codes
from driftloop.labelling.engine import Arrivals
from driftloop.labelling.policy import Policy
from driftloop.learners.spec import LearnerSpec
from driftloop.loop.config import LoopConfig
from driftloop.loop.simulation import Simulation
from driftloop.reading.batch import RowBatch
from driftloop.reading.mapping import OddRow
from driftloop.sources import Batch

MAX_DELAY = 1_000_000


class Evaluation:
    """Feed it rows in order, then take its `result()`.

    Requests are answered `delay` rows later, but for a `drop` share. With `inline`, every row
    brings its own label instead, as with `produce --inline-labels`. `locate_drifts` takes
    smaller steps, so that the curve shows each drift in its own stretch. `records` takes each
    row's prediction as a worker would publish it.
    """

    def __init__(
        self,
        config: LoopConfig | LearnerSpec,
        *,
        delay: int = 0,
        drop: float = 0.0,
        inline: bool = False,
        locate_drifts: bool = False,
        records: IO[bytes] | None = None,
    ) -> None:
        check_timing(delay, drop, inline)
        if isinstance(config, LearnerSpec):
            config = LoopConfig(config.kind, config, Policy(config.share))
        self._duration = delay if isinstance(delay, Duration) else None
        self.truths, self.scores = ClassEncoder(), Scores(0 if self._duration else delay)
        delay = MAX_DELAY if self._duration else delay
        self._locate_drifts, self._records = locate_drifts, records
        self._loop = Simulation(config, self, delay, drop, inline, bool(records), self._duration)
        self.config, self.estimator, self.model_file = (
            config,
            self._loop.estimator,
            self._loop.model_file,
        )
        self._rejections, self._predicted = Rejections(), list[Codes]()

    def feed(self, rows: Batch | Iterable[RowBatch | OddRow]) -> Codes:
        """Each row's prediction, as a code of `self.truths`; -1 if it is null or was rejected."""
        self._predicted = [np.zeros(0, np.int32)]
        self._loop.take_rows("rows", as_rows(rows) if isinstance(rows, Batch) else rows)
        if self._records:
            self._records.writelines(each[1] + b"\n" for each in self._loop.drain().predictions)
        return np.concatenate(self._predicted)

    def most_rows(self) -> int | None:
        return self.scores.rows_to_next_point if self._locate_drifts else None

    def score(
        self, truths: Codes, predictions: Codes, arrivals: Arrivals, known: list[int]
    ) -> None:
        drifts = sum(event["type"] == "drift" for event in self.estimator.model.take_events())
        self.scores.add(truths, predictions, len(self.truths), drifts)
        self.scores.weigh(truths, predictions, arrivals.probabilities, known)
        self._predicted.append(predictions)

    def reject(self, error: InvalidValue) -> None:
        if self.truths.is_full and error.field == self.config.mapping.label_field:
            raise SourceError(f"{error} Name the label's column with --target.") from error
        self._rejections.add(f"Row {self.scores.rows + self._rejections.count + 1:,}", str(error))
        self._predicted.append(np.full(1, -1, np.int32))

    def result(self) -> Result:
        status = self._loop.status()
        status["warnings"] += self.truths.warnings()
        scores = self.scores.summary(self.truths, self.config.positive_label)
        if self._duration:
            scores["delay"], scores["baselines"]["last_label"] = self._duration, None
        return Result.of(
            self.config,
            status,
            self._rejections,
            labels=self._loop.labels_used,
            learn_seconds=self._loop.seconds,
            model=self.estimator,
            **scores,
        )


def check_timing(delay: int, drop: float, inline: bool) -> None:
    if not (0 <= delay <= MAX_DELAY or isinstance(delay, Duration)):
        raise SettingsError(f"delay is {delay}, but must be from 0 to {MAX_DELAY:,} rows.")
    if not 0 <= drop <= 1:
        raise SettingsError(f"drop is {drop}, but must be a share from 0 to 1.")
    if inline and (delay or drop):
        raise SettingsError("Inline labels are neither late nor lost. Leave out delay and drop.")

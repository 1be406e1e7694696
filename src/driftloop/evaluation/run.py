"""One learner's way through a stream, with a simulated oracle in place of a broker."""

from collections.abc import Iterable, Iterator
from time import process_time
from typing import Any

import numpy as np

from driftloop.encoding.columns import Label
from driftloop.encoding.features import ClassEncoder
from driftloop.errors import InvalidValue, SettingsError, SourceError
from driftloop.evaluation.result import Result
from driftloop.evaluation.scores import Scores
from driftloop.kernels.arrays import Codes, Floats2
from driftloop.labelling.engine import Engine
from driftloop.labelling.policy import Policy
from driftloop.labelling.rehearsal import Rehearsal
from driftloop.learners import registry
from driftloop.learners.spec import ACTIVE_KINDS, LearnerSpec
from driftloop.sources import Batch

MAX_DELAY = 1_000_000
# Rows encoded at a time: few enough to be still in the processor's cache when they are learned.
_CHUNK_ROWS = 8192
_SHOWN_REJECTIONS = 3


class Evaluation:
    """Feed it batches in order, then take its `result()`.

    Requests are answered `delay` rows later, but for a `drop` share. With `inline`, every row
    brings its own label instead, as with `produce --inline-labels`. `locate_drifts` takes
    smaller steps, so that the curve shows each drift in its own stretch.
    """

    def __init__(
        self,
        spec: LearnerSpec,
        *,
        delay: int = 0,
        drop: float = 0.0,
        inline: bool = False,
        nominal: Iterable[str] = (),
        locate_drifts: bool = False,
        max_open: int | None = None,
        threshold: float | None = None,
        positive_label: Label | None = None,
    ) -> None:
        _check(delay, drop, inline, threshold, positive_label)
        self.spec, self.estimator = spec, registry.build(spec)
        self.estimator.features.nominal |= frozenset(nominal)
        self._locate_drifts = locate_drifts
        self.truths, self.scores = ClassEncoder(), Scores(delay)
        # Buying every label at once is the same as being given it, which is quicker.
        buys_all = spec.share == 1 and spec.kind not in ACTIVE_KINDS and spec.strategy is None
        self._inline = inline or (buys_all and not delay and not drop and max_open is None)
        window = self.estimator.model.lookback + delay + 1
        policy = Policy(spec.share, max_open=max_open, window=window, threshold=threshold)
        self.engine = Engine(self.estimator.model, policy, spec.seed)
        self._rehearsal = Rehearsal(self.engine, delay, drop, spec.seed)
        self._rehearsal.on_new_class = lambda truth: self.estimator.classes.code(
            self.truths.values[truth]
        )
        self._positive_label = positive_label
        self._seconds = 0.0
        self._rejected = 0
        self._warnings: list[str] = []

    def feed(self, batch: Batch) -> Codes:
        """Each row's prediction, as a code of `self.truths`; -1 if it is null or was rejected."""
        try:
            truths = self.truths.codes(batch.labels).astype(np.int32)
        except InvalidValue as error:
            raise SourceError(f"{error} Name the label's column with --target.") from error
        if self._positive_label is not None:
            self._rehearsal.positive = self.truths.find(self._positive_label)
        predictions = np.full(len(batch), -1, np.int32)
        first_row = self.scores.rows + self._rejected + 1
        for start in range(0, len(batch), _CHUNK_ROWS):
            chunk = batch[start : start + _CHUNK_ROWS]
            for offset, rows in self._encode(chunk, first_row + start):
                place = slice(start + offset, start + offset + len(rows))
                self._learn(rows, truths[place], predictions[place])
        return predictions

    def _encode(self, batch: Batch, first_row: int) -> Iterator[tuple[int, Floats2]]:
        """Blocks of valid rows with their places. Bad rows are passed over, as a worker would."""
        encoder, done = self.estimator.features, 0
        encoder.release(self.engine.held_rows)
        try:
            if isinstance(batch.features, list):
                blocks = encoder.encode_dicts(batch.features)
            else:
                blocks = encoder.encode_columns(batch.features, rows=len(batch))
            for rows in blocks:
                yield done, rows
                done += len(rows)
        except InvalidValue:
            for place, features in enumerate(batch[done:].dicts(), done):
                try:
                    yield place, encoder.encode(features)[np.newaxis]
                except InvalidValue as error:
                    self._rejected += 1
                    if self._rejected <= _SHOWN_REJECTIONS:
                        self._warnings.append(f"Row {first_row + place:,} was rejected. {error}")

    def _learn(self, rows: Floats2, truths: Codes, predictions: Codes) -> None:
        cardinalities = np.asarray(self.estimator.features.cardinalities, np.int32)
        rehearsal, start = self._rehearsal, 0
        play = rehearsal.play_inline if self._inline else rehearsal.play
        while start < len(rows):
            step = self.scores.rows_to_next_point if self._locate_drifts else len(rows)
            stop, began = start + step, process_time()
            for arrivals in play(rows[start:stop], truths[start:stop], cardinalities):
                self._seconds += process_time() - began
                part = slice(start, start + len(arrivals.predictions))
                predictions[part] = rehearsal.as_truths(arrivals)
                drifts = sum(event["type"] == "drift" for event in self.engine.model.take_events())
                scored = truths[part], predictions[part]
                self.scores.add(*scored, len(self.truths), drifts)
                self.scores.weigh(*scored, arrivals.probabilities, rehearsal.bought)
                start, began = part.stop, process_time()

    def result(self) -> Result:
        scores, estimator = self.scores, self.estimator
        status = self.engine.status(estimator.classes.values)
        unknown = dict.fromkeys(("value", "low", "high"))
        return Result(
            learner=self.spec.kind,
            budget=self.spec.share,
            strategy=self.spec.strategy,
            labels=status["model_version"] if self._inline else status["requests"],
            estimated_accuracy=status["estimates"]["accuracy"] or unknown,
            estimates=status["estimates"],
            answer_rate=status["answer_rate"],
            drifts=status["drifts"],
            rejected=self._rejected,
            warnings=self._all_warnings(status),
            model_bytes=status["model_bytes"],
            learn_seconds=self._seconds,
            model=estimator,
            **scores.summary(self.truths, self._positive_label),
        )

    def _all_warnings(self, status: dict[str, Any]) -> list[str]:
        warnings = [*self._warnings, *self.estimator.features.warnings()]
        if self._rejected > _SHOWN_REJECTIONS:
            warnings.append(f"{self._rejected:,} rows were rejected in all.")
        if self._positive_label is not None and self._rehearsal.positive is None:
            warnings.append(f"No row has the positive label {self._positive_label!r}.")
        return warnings + [f"{self.spec.kind} reached its {b} bound." for b in status["bounds"]]


def _check(
    delay: int, drop: float, inline: bool, threshold: float | None, positive: Label | None
) -> None:
    if not 0 <= delay <= MAX_DELAY:
        raise SettingsError(f"delay is {delay}, but must be from 0 to {MAX_DELAY:,} rows.")
    if not 0 <= drop <= 1:
        raise SettingsError(f"drop is {drop}, but must be a share from 0 to 1.")
    if inline and (delay or drop):
        raise SettingsError("Inline labels are neither late nor lost. Leave out delay and drop.")
    if threshold is not None and positive is None:
        raise SettingsError("threshold needs positive_label: the class that it applies to.")

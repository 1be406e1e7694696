"""One learner's way through a stream, with a simulated oracle in place of a broker."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from time import process_time
from typing import IO, Any

import numpy as np

from driftloop.encoding.features import ClassEncoder
from driftloop.errors import InvalidValue, SettingsError, SourceError
from driftloop.evaluation.inputs.mapped import MappedBatch, Place
from driftloop.evaluation.result import Rejections, Result
from driftloop.evaluation.scores import Scores
from driftloop.kernels.arrays import Codes, Floats2
from driftloop.labelling.engine import Arrivals
from driftloop.labelling.policy import Policy
from driftloop.labelling.rehearsal import Rehearsal
from driftloop.learners import registry
from driftloop.learners.spec import ACTIVE_KINDS, LearnerSpec
from driftloop.loop.config import LoopConfig
from driftloop.loop.health import about_features
from driftloop.loop.learner import Learner
from driftloop.loop.outputs import Outbox
from driftloop.loop.runs import Extras, Ids, Run
from driftloop.reading.mapping import Reader
from driftloop.sources import Batch
from driftloop.storage import model_file

MAX_DELAY = 1_000_000
# Rows encoded at a time: few enough to be still in the processor's cache when they are learned.
_CHUNK_ROWS = 8192


class Evaluation:
    """Feed it batches in order, then take its `result()`.

    Requests are answered `delay` rows later, but for a `drop` share. With `inline`, every row
    brings its own label instead, as with `produce --inline-labels`. `locate_drifts` takes
    smaller steps, so that the curve shows each drift in its own stretch. `records` takes each
    row's prediction as a worker would publish it, and needs batches that have their `places`.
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
        spec, estimator = config.learner, registry.build(config.learner)
        self.estimator = estimator
        policy = replace(config.policy, window=estimator.model.lookback + delay + 1)
        self.config = config = replace(config, policy=policy)
        self.truths, self.scores = ClassEncoder(), Scores(delay)
        self._locate_drifts, self._records = locate_drifts, records
        self._outbox = Outbox(config, 0)
        self._learner = Learner(estimator, config, Reader(config.mapping, ""), self._outbox)
        self._rehearsal = Rehearsal(self._learner.engine, delay, drop, spec.seed)
        self._rehearsal.on_new_class = lambda truth: self._learner.code(self.truths.values[truth])
        # Buying every label at once is the same as being given it, which is quicker.
        buys_all = spec.share == 1 and spec.kind not in ACTIVE_KINDS and spec.strategy is None
        at_once = not (delay or drop or records) and policy.max_open is None
        self._inline = inline or (buys_all and at_once)
        self._play = self._rehearsal.play_inline if self._inline else self._rehearsal.play
        if records and config.mapping.explain and not inline:
            self._play = self._rehearsal.play_singly
        self._seconds, self._rejections = 0.0, Rejections()

    def feed(self, batch: Batch) -> Codes:
        """Each row's prediction, as a code of `self.truths`; -1 if it is null or was rejected."""
        try:
            truths = self.truths.codes(batch.labels).astype(np.int32)
        except InvalidValue as error:
            raise SourceError(f"{error} Name the label's column with --target.") from error
        predictions = np.full(len(batch), -1, np.int32)
        first_row = self.scores.rows + self._rejections.count + 1
        for start in range(0, len(batch), _CHUNK_ROWS):
            chunk = batch[start : start + _CHUNK_ROWS]
            for offset, rows in self._encode(chunk, first_row + start):
                done = start + offset
                for arrivals in self._learn(rows, truths[done : done + len(rows)]):
                    part = slice(done, done + len(arrivals.predictions))
                    predictions[part] = self._score(arrivals, truths[part])
                    if self._records and isinstance(batch, MappedBatch):
                        own = rows[done - start - offset :][: len(arrivals.predictions)]
                        self._write(self._records, arrivals, own, batch, part)
                    done = part.stop
        return predictions

    def _encode(self, batch: Batch, first_row: int) -> Iterator[tuple[int, Floats2]]:
        """Blocks of valid rows with their places. Bad rows are passed over, as a worker would."""
        encoder, done = self._learner.features, 0
        self._learner.release_rows()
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
                    if isinstance(features, InvalidValue):
                        raise features from None
                    yield place, encoder.encode(features)[np.newaxis]
                except InvalidValue as error:
                    self._rejections.add(f"Row {first_row + place:,}", str(error))

    def _learn(self, rows: Floats2, truths: Codes) -> Iterator[Arrivals]:
        self._learner.declare()
        cardinalities = np.asarray(self._learner.features.cardinalities, np.int32)
        while len(rows):
            step = self.scores.rows_to_next_point if self._locate_drifts else len(rows)
            began = process_time()
            for arrivals in self._play(rows[:step], truths[:step], cardinalities):
                self._seconds += process_time() - began
                yield arrivals
                began = process_time()
            self._seconds += process_time() - began
            rows, truths = rows[step:], truths[step:]

    def _score(self, arrivals: Arrivals, truths: Codes) -> Codes:
        predictions = self._rehearsal.as_truths(arrivals)
        drifts = sum(e["type"] == "drift" for e in self._learner.engine.model.take_events())
        self.scores.add(truths, predictions, len(self.truths), drifts)
        self.scores.weigh(truths, predictions, arrivals.probabilities, self._rehearsal.bought)
        return predictions

    def _write(
        self, file: IO[bytes], arrivals: Arrivals, rows: Floats2, batch: MappedBatch, part: slice
    ) -> None:
        self._outbox.predict(arrivals, _run(rows, batch.places[part], batch[part].dicts()))
        file.writelines(message[1] + b"\n" for message in self._outbox.drain().predictions)

    def result(self) -> Result:
        learner = self._learner
        status = learner.engine.status(learner.classes.values)
        notes = [*about_features(learner, self.config), *self.truths.warnings()]
        return Result.of(
            self.config,
            status | {"warnings": notes},
            self._rejections,
            labels=status["model_version"] if self._inline else status["requests"],
            learn_seconds=self._seconds,
            model=learner.estimator,
            **self.scores.summary(self.truths, self.config.positive_label),
        )

    def model_file(self) -> bytes:
        learner, config = self._learner, self.config
        version = learner.engine.version
        return model_file.dump(learner.estimator, config.learner, config.signing_key, version)


def _run(rows: Floats2, places: Sequence[Place], features: list[dict[str, Any]]) -> Run:
    ids, offsets, indexes, copied = zip(*places, strict=True)
    nothing, extras = np.zeros(len(ids), np.int64), [Extras(None, each, ()) for each in copied]
    return Run(
        rows=rows,
        codes=np.full(len(ids), -1, np.int32),
        ids=Ids.of(list(ids)),
        keys=[None] * len(ids),
        offsets=np.array(offsets, np.int64),
        indexes=np.array(indexes, np.int64),
        features=features,
        partitions=nothing,
        extras=extras,
    )


def check_timing(delay: int, drop: float, inline: bool) -> None:
    if not 0 <= delay <= MAX_DELAY:
        raise SettingsError(f"delay is {delay}, but must be from 0 to {MAX_DELAY:,} rows.")
    if not 0 <= drop <= 1:
        raise SettingsError(f"drop is {drop}, but must be a share from 0 to 1.")
    if inline and (delay or drop):
        raise SettingsError("Inline labels are neither late nor lost. Leave out delay and drop.")

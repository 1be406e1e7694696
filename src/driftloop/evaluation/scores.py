"""A run's true scores, kept in constant memory however long the stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftloop.encoding.classes import ClassEncoder
from driftloop.encoding.columns import Label
from driftloop.evaluation.ranking import calibration_error, log_loss, ranking
from driftloop.kernels.arrays import Codes, Flags, Floats2
from driftloop.kernels.scores import ACTUAL, BOTH, PREDICTED, Chances, Hits

MAX_POINTS = 200
_FIRST_SPAN = 50


class Stretch(NamedTuple):
    """One stretch of the stream, which ends at `row`."""

    row: int
    accuracy: float | None
    drifts: int


class Scores:
    def __init__(self, delay: int = 0) -> None:
        self.rows = 0
        self._hits, self._chances = Hits(delay), Chances()
        # Rows in a stretch. It doubles, merging pairs, whenever the stretches run out.
        self._span = _FIRST_SPAN
        self._stretches = np.zeros((MAX_POINTS, 3), np.int64)  # scored, correct, drifts

    @property
    def rows_to_next_point(self) -> int:
        return self._span - self.rows % self._span

    def add(self, truths: Codes, predictions: Codes, n_classes: int, drifts: int) -> None:
        """Score the next rows, in which the learner detected `drifts` drifts."""
        self._hits.widen(n_classes)
        self._hits.add(truths, predictions)
        known = truths >= 0
        correct = known & (truths == predictions)
        while len(known):
            cut = self.rows_to_next_point
            self._extend(known[:cut], correct[:cut], drifts if len(known) <= cut else 0)
            known, correct = known[cut:], correct[cut:]

    def weigh(
        self, truths: Codes, predictions: Codes, probabilities: Floats2, classes: Sequence[int]
    ) -> None:
        """Score the probabilities of the rows just added. `classes` gives each column's class."""
        columns = np.full(len(self._hits.classes), -1, np.int32)
        columns[list(classes)] = range(len(classes))
        self._chances.add(truths, predictions, np.ascontiguousarray(probabilities), columns)

    def summary(self, classes: ClassEncoder, positive_label: Label | None) -> dict[str, Any]:
        """The fields of `Scored` that are scores."""
        recall, positive = self.recall(), self._positive(classes.known(positive_label))
        present = [share for share in recall if share is not None]
        roc_auc, precision = (None, None) if positive is None else ranking(self._chances, positive)
        return {
            "delay": self._hits.delay,
            "rows": self.rows,
            "accuracy": self.accuracy,
            "balanced_accuracy": sum(present) / len(present) if present else None,
            "log_loss": log_loss(self._chances),
            "calibration_error": calibration_error(self._chances, positive),
            "positive_label": None if positive is None else classes.texts[positive],
            "roc_auc": roc_auc,
            "average_precision": precision,
            "class_counts": dict(
                zip(classes.texts, self._hits.classes[:, ACTUAL].tolist(), strict=False)
            ),
            "recall": dict(zip(classes.texts, recall, strict=False)),
            "precision": dict(zip(classes.texts, self.precision(), strict=False)),
            "baselines": self.baselines,
            "curve": self.curve(),
        }

    def _positive(self, named: int | None) -> int | None:
        """Of two classes, the one that was named, or else the rarer."""
        counts = self._hits.classes[:, ACTUAL]
        if len(counts) != 2 or not counts.all():
            return None
        return int(counts.argmin()) if named is None else named

    def _extend(self, known: Flags, correct: Flags, drifts: int) -> None:
        counts = (np.count_nonzero(known), np.count_nonzero(correct), drifts)
        self._stretches[self.rows // self._span] += counts
        self.rows += len(known)
        if self.rows == self._span * MAX_POINTS:
            merged = self._stretches[::2] + self._stretches[1::2]
            self._stretches = np.vstack([merged, np.zeros_like(merged)])
            self._span *= 2

    @property
    def scored(self) -> int:
        return int(self._hits.classes[:, ACTUAL].sum())

    @property
    def accuracy(self) -> float | None:
        return _share(self._hits.classes[:, BOTH].sum(), self.scored)

    @property
    def baselines(self) -> dict[str, float | None]:
        return {
            "majority": _share(self._hits.majority_hits, self.scored),
            "last_label": _share(self._hits.last_hits, self.scored),
        }

    def recall(self) -> list[float | None]:
        return [_share(counts[BOTH], counts[ACTUAL]) for counts in self._hits.classes]

    def precision(self) -> list[float | None]:
        return [_share(counts[BOTH], counts[PREDICTED]) for counts in self._hits.classes]

    def curve(self) -> list[Stretch]:
        starts = range(0, self.rows, self._span)
        return [
            Stretch(min(start + self._span, self.rows), _share(correct, scored), drifts)
            for start, (scored, correct, drifts) in zip(
                starts, self._stretches.tolist(), strict=False
            )
        ]


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None

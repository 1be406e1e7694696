"""What a run found."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftloop.evaluation.scores import Stretch
    from driftloop.labelling.estimates import Interval
    from driftloop.learners.base import Estimator

_PYTHON_ONLY = ("curve", "model")
_TWO_CLASSES_ONLY = ("positive_label", "roc_auc", "average_precision")


@dataclass(frozen=True)
class Scored:
    """How well a stream was predicted, over every row that has a label.

    Shares run from 0 to 1, and are None where nothing was scored. `roc_auc` and
    `average_precision` are about `positive_label`, and are None unless there are two classes.
    """

    learner: str
    budget: float
    delay: int
    rows: int
    labels: int
    accuracy: float | None
    balanced_accuracy: float | None
    log_loss: float | None
    calibration_error: float | None
    positive_label: str | None
    roc_auc: float | None
    average_precision: float | None
    recall: dict[str, float | None]
    precision: dict[str, float | None]
    baselines: dict[str, float | None]
    curve: list[Stretch] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The line that `driftloop evaluate --json` prints."""
        left_out = _PYTHON_ONLY + (_TWO_CLASSES_ONLY if self.roc_auc is None else ())
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}


@dataclass(frozen=True)
class Result(Scored):
    """One learner at one budget. `estimates` is what it could tell from the labels it bought."""

    strategy: str | None
    estimated_accuracy: Interval | dict[str, None]
    estimates: dict[str, Any]
    answer_rate: float | None
    drifts: int
    rejected: int
    warnings: list[str]
    model_bytes: int
    learn_seconds: float
    model: Estimator = field(repr=False)

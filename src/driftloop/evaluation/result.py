"""What a run found."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftloop.evaluation.scores import Stretch
    from driftloop.labelling.estimates import Interval
    from driftloop.learners.base import Estimator

_PYTHON_ONLY = ("curve", "model")


@dataclass(frozen=True)
class Result:
    """One learner at one budget. Shares run from 0 to 1, and are None where nothing was scored.

    `accuracy`, `recall` and `precision` are the truth, over every row that has a label.
    `estimates` is what the learner could tell from the labels that it bought.
    """

    learner: str
    budget: float
    strategy: str | None
    rows: int
    labels: int
    accuracy: float | None
    recall: dict[str, float | None]
    precision: dict[str, float | None]
    estimated_accuracy: Interval | dict[str, None]
    estimates: dict[str, Any]
    answer_rate: float | None
    baselines: dict[str, float | None]
    drifts: int
    rejected: int
    warnings: list[str]
    model_bytes: int
    learn_seconds: float
    curve: list[Stretch] = field(repr=False)
    model: Estimator = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The line that `driftloop evaluate --json` prints."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _PYTHON_ONLY}

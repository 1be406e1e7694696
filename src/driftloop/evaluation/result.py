"""What a run found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from driftloop.encoding.classes import class_key
from driftloop.evaluation.delays import Duration

if TYPE_CHECKING:
    from driftloop.evaluation.scores import Stretch
    from driftloop.labelling.estimates import Interval
    from driftloop.learners.base import Estimator
    from driftloop.loop.config import LoopConfig

_SHOWN_REJECTIONS = 3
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
    class_counts: dict[str, int]
    recall: dict[str, float | None]
    precision: dict[str, float | None]
    baselines: dict[str, float | None]
    curve: list[Stretch] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The line that `driftloop evaluate --json` prints."""
        left_out = _PYTHON_ONLY + (_TWO_CLASSES_ONLY if self.roc_auc is None else ())
        line = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in left_out}
        return line | {"delay": str(self.delay)} if isinstance(self.delay, Duration) else line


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

    @classmethod
    def of(
        cls, config: LoopConfig, status: dict[str, Any], rejections: Rejections, **scores: Any
    ) -> Result:
        """From a loop's or an engine's `status`, and the fields that only the truth can give."""
        spec, positive = config.learner, config.positive_label
        warnings = [*rejections.warnings(), *status["warnings"]]
        if positive is not None and class_key(positive) not in map(class_key, scores["recall"]):
            warnings.append(f"No row has the positive label {positive!r}.")
        estimated = status["estimates"]["accuracy"] or dict.fromkeys(("value", "low", "high"))
        return cls(
            learner=spec.kind,
            budget=spec.share,
            strategy=spec.strategy,
            estimated_accuracy=estimated,
            rejected=rejections.count,
            warnings=warnings + [f"{spec.kind} reached its {b} bound." for b in status["bounds"]],
            **{key: status[key] for key in ("estimates", "answer_rate", "drifts", "model_bytes")},
            **scores,
        )


class Rejections:
    """Counts what a worker would dead-letter, and keeps the first few reasons."""

    def __init__(self) -> None:
        self.count = 0
        self._shown: list[str] = []

    def add(self, what: str, why: str) -> None:
        self.count += 1
        if self.count <= _SHOWN_REJECTIONS:
            self._shown.append(f"{what} was rejected. {why}")

    def warnings(self) -> list[str]:
        more = self.count > _SHOWN_REJECTIONS
        return self._shown + [f"{self.count:,} rows were rejected in all."] * more


@dataclass(frozen=True)
class Comparison:
    """Runs over one stream.

    Attributes:
        controls: Each result's twin with random labels, if it has one. Empty if none has.
        peers: A retrained batch model at each budget and delay.
        timed: Labels came from a file at their own times, whatever the budget.
    """

    results: Sequence[Result]
    controls: Sequence[Result | None] = ()
    peers: Sequence[Scored] = ()
    timed: bool = False

    @property
    def runs(self) -> list[Scored]:
        return [*self.results, *self.peers]

    @property
    def delays(self) -> list[int]:
        return list(dict.fromkeys(result.delay for result in self.results))

    def at(self, delay: int) -> Comparison:
        pairs = zip(self.results, self.controls, strict=False)
        return replace(
            self,
            results=[result for result in self.results if result.delay == delay],
            controls=[control for result, control in pairs if result.delay == delay],
            peers=[peer for peer in self.peers if peer.delay == delay],
        )

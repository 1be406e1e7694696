"""The tables of an evaluation, for the terminal and the report alike."""

from collections.abc import Callable, Sequence
from typing import Any

from driftloop.evaluation.reporting.choice import budget_of, choose, worthwhile
from driftloop.evaluation.reporting.page import HtmlTable, percent
from driftloop.evaluation.result import Comparison, Result, Scored

NOTHING = "–"
Cells = dict[str, Callable[[Any], str]]


def summary(comparison: Comparison) -> HtmlTable:
    """A line for each run: what it spent, and how often it was right."""
    controls = dict(zip(map(id, comparison.results), comparison.controls, strict=False))
    cells: Cells = {
        "Labels": lambda run: f"{run.labels:,}",
        "Accuracy": lambda run: percent(run.accuracy, 2),
        "Own estimate (95%)": _estimate,
        "Answered": lambda run: percent(getattr(run, "answer_rate", None), 0),
    }
    if any(controls.values()):
        cells["Random labels"] = lambda run: percent(_accuracy(controls.get(id(run))), 2)
        cells["Gain"] = lambda run: _gain(run.accuracy, _accuracy(controls.get(id(run))))
    return _table(comparison, cells)


def probabilities(comparison: Comparison) -> HtmlTable:
    """A line for each run, with the scores that rare classes do not flatter."""
    positive = comparison.results[0].positive_label
    cells: Cells = {"Balanced accuracy": lambda run: percent(run.balanced_accuracy)}
    if positive is not None:
        cells["Recall"] = lambda run: percent(run.recall.get(positive))
        cells["Precision"] = lambda run: percent(run.precision.get(positive))
        cells["ROC AUC"] = lambda run: _decimal(run.roc_auc)
        cells["Average precision"] = lambda run: percent(run.average_precision)
    cells["Log loss"] = lambda run: _decimal(run.log_loss)
    cells["Calibration error"] = lambda run: _decimal(run.calibration_error)
    return _table(comparison, cells)


def about_positive(run: Scored) -> str:
    if run.positive_label is None:
        return ""
    share = run.class_counts[run.positive_label] / sum(run.class_counts.values())
    return f"The positive class is {run.positive_label!r}, which {share:.1%} of the rows have."


def _table(comparison: Comparison, cells: Cells) -> HtmlTable:
    names: Cells = {"Learner": lambda run: run.learner, "Budget": budget_of}
    if len(comparison.delays) > 1:
        names["Delay"] = lambda run: f"{run.delay:,}"
    cells = names | cells
    parts = [comparison.at(delay) for delay in comparison.delays]
    runs = [run for part in parts for run in part.runs]
    chosen = {id(choose(part.results)) for part in parts if worthwhile(part.results)}
    rows = [[cell(run) for cell in cells.values()] for run in runs]
    return HtmlTable(list(cells), rows, marked=[n for n, r in enumerate(runs) if id(r) in chosen])


def baselines(comparison: Comparison) -> list[str]:
    sentences = []
    for delay in comparison.delays:
        found = comparison.at(delay).results[0].baselines
        majority, last = (percent(found[name], 2) for name in ("majority", "last_label"))
        given = f"every label {delay:,} rows late" if delay else "every earlier label"
        sentences.append(
            f"The majority class scores {majority}."
            if found["last_label"] is None
            else f"Given {given}, repeating the last one scores {last}, "
            f"and the majority class {majority}."
        )
    return sentences


def warnings(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(warning for result in results for warning in result.warnings))


def _estimate(run: Scored) -> str:
    if not isinstance(run, Result):
        return NOTHING
    value, low, high = (run.estimated_accuracy.get(part) for part in ("value", "low", "high"))
    if not (isinstance(value, float) and isinstance(low, float) and isinstance(high, float)):
        return "too few labels"
    return f"{value:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def _accuracy(run: Scored | None) -> float | None:
    return run.accuracy if run else None


def _gain(accuracy: float | None, control: float | None) -> str:
    return NOTHING if accuracy is None or control is None else f"{100 * (accuracy - control):+.2f}"


def _decimal(score: float | None) -> str:
    return NOTHING if score is None else f"{score:.3f}"

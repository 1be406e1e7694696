"""The table of an evaluation, for the terminal and the report alike."""

from collections.abc import Sequence

from driftloop.evaluation.page import HtmlTable, percent
from driftloop.evaluation.result import Result


def summary(results: Sequence[Result], controls: Sequence[Result | None]) -> HtmlTable:
    """One line per run. `controls` holds each run's twin with random labelling, if it has one."""
    compared = any(controls)
    header = ["Learner", "Budget", "Labels", "Accuracy", "Own estimate (95%)", "Answered"]
    rows = []
    for result, control in zip(results, controls, strict=True):
        row = [
            result.learner,
            f"{100 * result.budget:g}%",
            f"{result.labels:,}",
            percent(result.accuracy, 2),
            _estimate(result),
            percent(result.answer_rate, 0),
        ]
        rows.append(row + _against_random(result, control) if compared else row)
    return HtmlTable([*header, "Random labels", "Gain"] if compared else header, rows)


def baselines(result: Result) -> str:
    majority, last = (percent(result.baselines[name], 2) for name in ("majority", "last_label"))
    return (
        f"Given every label as late as that, repeating the last one scores {last}, "
        f"and the majority class {majority}."
    )


def warnings(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(warning for result in results for warning in result.warnings))


def _estimate(result: Result) -> str:
    value, low, high = (result.estimated_accuracy.get(part) for part in ("value", "low", "high"))
    if not (isinstance(value, float) and isinstance(low, float) and isinstance(high, float)):
        return "too few labels"
    return f"{value:.1%} ({100 * low:.1f}–{100 * high:.1f})"


def _against_random(result: Result, control: Result | None) -> list[str]:
    if control is None or control.accuracy is None or result.accuracy is None:
        return ["–", "–"]
    return [percent(control.accuracy, 2), f"{100 * (result.accuracy - control.accuracy):+.2f}"]

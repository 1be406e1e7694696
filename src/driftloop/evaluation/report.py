"""The report of `driftloop evaluate`: what do labels buy?"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from driftloop.evaluation.page import (
    COLOURS,
    GREY,
    Chart,
    HtmlTable,
    Section,
    percent,
    plain,
    render,
)
from driftloop.evaluation.result import Result
from driftloop.evaluation.summary import baselines, summary, warnings
from driftloop.sources import Source

_MAX_MARKED_DRIFTS = 100
_ACCURACY_AXIS = {"title": {"text": "Accuracy"}, "tickformat": ".1~%"}


def report(
    source: Source, delay: int, results: Sequence[Result], controls: Sequence[Result | None]
) -> str:
    first = results[0]
    colours = dict(zip(dict.fromkeys(r.learner for r in results), cycle(COLOURS), strict=False))
    timing = f"{delay:,} rows after they were asked for" if delay else "at once"
    lead = (
        f"{source.name}: {first.rows:,} rows. Each was scored by the prediction made when it "
        f"arrived, and labels came {timing}."
    )
    about_table = (
        "Accuracy is the truth, over all rows. The own estimate uses only the labels that the "
        "learner bought, as it must in production. Gain is in points, over the same learner "
        "spending as many labels at random."
    )
    table, notes = summary(results, controls), warnings(results)
    sections = [
        Section("Results", [about_table, table, baselines(first), *notes]),
        Section("Accuracy against budget", [_budget_chart(results, controls, colours)]),
        Section("Accuracy over time", _time_charts(source, results, colours)),
        Section("Recall by class", _recall(results)),
    ]
    return render("What do labels buy?", lead, sections)


def _budget_chart(
    results: Sequence[Result], controls: Sequence[Result | None], colours: dict[str, str]
) -> Chart:
    traces: list[dict[str, Any]] = []
    for learner, colour in colours.items():
        for runs, suffix, dash in ((results, "", "solid"), (controls, ", random labels", "dot")):
            points = sorted(
                (run.labels / run.rows, run.accuracy or 0)
                for run in runs
                if run and run.learner == learner
            )
            if points:
                x, y = zip(*points, strict=True)
                line = {"color": colour, "dash": dash}
                name = plain(learner + suffix)
                traces.append({"x": x, "y": y, "name": name, "mode": "lines+markers", "line": line})
    span = [0, 1.05 * max(result.labels / result.rows for result in results)]
    for key, name, dash in (("last_label", "Last label", "dash"), ("majority", "Majority", "dot")):
        level, thin = [results[0].baselines[key]] * 2, {"color": GREY, "dash": dash, "width": 1}
        traces.append({"x": span, "y": level, "name": name, "mode": "lines", "line": thin})
    budget_axis = {"title": {"text": "Share of rows labelled"}, "tickformat": ".1~%"}
    return Chart(traces, {"xaxis": budget_axis, "yaxis": _ACCURACY_AXIS})


def _time_charts(
    source: Source, results: Sequence[Result], colours: dict[str, str]
) -> list[str | Chart]:
    known = [row for row in source.drifts[: _MAX_MARKED_DRIFTS + 1] if row < results[0].rows]
    known = known if len(known) <= _MAX_MARKED_DRIFTS else []
    upright: dict[str, Any] = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    style = {"color": GREY, "width": 1, "dash": "dot"}
    shapes = [upright | {"x0": int(row), "x1": int(row), "line": style} for row in known]
    about = "Triangles mark stretches in which the learner detected a drift."
    parts: list[str | Chart] = [about + (" Dotted lines are the true drifts." if known else "")]
    for budget in dict.fromkeys(result.budget for result in results):
        traces = [
            trace
            for result in results
            if result.budget == budget
            for trace in _curve(result, colours[result.learner])
        ]
        row_axis = {"title": {"text": f"Row, at a budget of {100 * budget:g}%"}}
        layout = {"xaxis": row_axis, "yaxis": _ACCURACY_AXIS, "shapes": shapes, "showlegend": True}
        parts.append(Chart(traces, layout))
    return parts


def _curve(result: Result, colour: str) -> list[dict[str, Any]]:
    name, drifted = plain(result.learner), [point for point in result.curve if point.drifts]
    line = {"mode": "lines", "name": name, "line": {"color": colour, "width": 1.5}}
    marks = {
        "mode": "markers",
        "name": f"{name}: drift",
        "showlegend": False,
        "marker": {"color": colour, "symbol": "triangle-down", "size": 9},
    }
    return [
        style | {"x": [p.row for p in points], "y": [p.accuracy for p in points]}
        for style, points in ((line, result.curve), (marks, drifted))
    ]


def _recall(results: Sequence[Result]) -> list[str | HtmlTable | Chart]:
    names = [f"{result.learner}, {100 * result.budget:g}%" for result in results]
    classes = sorted(results[0].recall, key=lambda name: (len(name) * name.isdigit(), name))
    bars = [
        {
            "type": "bar",
            "name": plain(name),
            "x": [plain(label) for label in classes],
            "y": [result.recall[label] for label in classes],
        }
        for name, result in zip(names, results, strict=True)
    ]
    recall_axis = {"title": {"text": "Recall"}, "tickformat": ".0%", "range": [0, 1]}
    layout = {"xaxis": {"type": "category", "title": {"text": "Class"}}, "yaxis": recall_axis}
    rows = [
        [label, *(f"{percent(r.recall[label])} / {percent(r.precision[label])}" for r in results)]
        for label in classes
    ]
    return [Chart(bars, layout), "Recall / precision:", HtmlTable(["Class", *names], rows)]

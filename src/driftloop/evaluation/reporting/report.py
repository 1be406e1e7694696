"""The report of `driftloop evaluate`: what do labels buy?"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from driftloop.evaluation.reporting import summary
from driftloop.evaluation.reporting.choice import advice, budget_of, choose, criterion, when
from driftloop.evaluation.reporting.page import (
    COLOURS,
    GREY,
    Chart,
    HtmlTable,
    Section,
    percent,
    plain,
    render,
)
from driftloop.evaluation.result import Comparison, Result, Scored
from driftloop.sources import Source

_MAX_MARKED_DRIFTS = 100
_LEARNER_COLOURS, _PEER_COLOUR = (*COLOURS[:-1], "#5b3a8e"), COLOURS[-1]
_ABOUT_ACCURACY = (
    "Accuracy is the truth, over all rows; one that comes before the first label counts as wrong. "
    "The own estimate uses only the labels that the learner "
    "had, as it must in production."
)
_ABOUT_GAIN = " Gain is in points, over the same learner spending as many labels at random."
_ABOUT_PEER = (
    " LightGBM buys its labels at random, and is retrained each time they grow by a tenth."
)
_ABOUT_PROBABILITIES = (
    "Balanced accuracy is the mean recall of the classes. Lower is better for log loss and for "
    "calibration error, the mean gap between a probability and how often it comes true. "
)

Part = str | HtmlTable | Chart
Colours = dict[str, str]
Trace = dict[str, Any]


def report(source: Source, comparison: Comparison) -> str:
    results, delays = comparison.results, comparison.delays
    colours = dict(
        zip(dict.fromkeys(r.learner for r in results), cycle(_LEARNER_COLOURS), strict=False)
    )
    colours |= {peer.learner: _PEER_COLOUR for peer in comparison.peers}
    timing = "at their own times" if comparison.timed else " or ".join(map(when, delays))
    lead = (
        f"{source.name}: {results[0].rows:,} rows. Each was scored by the prediction made when it "
        f"arrived, and labels came {timing}."
    )
    about = _ABOUT_ACCURACY + _ABOUT_GAIN * any(comparison.controls)
    about += _ABOUT_PEER * bool(comparison.peers)
    accuracy: list[Part] = [about, summary.summary(comparison), *summary.baselines(comparison)]
    about = _ABOUT_PROBABILITIES + summary.about_positive(results[0])
    title = _capital(criterion(results[0]).title)
    sections = [
        Section("The choice", advice(comparison), prominent=True),
        Section("Warnings", summary.warnings(results)),
        Section("Results", accuracy),
        Section("Rare classes and probabilities", [about, summary.probabilities(comparison)]),
        Section(f"{title} against budget", list(_budget_charts(comparison, colours))),
        Section(f"{title} against delay", list(_delay_chart(comparison, colours))),
        Section("Accuracy over time", list(_time_charts(source, comparison, colours))),
        Section("Recall by class", list(_recall(comparison, colours))),
    ]
    return render("What do labels buy?", lead, [each for each in sections if each.parts])


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _share_axis(title: str) -> dict[str, Any]:
    return {"title": {"text": plain(_capital(title))}, "tickformat": ".1~%"}


def _line(name: str, points: Sequence[tuple[float, float]], colour: str, dash: str) -> Trace:
    x, y = zip(*sorted(points), strict=True)
    marker = {"size": 8, "symbol": "circle" if dash == "solid" else "circle-open"}
    style = {"mode": "lines+markers", "line": {"color": colour, "dash": dash}, "marker": marker}
    return {"x": x, "y": y, "name": plain(name), **style}


def _budget_charts(whole: Comparison, colours: Colours) -> Iterator[Chart]:
    for delay in () if whole.timed else whole.delays:
        comparison = whole.at(delay)
        first, traces = comparison.results[0], []
        by = criterion(first)
        kinds = (comparison.runs, "", "solid"), (comparison.controls, ", random labels", "dot")
        for learner, colour in colours.items():
            for runs, suffix, dash in kinds:
                if own := [run for run in runs if run and run.learner == learner]:
                    points = [(run.labels / run.rows, by.of(run)) for run in own]
                    traces.append(_line(learner + suffix, points, colour, dash))
        span = [0, 1.05 * max(run.labels / run.rows for run in comparison.runs)]
        levels = [("Majority" if by.field == "accuracy" else "Chance", by.floor, "dot")]
        if by.field == "accuracy":
            levels.append(("Last label", first.baselines["last_label"] or 0, "dash"))
        for name, level, dash in levels:
            thin = {"color": GREY, "dash": dash, "width": 1}
            traces.append(
                {"x": span, "y": [level] * 2, "name": name, "mode": "lines", "line": thin}
            )
        axes = {"xaxis": _share_axis("share of rows labelled"), "yaxis": _share_axis(by.title)}
        yield Chart(traces, axes, _timing(whole, delay))


def _timing(comparison: Comparison, delay: int) -> str:
    return f"Labels {when(delay)}" if len(comparison.delays) > 1 else ""


def _delay_chart(comparison: Comparison, colours: Colours) -> Iterator[Chart]:
    if len(comparison.delays) < 2:
        return
    chosen = choose(comparison.at(max(comparison.delays)).results)
    by, traces = criterion(chosen), []
    for learner, colour in colours.items():
        if own := _nearest_budget(comparison.runs, learner, chosen.budget):
            points = [(run.delay, by.of(run)) for run in own]
            traces.append(_line(f"{learner}, {budget_of(own[0])}", points, colour, "solid"))
    late = {"title": {"text": "Rows by which labels are late"}}
    yield Chart(traces, {"xaxis": late, "yaxis": _share_axis(by.title), "showlegend": True})


def _nearest_budget(runs: Sequence[Scored], learner: str, budget: float) -> list[Scored]:
    """A learner's runs at `budget`, or at its nearest: each has its own unless one is given."""
    own = [run for run in runs if run.learner == learner]
    nearest = min((run.budget for run in own), key=lambda each: abs(each - budget), default=None)
    return [run for run in own if run.budget == nearest]


def _time_charts(source: Source, comparison: Comparison, colours: Colours) -> Iterator[Part]:
    rows = comparison.results[0].rows
    known = [row for row in source.drifts[: _MAX_MARKED_DRIFTS + 1] if row < rows]
    known = known if len(known) <= _MAX_MARKED_DRIFTS else []
    upright: Trace = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    style = {"color": GREY, "width": 1, "dash": "dot"}
    shapes = [upright | {"x0": int(row), "x1": int(row), "line": style} for row in known]
    about = "Triangles mark stretches in which the learner detected a drift."
    yield about + (" Dotted lines are the true drifts." if known else "")
    for delay, budget in dict.fromkeys((run.delay, run.budget) for run in comparison.results):
        runs = [run for run in comparison.at(delay).runs if run.budget == budget]
        # The peer comes last, and is drawn first so that it hides no learner.
        runs.sort(key=lambda run: isinstance(run, Result))
        traces = [trace for run in runs for trace in _curve(run, colours[run.learner])]
        title = f"A budget of {budget_of(runs[0])}, with labels {when(delay)}"
        axes = {"xaxis": {"title": {"text": "Row"}}, "yaxis": _share_axis("accuracy")}
        layout = {**axes, "shapes": shapes, "showlegend": True}
        yield Chart(traces, layout, "" if comparison.timed else title)


def _curve(run: Scored, colour: str) -> list[Trace]:
    name, drifted = plain(run.learner), [point for point in run.curve if point.drifts]
    width = 1.5 if isinstance(run, Result) else 1
    line = {"mode": "lines", "name": name, "line": {"color": colour, "width": width}}
    marks = {
        "mode": "markers",
        "name": f"{name}: drift",
        "showlegend": False,
        "marker": {"color": colour, "symbol": "triangle-down", "size": 9},
    }
    return [
        style | {"x": [p.row for p in points], "y": [p.accuracy for p in points]}
        for style, points in ((line, run.curve), (marks, drifted))
    ]


def _recall(whole: Comparison, colours: Colours) -> Iterator[Part]:
    classes = sorted(whole.results[0].recall, key=lambda name: (len(name) * name.isdigit(), name))
    for delay in whole.delays:
        comparison = whole.at(delay)
        budget = choose(comparison.results).budget
        bars = [
            {
                "type": "bar",
                "name": plain(f"{run.learner}, {budget_of(run)}"),
                "marker": {"color": colour},
                "x": [plain(label) for label in classes],
                "y": [run.recall.get(label) for label in classes],
            }
            for learner, colour in colours.items()
            for run in _nearest_budget(comparison.runs, learner, budget)
        ]
        axes = {
            "xaxis": {"type": "category", "title": {"text": "Class"}},
            "yaxis": _share_axis("recall") | {"range": [0, 1]},
        }
        yield Chart(bars, {**axes, "showlegend": True}, _timing(whole, delay))
        yield "Recall / precision:"
        yield _recall_table(comparison.runs, classes)


def _recall_table(runs: Sequence[Scored], classes: list[str]) -> HtmlTable:
    rows = [
        [name, *(f"{percent(r.recall.get(name))} / {percent(r.precision.get(name))}" for r in runs)]
        for name in classes
    ]
    return HtmlTable(["Class", *(f"{run.learner}, {budget_of(run)}" for run in runs)], rows)

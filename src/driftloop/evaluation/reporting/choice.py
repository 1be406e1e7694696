"""Which learner and budget to choose, in a sentence."""

from collections.abc import Sequence
from typing import NamedTuple

from driftloop.evaluation.delays import Duration
from driftloop.evaluation.result import Comparison, Result, Scored

# Scores this close to the best are as good as it, and the cheapest of them is chosen.
TOLERANCE = 0.01
# Below this share, always predicting the other class is too accurate for accuracy to tell much.
RARE_SHARE = 0.2


class Criterion(NamedTuple):
    field: str
    title: str
    # What it comes to with no model, and the words for that.
    floor: float
    floor_title: str

    def of(self, run: Scored) -> float:
        return getattr(run, self.field) or 0.0


def criterion(run: Scored) -> Criterion:
    """Average precision where one of two classes is rare, and otherwise accuracy."""
    if run.positive_label is not None:
        share = run.class_counts[run.positive_label] / sum(run.class_counts.values())
        if share < RARE_SHARE:
            title = f"average precision for {run.positive_label!r}"
            return Criterion("average_precision", title, share, "ranking the rows at random")
    floor = run.baselines["majority"] or 0.0
    return Criterion("accuracy", "accuracy", floor, "always predicting the commonest class")


def choose(results: Sequence[Result]) -> Result:
    """Of runs at one delay, the lowest budget that is about as good as any, and its best run."""
    score = criterion(results[0]).of
    good = [run for run in results if score(run) >= max(map(score, results)) - TOLERANCE]
    return min(good, key=lambda run: (run.budget, -score(run)))


def worthwhile(results: Sequence[Result]) -> bool:
    by = criterion(results[0])
    return max(map(by.of, results)) > by.floor + TOLERANCE


def advice(comparison: Comparison) -> list[str]:
    """A choice for each delay."""
    delays = comparison.delays
    if comparison.results[0].accuracy is None:
        return ["No row has a label to score, so there is nothing to choose by."]
    return [
        (f"With labels {when(delay)}, choose " if len(delays) > 1 else "Choose ")
        + _choice(comparison.at(delay))
        for delay in delays
    ]


def when(delay: int) -> str:
    if isinstance(delay, Duration):
        return f"{delay} late"
    return f"{delay:,} row{'s' * (delay != 1)} late" if delay else "at once"


def budget_of(run: Scored) -> str:
    return f"{100 * run.budget:g}%"


def _choice(comparison: Comparison) -> str:
    results = comparison.results
    by, chosen = criterion(results[0]), choose(results)
    best = max(results, key=by.of)
    if not worthwhile(results):
        why = (
            f"none of these learners: the best {by.title}, {by.of(best):.1%} from {_named(best)}, "
            f"does not beat the {by.floor:.1%} of {by.floor_title} by over a point."
        )
        return why + _against_peer(best, comparison.peers, by)
    why = f"{_named(chosen)}: its {by.title}, {by.of(chosen):.1%}, "
    cheaper = [run for run in results if run.budget < chosen.budget]
    if by.of(best) > by.of(chosen):
        why += f"is within a point of the best, {by.of(best):.1%}, which takes {_named(best)}."
    elif others := cheaper or [run for run in results if run is not chosen]:
        rival = max(others, key=by.of)
        why += f"is the highest, against {by.of(rival):.1%} for {_named(rival)}."
    else:
        why += f"beats the {by.floor:.1%} of {by.floor_title}."
    return why + _against_peer(chosen, comparison.peers, by)


def _named(run: Scored) -> str:
    return f"{run.learner} with a budget of {budget_of(run)}"


def _against_peer(run: Scored, peers: Sequence[Scored], by: Criterion) -> str:
    peer = next((peer for peer in peers if peer.budget == run.budget), None)
    if peer is None:
        return ""
    lead = by.of(run) - by.of(peer)
    verdict = "better" if lead < -TOLERANCE else "worse" if lead > TOLERANCE else "about as well"
    return f" At {budget_of(run)}, a retrained LightGBM does {verdict}, with {by.of(peer):.1%}."

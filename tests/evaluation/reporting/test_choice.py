from dataclasses import replace

import pytest

from driftloop import evaluate
from driftloop.evaluation.reporting.choice import advice
from driftloop.evaluation.result import Comparison


@pytest.fixture(scope="module")
def run():
    base = evaluate("sea", "vfdt", rows=200)

    def make(learner, budget, accuracy, **changes):
        fields = {"baselines": {"majority": 0.6, "last_label": 0.5}} | changes
        return replace(base, learner=learner, budget=budget, accuracy=accuracy, **fields)

    return make


def test_the_cheapest_run_within_a_point_of_the_best_is_chosen(run):
    runs = [run("hat", 0.02, 0.85), run("hat", 0.05, 0.893), run("vfdt", 0.05, 0.895)]
    (sentence,) = advice(Comparison([*runs, run("hat", 0.1, 0.9)], peers=[run("x", 0.05, 0.92)]))
    assert sentence.startswith("Choose vfdt with a budget of 5%") and "90.0%" in sentence
    assert "LightGBM does better, with 92.0%" in sentence


def test_a_rare_class_is_judged_by_average_precision(run):
    rare = {"positive_label": "1", "class_counts": {"0": 990, "1": 10}}
    runs = [
        run("hat", 0.1, 0.99, average_precision=0.2, **rare),
        run("vfdt", 0.1, 0.97, average_precision=0.6, **rare),
    ]
    assert advice(Comparison(runs))[0].startswith("Choose vfdt with a budget of 10%: its average")


def test_each_delay_has_its_own_choice_which_may_be_none(run):
    prompt, late = advice(Comparison([run("hat", 0.1, 0.9), run("hat", 0.1, 0.6, delay=1000)]))
    assert prompt.startswith("With labels at once, choose hat")
    assert late.startswith("With labels 1,000 rows late, choose none")

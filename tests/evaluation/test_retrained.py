import numpy as np
import pytest

from driftloop.evaluation import retrained
from driftloop.evaluation.retrained import Retrained
from driftloop.sources import Batch
from driftloop.sources.base import categories


def play(run, rows, labels, size=700):
    for start in range(0, len(rows), size):
        run.feed(Batch(rows[start : start + size], categories(labels[start : start + size])))
    return run.result()


@pytest.mark.parametrize("delay", [0, 300])
def test_a_fit_has_only_labels_that_have_come_and_only_the_latest(delay, monkeypatch):
    monkeypatch.setattr(retrained, "MAX_LABELS", 200)
    gaps, sizes = [], []

    def fit(frame, labels):
        sizes.append(len(frame))

        def predict(rows):
            gaps.append(rows["n"].min() - frame["n"].max())
            return np.full((len(rows), 2), 0.5)

        return predict

    rows, labels = [{"n": n} for n in range(6000)], [n % 2 for n in range(6000)]
    found = play(Retrained(fit, budget=0.2, delay=delay), rows, labels)
    assert min(gaps) == delay + 1 and max(sizes) == 200 and 20 < len(sizes) < 50
    assert found.labels == pytest.approx(1200, abs=100) and found.rows == 6000


def test_lightgbm_learns_from_numbers_categories_times_and_tags():
    rng = np.random.default_rng(0)
    rows = [
        {
            "amount": str(round(rng.random(), 3)),
            "card": {"country": str(rng.choice(["nz", "au"]))},
            "time": f"2026-01-{rng.integers(1, 29):02}T{rng.integers(24):02}:00:00",
            "tags": ["rush"] * int(rng.integers(2)),
        }
        for _ in range(2500)
    ]
    rules = [
        lambda row: float(row["amount"]) > 0.5,
        lambda row: row["card"]["country"],
        lambda row: int(row["time"][11:13]) // 8,
        lambda row: len(row["tags"]),
    ]
    for rule in rules:
        found = play(Retrained(budget=0.08), rows, list(map(rule, rows)))
        assert np.mean([point.accuracy for point in found.curve[-10:]]) > 0.95

import pytest

from driftloop.evaluation.api import evaluate
from tests.support.trees import compiled_only

# Test-then-train with MOA 2024.07, in %.
MOA = {
    ("electricity", "vfdt"): 79.20,
    ("electricity", "vfdt-adwin"): 83.49,
    ("electricity", "hat"): 83.39,
    ("nslkdd", "vfdt"): 97.72,
    ("nslkdd", "vfdt-adwin"): 97.85,
    ("nslkdd", "hat"): 97.71,
}


@compiled_only
@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(("dataset", "learner"), MOA)
def test_a_tree_is_at_most_a_point_below_moas(dataset, learner):
    assert 100 * evaluate(dataset, learner).accuracy >= MOA[dataset, learner] - 1

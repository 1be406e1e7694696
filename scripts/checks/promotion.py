"""How often does `promote = "auto"` promote an equal challenger, and one five points better?

    python -m scripts.checks.promotion [--runs 200]

The engine, its budget and audit, and the test are the real ones. The two models are stand-ins that
read their guesses from the row, so that their accuracies are known: the champion's is 85%, and they
err independently. The champion asks about rows that it gets wrong more often than others, which
would favour the challenger if the labels were not weighted. The test is looked at every 250 rows.
"""

import argparse

import numpy as np

from driftloop.kernels.arrays import Floats
from driftloop.kernels.jit.state import method
from driftloop.kernels.labelling.requests import UNCERTAIN, Requests
from driftloop.kernels.model import Model
from driftloop.labelling.engine import Engine
from driftloop.labelling.policy import Policy
from driftloop.loop.challengers.models import ALPHA

ACCURACY = 0.85
STEP = 250


class Scripted(Model):
    """A row is the champion's guess, the challenger's, and whether the champion doubts."""

    column: int

    def __init__(self, column: int) -> None:
        self.column = column

    @method
    def predict(self, row: Floats, out: Floats) -> None:
        out[0], out[1] = 1.0 - row[self.column], row[self.column]

    @method
    def learn(self, row: Floats, label: int) -> bool:
        return False

    @method
    def reset(self) -> None:
        pass

    @method
    def consider(self, requests: Requests, number: int, row: Floats, probabilities: Floats) -> None:
        if row[2] or requests.share >= 1:
            requests.ask(number, UNCERTAIN)


def is_promoted(advantage: float, budget: float, rows: int, seed: int) -> bool:
    rng, models = np.random.default_rng(seed), [Scripted(0), Scripted(1)]
    truths = rng.integers(0, 2, rows)
    wrong = rng.random((rows, 2)) > (ACCURACY, ACCURACY + advantage)
    doubts = rng.random(rows) < np.where(wrong[:, 0], 0.3, 0.03)
    table = np.column_stack([truths[:, np.newaxis] ^ wrong, doubts]).astype(float)
    engine = Engine(models[0], Policy(budget, window=STEP), seed)
    engine.declare(np.zeros(3, np.int32), 2)
    engine.set_models(models, 0)
    for start in range(0, rows, STEP):
        asked = engine.arrive(table[start : start + STEP]).requests.numbers
        engine.answer(asked, truths[asked])
        if engine.core.challengers.test.wealth[1].sum() >= 1 / ALPHA:
            return True
    return False


def share_promoted(advantage: float, budget: float, rows: int, runs: int) -> float:
    return sum(is_promoted(advantage, budget, rows, seed) for seed in range(runs)) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print("| Budget | Rows | Equal promoted | Five points better promoted |\n" + "|--:" * 4 + "|")
    for budget, rows in ((1, 2000), (1, 5000), (0.1, 40_000), (0.1, 100_000)):
        equal, better = (share_promoted(gain, budget, rows, runs) for gain in (0.0, 0.05))
        print(f"| {budget:g} | {rows:,} | {equal:.1%} | {better:.1%} |", flush=True)


if __name__ == "__main__":
    main()

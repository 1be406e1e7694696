"""The committee against retrained batch models, on business tables and on text.

    python -m scripts.benchmarks business FOLDER tables text embedding

FOLDER holds bank, adult, amazon, sms and banking77, each as NAME.csv.xz with the label last.
Each study prints a Markdown table of means over seeds, every row scored on arrival.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from driftloop import evaluate
from driftloop.evaluation.result import Scored
from driftloop.settings import Settings
from driftloop.sources import open_source
from scripts.benchmarks.learners.retrained import retrained
from scripts.benchmarks.learners.tables import print_table

TABLES, TEXTS, DELAYS = ("bank", "adult", "amazon"), ("sms", "banking77"), (0, 1000)
SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"


class Study(NamedTuple):
    folder: Path
    seeds: int
    budget: float
    learners: tuple[str, ...]

    def runs(self, name: str, learner: str, delay: int = 0, **more: object) -> list[Scored]:
        path, settings = (
            str(self.folder / f"{name}.csv.xz"),
            {"budget": self.budget, "delay": delay},
        )
        if learner == "committee":
            return [evaluate(path, seed=seed, **settings, **more) for seed in range(self.seeds)]
        return [
            retrained(open_source(path), learner, seed=seed, **settings)
            for seed in range(self.seeds)
        ]

    def _wanted(self, *learners: str) -> list[str]:
        return [name for name in learners if name in self.learners or not self.learners]

    def tables(self) -> Iterator[list[str]]:
        figures = ("roc_auc", "average_precision", "log_loss", "calibration_error")
        yield ["Learner", "Delay", "Table", *figures]
        for learner in self._wanted("committee", "lightgbm", "logistic"):
            for delay in DELAYS:
                every = []
                for name in TABLES:
                    runs = self.runs(name, learner, delay)
                    every += runs
                    yield [learner, f"{delay:,}", name, *(spread(runs, each) for each in figures)]
                means = (np.mean([getattr(run, each) for run in every]) for each in figures)
                yield [learner, f"{delay:,}", "mean", *(f"{mean:.4f}" for mean in means)]

    def text(self) -> Iterator[list[str]]:
        yield ["Learner", *TEXTS]
        for learner in self._wanted("committee", "ngrams"):
            yield [learner, *(spread(self.runs(name, learner), "accuracy") for name in TEXTS)]

    def embedding(self) -> Iterator[list[str]]:
        yield ["Learner", *TEXTS]
        runs = (
            self.runs(name, "committee", settings=Settings(embedding=SENTENCE_MODEL))
            for name in TEXTS
        )
        yield ["committee with embedding", *(spread(each, "accuracy") for each in runs)]


def spread(runs: list[Scored], figure: str) -> str:
    values = [getattr(run, figure) for run in runs]
    return f"{np.mean(values):.4f} ± {np.std(values):.4f}"


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("studies", nargs=-1, type=click.Choice(["tables", "text", "embedding"]))
@click.option("--seeds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--budget", type=click.FloatRange(0, 1), default=0.1, show_default=True)
@click.option("--learner", "learners", multiple=True, help="Run only this one; repeatable.")
def main(
    folder: Path, studies: list[str], seeds: int, budget: float, learners: tuple[str, ...]
) -> None:
    study = Study(folder, seeds, budget, learners)
    for name in studies or ["tables", "text"]:
        print_table(name, getattr(study, name)())


if __name__ == "__main__":
    main()

"""Several runs over one reading of a stream."""

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from driftloop.errors import SourceError
from driftloop.evaluation.result import Result
from driftloop.evaluation.run import Evaluation
from driftloop.learners.spec import LearnerSpec
from driftloop.sources import Batch
from driftloop.sources.files import STANDARD_INPUT


def play(
    batches: Iterable[Batch], runs: Sequence[Evaluation], predictions: Path | None = None
) -> list[Result]:
    """Feed every run. `predictions` takes a line of JSON for each row of the first."""
    with predictions.open("wb") if predictions else nullcontext() as file:
        for batch in batches:
            codes = [run.feed(batch) for run in runs]
            if file:
                lines = [orjson.dumps(label) + b"\n" for label in (*runs[0].truths.values, None)]
                file.writelines(lines[code] for code in codes[0].tolist())
    results = [run.result() for run in runs]
    if not results[0].rows:
        raise SourceError(" ".join(["There are no rows to evaluate.", *results[0].warnings]))
    return results


def random_controls(
    batches: Iterable[Batch],
    specs: Sequence[LearnerSpec],
    results: Sequence[Result],
    start: Callable[[LearnerSpec], Evaluation],
) -> list[Result | None]:
    """Each learner again, spending as many labels at random; None for one that bought all."""
    runs = {
        place: start(replace(spec, strategy="random", budget=min(r.labels / r.rows, spec.share)))
        for place, (spec, r) in enumerate(zip(specs, results, strict=True))
        if r.labels < r.rows
    }
    controls = dict(zip(runs, play(batches, list(runs.values())) if runs else (), strict=True))
    return [controls.get(place) for place in range(len(results))]


@contextmanager
def rereadable(source: str) -> Iterator[str]:
    """`source`, or a temporary copy of it if it is standard input."""
    if source != STANDARD_INPUT:
        yield source
        return
    with TemporaryDirectory(prefix="driftloop-") as folder:
        copy = Path(folder, "standard input")
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield str(copy)

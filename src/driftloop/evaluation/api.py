"""Evaluating a stream from Python."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from typing import Any

from driftloop.encoding.columns import Label
from driftloop.evaluation.result import Result
from driftloop.evaluation.run import Evaluation
from driftloop.learners.spec import LearnerSpec
from driftloop.sources import Batch, open_source
from driftloop.sources.base import categories

_BATCH_ROWS = 4096


def evaluate(
    source: str | PathLike[str] | Iterable[tuple[Mapping[Any, Any], Label | None]],
    learner: str = "committee",
    *,
    budget: float | None = None,
    delay: int = 0,
    drop: float = 0.0,
    rows: int | None = None,
    seed: int = 0,
    strategy: str | None = None,
    options: Mapping[str, Any] | None = None,
    target: str | None = None,
    nominal: Iterable[str] = (),
    threshold: float | None = None,
    positive_label: Label | None = None,
) -> Result:
    """Run the label loop over a stream with no broker, as `driftloop evaluate` does.

    `source` is a file, a named dataset, a generator, or any iterable of `(features, label)`, such
    as a river dataset. Each row is scored by the prediction made on its arrival.

    >>> result = evaluate("sea", "onpeal", budget=0.1, delay=100, rows=20_000)
    >>> result.labels <= 0.1 * result.rows + 20 and result.accuracy > 0.85
    True
    """
    spec = LearnerSpec(learner, budget, seed, strategy, options or {})
    nominal = tuple(nominal)
    run = Evaluation(
        spec,
        delay=delay,
        drop=drop,
        nominal=nominal,
        threshold=threshold,
        positive_label=positive_label,
    )
    if isinstance(source, str | PathLike):
        batches = open_source(
            source, target=target, nominal=nominal, rows=rows, seed=seed
        ).batches()
    else:
        batches = _batches(islice(source, rows))
    for batch in batches:
        run.feed(batch)
    return run.result()


def _batches(pairs: Iterator[tuple[Mapping[Any, Any], Label | None]]) -> Iterator[Batch]:
    while chunk := [(dict(features), label) for features, label in islice(pairs, _BATCH_ROWS)]:
        yield Batch([features for features, _ in chunk], categories(label for _, label in chunk))

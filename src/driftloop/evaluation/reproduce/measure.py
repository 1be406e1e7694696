"""Running trials over one reading of their stream. Shares are in percent, as in the papers."""

from collections.abc import Iterator, Sequence

from driftloop.evaluation.onpeal_paper import encode_stream, run_paper_protocol
from driftloop.evaluation.reproduce.meter import fully_labelled
from driftloop.evaluation.reproduce.plan import Advance, Outcome, Trial, in_percent
from driftloop.evaluation.run import Evaluation
from driftloop.learners.spec import LearnerSpec
from driftloop.sources import Source, open_source


def measure(trials: Sequence[Trial], advance: Advance) -> list[Outcome]:
    """The trials share a stream, a seed and a protocol. `advance` hears of each row of each."""
    first, specs = trials[0], [trial.spec for trial in trials]
    source = open_source(first.stream.source, rows=first.stream.rows, seed=first.spec.seed)
    if first.look_ahead:
        return list(_looking_ahead(source, specs, advance))
    if all(spec.share == 1 for spec in specs):
        return fully_labelled(source, specs, advance)
    return list(_on_arrival(source, specs, advance))


def _on_arrival(
    source: Source, specs: Sequence[LearnerSpec], advance: Advance
) -> Iterator[Outcome]:
    runs = [Evaluation(spec) for spec in specs]
    for batch in source.batches():
        for run in runs:
            run.feed(batch)
        advance(len(batch) * len(runs))
    for result in map(Evaluation.result, runs):
        shares = {"accuracy": result.accuracy, "labelled": result.labels / result.rows}
        yield {"rows": result.rows} | in_percent(shares | result.baselines)


def _looking_ahead(
    source: Source, specs: Sequence[LearnerSpec], advance: Advance
) -> Iterator[Outcome]:
    stream = encode_stream(source)
    for spec in specs:
        result = run_paper_protocol(stream, budget=spec.budget, seed=spec.seed, **spec.options)
        advance(result.rows)
        shares = {"accuracy": result.accuracy, "labelled": result.labels / result.rows}
        yield {"rows": result.rows} | in_percent(shares)

"""What to run: cases, each repeated over seeds, and the figures that are read from them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeAlias

import orjson

from driftloop.learners.spec import LearnerSpec

Outcome: TypeAlias = dict[str, Any]
# Told how many more rows have been learned.
Advance: TypeAlias = Callable[[int], None]


def in_percent(shares: Mapping[str, float | None]) -> Outcome:
    return {name: None if share is None else 100 * share for name, share in shares.items()}


@dataclass(frozen=True)
class Stream:
    """`title` is for readers; `source` and `rows` are for `open_source`."""

    title: str
    source: str
    rows: int | None = None

    @property
    def family(self) -> str:
        return self.source.partition(":")[0]


@dataclass(frozen=True)
class PaperRun:
    """One learner on one stream. The learner's seed is the stream's too."""

    stream: Stream
    spec: LearnerSpec
    look_ahead: bool = False

    def seeded(self, seed: int) -> "PaperRun":
        return replace(self, spec=replace(self.spec, seed=seed))

    @property
    def key(self) -> str:
        return orjson.dumps(asdict(self), option=orjson.OPT_SORT_KEYS).decode()


class Figure(NamedTuple):
    """One number of a table: a `metric` of a trial, and what the paper gives for it."""

    table: str
    learner: str
    setting: str
    metric: str
    trial: PaperRun
    paper: float | None = None


class Measured(NamedTuple):
    mean: float
    deviation: float | None
    seeds: int


@dataclass(frozen=True)
class Outcomes:
    """The outcomes so far, by each trial's key."""

    outcomes: Mapping[str, Outcome]
    seeds: int

    def of(self, trial: PaperRun) -> list[Outcome]:
        keys = (trial.seeded(seed).key for seed in range(self.seeds))
        return [self.outcomes[key] for key in keys if key in self.outcomes]

    def measured(self, trial: PaperRun, metric: str) -> Measured | None:
        values = [outcome[metric] for outcome in self.of(trial) if outcome.get(metric) is not None]
        if not values:
            return None
        return Measured(fmean(values), stdev(values) if len(values) > 1 else None, len(values))

    def mean(self, trial: PaperRun, metric: str) -> float | None:
        found = self.measured(trial, metric)
        return found.mean if found else None

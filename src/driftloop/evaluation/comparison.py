"""Several runs over one reading of a stream."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import IO, TYPE_CHECKING, Any

import orjson

from driftloop.errors import SettingsError
from driftloop.evaluation.allocator import keep_freed_memory
from driftloop.evaluation.delays import Duration, check_durations
from driftloop.evaluation.inputs.events import NOWHERE, EventFile, FileOptions
from driftloop.evaluation.inputs.mapped import MappedSource, Pieces, as_batch
from driftloop.evaluation.result import Comparison, Result, Scored
from driftloop.evaluation.run import Evaluation, check_timing
from driftloop.loop.config import LoopConfig
from driftloop.reading.config import FEATURE_TYPES, KAFKA_TIMESTAMP, EventMapping
from driftloop.settings import Settings
from driftloop.sources import Source

if TYPE_CHECKING:
    from driftloop.evaluation.backlog import Backlog

# Wraps the parts of a pass over the rows, given what it is doing and how many rows there are.
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_ABOUT_KAFKA = {
    "models": "per-partition",
    "shards": 1,
    "partitions": 1,
    "output": {},
    "schema_registry": {},
    "batch_output": False,
}
_ABOUT_THE_CLOCK = dict.fromkeys(("per_hour", "label_timeout", "default_label", "hold"))


@dataclass(frozen=True)
class Plan:
    """How labels come, what else to run, and where the first run's predictions go."""

    delays: Sequence[int] = (0,)
    drop: float = 0.0
    inline: bool = False
    labels: str | None = None
    controls: bool = False
    peers: bool = False
    predictions: IO[bytes] | None = None
    records: IO[bytes] | None = None
    progress: Progress = lambda parts, doing, rows: parts


class Experiment:
    """Runs a learner for each of `runs`, which differ only in their learner and budget."""

    def __init__(
        self, source: str | Source, runs: Sequence[Settings], options: FileOptions, plan: Plan
    ) -> None:
        self._settings, self._options, self._plan = runs, options, plan
        for delay in plan.delays:
            check_timing(delay, plan.drop, plan.inline)
        mapping = _with_flags(runs[0].mapping(), options)
        check_durations(plan.delays, mapping.time_field)
        if plan.labels:
            _check_for_labels(mapping, plan)
        self._file = EventFile(source, mapping, options, as_records=bool(plan.labels))
        self.source = self._file.source
        self._mapped = MappedSource(self._file, options, not runs[0].instances.model_fields_set)
        self._runs: Sequence[Evaluation | Backlog] = ()

    def run(self) -> Comparison:
        keep_freed_memory()
        # Events can bring corrections and updates of one another, which only a loop joins.
        plan = self._plan
        if self._file.has_updates and not (plan.labels or any(plan.delays) or plan.drop):
            self._plan = replace(plan, inline=True)
        joined = self._plan.labels or (self._plan.inline and not self._file.is_table)
        return self._replay() if joined else self._rehearse()

    def model_file(self) -> bytes:
        return self._runs[0].model_file()

    def _configs(self, mapping: EventMapping, **changes: Any) -> list[LoopConfig]:
        mapping = mapping if self._plan.records else replace(mapping, explain=0)
        offline = (
            settings.replace(**_ABOUT_KAFKA, challengers={}, **changes)
            for settings in self._settings
        )
        return [replace(settings.loop_config(), mapping=mapping) for settings in offline]

    def _rehearse(self) -> Comparison:
        plan, mapped = self._plan, self._mapped
        start = partial(Evaluation, drop=plan.drop, inline=plan.inline)
        self._runs = runs = [
            start(config, delay=delay, locate_drifts=plan.controls, records=plan.records)
            for delay in plan.delays
            for config in self._configs(mapped.mapping, **_ABOUT_THE_CLOCK)
        ]
        peers = self._peers([run.config for run in runs]) if plan.peers else []
        for batch in self._batches("Evaluating"):
            codes = [run.feed(batch.pieces) for run in runs]
            for peer, rows in product(peers, map(as_batch, batch.valid()) if peers else ()):
                peer.feed(rows)
            if plan.predictions:
                lines = [orjson.dumps(label) + b"\n" for label in (*runs[0].truths.values, None)]
                plan.predictions.writelines(lines[code] for code in codes[0].tolist())
        rivals = [peer.result() for peer in peers]
        results = [_completed(run.result(), mapped.warnings, rivals) for run in runs]
        if not plan.controls or plan.inline or not results[0].rows:
            return Comparison(results, peers=rivals)
        controls = [
            _control(run.config, result, start) for run, result in zip(runs, results, strict=True)
        ]
        for batch in self._batches("Labelling at random") if any(controls) else ():
            for control in filter(None, controls):
                control.feed(batch.pieces)
        return Comparison(results, [run.result() if run else None for run in controls], rivals)

    def _batches(self, doing: str) -> Iterable[Pieces]:
        return self._plan.progress(self._mapped.batches(), doing, self.source.rows)

    def _peers(self, configs: Sequence[LoopConfig]) -> list[Any]:
        from driftloop.evaluation.retrained import Retrained

        plan, first = self._plan, configs[0]
        budgets = dict.fromkeys(config.learner.share for config in configs)
        alike: dict[str, Any] = {
            "drop": plan.drop,
            "seed": first.learner.seed,
            "nominal": first.mapping.nominal,
            "threshold": first.policy.threshold,
            "positive_label": first.positive_label,
        }
        return [
            Retrained(budget=budget, delay=delay, inline=plan.inline, **alike)
            for delay in plan.delays
            for budget in budgets
            if not isinstance(delay, Duration)
        ]

    def _replay(self) -> Comparison:
        from driftloop.evaluation.backlog import Backlog
        from driftloop.evaluation.inputs.history import LabelledPast, for_label_file

        plan, mapping, labels = self._plan, self._file.mapping, None
        if plan.labels:
            options = FileOptions(encoding=self._options.encoding)
            ids = EventMapping(id_field=mapping.label_id_field or mapping.id_field)
            labels = EventFile(plan.labels, ids, options, as_records=True)
            mapping = for_label_file(mapping, labels)
        changes = {} if mapping.time_field not in (None, KAFKA_TIMESTAMP) else _ABOUT_THE_CLOCK
        configs = self._configs(mapping if plan.inline else _hiding_labels(mapping), **changes)
        with ExitStack() as stack:
            history = stack.enter_context(
                closing(LabelledPast(self._file, labels, mapping, configs[0].name))
            )
            history.load(self._options.rows)
            self._runs = runs = [
                stack.enter_context(closing(Backlog(config, plan.predictions, plan.records)))
                for config in configs
            ]
            chunks = history.chunks(configs[0].default_label, configs[0].policy.label_timeout)
            for chunk in plan.progress(chunks, "Evaluating", history.rows):
                for run in runs:
                    run.feed(chunk)
            notes = [*self.source.notes, *(labels.source.notes if labels else ()), *history.notes()]
            return Comparison([_completed(run.result(), notes, ()) for run in runs], timed=True)


def _with_flags(mapping: EventMapping, options: FileOptions) -> EventMapping:
    """Flags add to the settings' lists, and a type that a flag gives replaces the settings'."""
    named = options.named
    typed = {name for kind in FEATURE_TYPES for name in named.get(kind, ())}
    lists: dict[str, Any] = {
        kind: (
            *(name for name in getattr(mapping, kind) if name not in typed),
            *named.get(kind, ()),
        )
        for kind in FEATURE_TYPES
    }
    return replace(mapping, ignore=(*mapping.ignore, *named.get("ignore", ())), **lists)


def _check_for_labels(mapping: EventMapping, plan: Plan) -> None:
    if any(plan.delays) or plan.drop:
        raise SettingsError("Labels from a file come at their own times. Leave out delay and drop.")
    if mapping.time_field is None or KAFKA_TIMESTAMP in (
        mapping.time_field,
        mapping.label_time_field,
    ):
        raise SettingsError(
            "Labels from a file are merged with the rows by time. Name the field that holds it, "
            "with --time or with time under [instances] and [labels]."
        )


def _hiding_labels(mapping: EventMapping) -> EventMapping:
    """A row's own label is then only its truth, and the learner never sees it."""
    return replace(mapping, label_field=NOWHERE, ignore=(*mapping.ignore, mapping.label_field))


def _control(
    config: LoopConfig, result: Result, start: Callable[..., Evaluation]
) -> Evaluation | None:
    """The learner again, spending as many labels at random; None if it bought them all."""
    if result.labels >= result.rows:
        return None
    budget = min(result.labels / result.rows, config.learner.share)
    spec, policy = (
        replace(config.learner, strategy="random", budget=budget),
        replace(config.policy, budget=budget),
    )
    return start(replace(config, learner=spec, policy=policy), delay=result.delay)


def _completed(result: Result, notes: Sequence[str], peers: Sequence[Scored]) -> Result:
    rivals = (peer for peer in peers if (peer.budget, peer.delay) == (result.budget, result.delay))
    baselines = result.baselines | {peer.learner: peer.accuracy for peer in rivals}
    return replace(result, warnings=[*result.warnings, *notes], baselines=baselines)

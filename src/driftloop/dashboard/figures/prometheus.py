"""The pipelines' latest reports, for Prometheus. What is no longer known has no sample."""

import time
from collections.abc import Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.registry import Collector

from driftloop.dashboard.figures.history import LearnerHistory
from driftloop.dashboard.figures.totals import by_class, challengers, recent_accuracy
from driftloop.dashboard.pipeline import Pipeline
from driftloop.streaming.runtime.prometheus import HELP, Sample, families, status_samples

DASHBOARD_HELP = HELP | {
    "dashboard_up": "1 if the dashboard is reading this pipeline's topics.",
    "inbox_rows": "Rows waiting in the inbox.",
    "inbox_unsent_answers": "Answers that Kafka has failed to take, and are being tried again.",
    "true_accuracy_ratio": "Accuracy over the latest rows of a replay, until other rows follow.",
    "true_accuracy_timestamp_seconds": "When the last of those rows was predicted.",
    "learner_accuracy_ratio": "Estimated accuracy on the learner's recent rows, by bound.",
    "learner_recall_ratio": "Estimated recall over all the learner's rows, by class and bound.",
    "learner_precision_ratio": "Estimated precision over all its rows, by class and bound.",
    "challenger_lead_ratio": "A challenger's accuracy less the champion's, by model and bound.",
    "last_label_timestamp_seconds": "When the partition last reported a further label.",
}


class PipelineCollector(Collector):
    def __init__(self, pipelines: Sequence[Pipeline]) -> None:
        self._pipelines = pipelines

    def collect(self) -> list[Metric]:
        samples: list[Sample] = []
        for pipeline in self._pipelines:
            with pipeline.lock:
                samples += _samples(pipeline, time.time())
        return families(samples, DASHBOARD_HELP)


def _samples(pipeline: Pipeline, now: float) -> Iterator[Sample]:
    labels = {"pipeline": pipeline.name}
    yield "dashboard_up", labels, pipeline.problem() is None
    # Old reports would look to Prometheus like counters that were reset.
    if pipeline.loading:
        return
    yield "inbox_rows", labels, len(pipeline.inbox)
    unsent = pipeline.inbox.answers.unsent.values()
    yield "inbox_unsent_answers", labels, sum(answer.problem is not None for answer in unsent)
    for name, learner in pipeline.history.reporting(now).items():
        yield from _of_learner(learner, labels | {"learner": name}, now)
        yield from _of_partitions(learner, labels | {"learner": name}, now)


def _of_learner(learner: LearnerHistory, labels: dict[str, str], now: float) -> Iterator[Sample]:
    if score := learner.true_accuracy:
        yield "true_accuracy_ratio", labels, score.accuracy
        yield "true_accuracy_timestamp_seconds", labels, score.time
    parts = learner.parts(now)
    if not (recent := recent_accuracy(parts)) and any(part.is_old for part in parts):
        return
    for bound, value in recent or ():
        yield "learner_accuracy_ratio", labels | {"bound": bound}, value
    for each in challengers([part.status for part in parts]):
        for bound, value in (each["difference"] or {}).items():
            yield "challenger_lead_ratio", labels | {"model": each["name"], "bound": bound}, value
    for each in by_class([part.status for part in parts]):
        for figure in ("recall", "precision"):
            for bound, value in (each[figure] or {}).items():
                of_class = labels | {"class": each["name"], "bound": bound}
                yield f"learner_{figure}_ratio", of_class, value


def _of_partitions(learner: LearnerHistory, own: dict[str, str], now: float) -> Iterator[Sample]:
    for part in learner.parts(now):
        partition = part.status.partition
        labels = own | {"partition": str(partition)}
        yield "learner_up", labels, learner.partition_state(partition, now) in ("running", "idle")
        yield "lag_records", labels, part.lag
        last = learner.last_labels[partition]
        yield "last_label_timestamp_seconds", labels, last.time if last.labels else None
        status = part.status.model_dump() | {"lag": None, "labels_overdue": part.unlabelled}
        yield from status_samples(status, labels, part.silent)

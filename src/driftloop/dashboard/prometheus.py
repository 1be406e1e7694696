"""The pipelines' latest reports, for Prometheus."""

import time
from collections.abc import Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.registry import Collector

from driftloop.dashboard.pipeline import Pipeline
from driftloop.streaming.runtime.prometheus import HELP, Sample, families, status_samples

_HELP = HELP | {
    "true_accuracy_ratio": "Accuracy over the latest rows of a replay.",
    "inbox_rows": "Rows waiting in the inbox.",
    "dashboard_up": "1 if the dashboard is reading this pipeline's topics.",
}


class PipelineCollector(Collector):
    def __init__(self, pipelines: Sequence[Pipeline]) -> None:
        self._pipelines = pipelines

    def collect(self) -> list[Metric]:
        samples: list[Sample] = []
        for pipeline in self._pipelines:
            with pipeline.lock:
                samples += _samples(pipeline, time.time())
        return families(samples, _HELP)


def _samples(pipeline: Pipeline, now: float) -> Iterator[Sample]:
    of_pipeline = {"pipeline": pipeline.name}
    yield "dashboard_up", of_pipeline, pipeline.problem() is None
    # Old reports would look to Prometheus like counters that were reset.
    if pipeline.loading:
        return
    yield "inbox_rows", of_pipeline, len(pipeline.inbox)
    for name, learner in pipeline.history.reporting(now).items():
        of_learner, score = of_pipeline | {"learner": name}, learner.true_accuracy
        yield "true_accuracy_ratio", of_learner, score.accuracy if score else None
        for partition, status in learner.partitions.items():
            labels = of_learner | {"partition": str(partition)}
            up = learner.partition_state(partition, now) in ("running", "idle")
            yield "learner_up", labels, up
            yield from status_samples(status.model_dump(), labels)

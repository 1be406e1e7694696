"""Teaching a new challenger the labels that the champion has already learned."""

import heapq
import logging

from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.runtime.task_health import TaskHealth
from driftloop.streaming.state.recovery import Recovered
from driftloop.streaming.worker.deployment import Deployment

logger = logging.getLogger(__name__)


def catch_up(deployment: Deployment, recovered: Recovered, health: TaskHealth) -> bool:
    """True if the loop has changed. Other shards' later examples will come as input."""
    loop, settings, catalog = recovered.loop, deployment.settings, deployment.catalog
    if not (names := ", ".join(loop.untaught)):
        return False
    topic = deployment.topics.examples(settings.learner_name)
    bounds = catalog.bounds(catalog.sources(topic) if loop.config.shared else [])
    spans = {s: (start, recovered.offsets.get(s, end)) for s, (start, end) in bounds.items()}
    if loop.model_version and not loop.config.shared:
        recovered.warnings.append(
            f"{names} starts from nothing: only --models shared keeps examples."
        )
    elif any(start for start, _ in spans.values()):
        recovered.warnings.append(f"Kafka has deleted the oldest examples, so {names} lacks those.")
    logger.info("%s: %s catches up", deployment.title(loop.partition), names)
    starts = {source: start for source, (start, end) in spans.items() if start < end}
    with InputReader(settings, settings.learner_group, starts, brief=True) as reader:
        streams = [reader.records_before(s, spans[s][1], health.note_recovering) for s in starts]
        loop.catch_up(heapq.merge(*streams, key=lambda record: record.timestamp or 0))
    return True

"""Reads a lookup's whole topic, so that no row meets a table that is only half there."""

from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.runtime.task_health import TaskHealth
from driftloop.streaming.state.recovery import Recovered
from driftloop.streaming.worker.deployment import Deployment

_OFFSETS_AT_A_TIME = 20_000


def read_new_tables(deployment: Deployment, recovered: Recovered, health: TaskHealth) -> bool:
    """True if there were any. Compaction may soon change what was read, so take a snapshot."""
    loop, settings, catalog = recovered.loop, deployment.settings, deployment.catalog
    topics = sorted({each.lookup.topic or "" for each in loop.lookups if each.is_new} - {""})
    for topic in topics:
        loop.update_lookups(topic, [])
        for source, (start, end) in catalog.bounds(catalog.sources(topic)).items():
            with InputReader(settings, settings.learner_group, {source: start}, True) as reader:
                reader.with_headers = True
                while (position := reader.buffers[source].position) < end:
                    stop = min(position + _OFFSETS_AT_A_TIME, end)
                    loop.update_lookups(topic, reader.take_before(source, stop))
                    health.check_owned()
                    health.note_progress()
            recovered.offsets[source] = end
    return bool(topics)

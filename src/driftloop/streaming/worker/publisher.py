"""Addressing a loop's output to topics, with its events and a status each second."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import orjson

from driftloop.loop import Loop
from driftloop.streaming.kafka.transaction import Outgoing
from driftloop.streaming.state.recovery import Recovered
from driftloop.streaming.worker.inputs import PartitionInputs
from driftloop.streaming.worker.learner import Deployment

logger = logging.getLogger(__name__)

STATUS_SECONDS = 1.0


class Publisher:
    def __init__(self, learner: Deployment, partition: int, recovered: Recovered) -> None:
        settings = learner.settings
        self.status: dict[str, Any] | None = None
        self.status_due_at = time.monotonic()
        self._learner = learner
        self._topics = learner.topics
        self._partition = partition
        self._title = f"{settings.learner_group}[{partition}]"
        self._origin = {
            "pipeline": settings.pipeline,
            "learner": settings.learner_name,
            "partition": partition,
        }
        self._counted = time.monotonic(), recovered.loop.rows
        self._events: list[dict[str, Any]] = [
            {"type": "warning", "message": warning} for warning in recovered.warnings
        ]
        if recovered.snapshots:
            self._events.append({"type": "restore", "model_version": recovered.loop.model_version})

    @property
    def status_due(self) -> bool:
        return time.monotonic() >= self.status_due_at

    def outgoing(self, loop: Loop, inputs: PartitionInputs, with_status: bool) -> list[Outgoing]:
        output, topics = loop.drain(), self._topics
        metrics = self._stamp_events(loop, output.events)
        if with_status:
            self.status = self._status(loop, inputs)
            metrics.append(self.status)
        key = self._title.encode()
        outgoing = [
            self._address(topics.predictions, output.predictions),
            self._address(topics.requests, output.requests),
            self._address(topics.dead_letters, output.dead_letters),
            self._address(topics.metrics, [(key, _dump(each)) for each in metrics]),
        ]
        routed = defaultdict(list)
        for partition, label_key, value in output.routed:
            routed[partition].append((label_key, value))
        outgoing += [Outgoing(inputs.routed_topic, *each) for each in routed.items()]
        return [each for each in outgoing if each.records]

    def _address(self, topic: str, records: Collection[tuple[bytes | None, bytes]]) -> Outgoing:
        # Beside their input if the topics match, which keeps each model's output in order.
        matches = self._learner.partition_counts[topic] == self._learner.partitions
        return Outgoing(topic, self._partition if matches else None, records)

    def _stamp_events(self, loop: Loop, new: list[dict[str, Any]]) -> list[dict[str, Any]]:
        events, self._events = self._events + new, []
        for event in events:
            if event["type"] == "warning":
                logger.warning("%s: %s", self._title, event["message"])
        stamp = {"time": time.time(), **self._origin, "rows": loop.rows}
        return [{"type": event["type"], **stamp, **event} for event in events]

    def _status(self, loop: Loop, inputs: PartitionInputs) -> dict[str, Any]:
        now, (counted_at, counted_rows) = time.monotonic(), self._counted
        self._counted = now, loop.rows
        self.status_due_at = now + STATUS_SECONDS
        labels = inputs.labels.positions
        return {
            "type": "status",
            "time": time.time(),
            **loop.status(),
            **self._origin,
            "lag": inputs.instances.lag(),
            "rows_per_second": round((loop.rows - counted_rows) / max(now - counted_at, 1e-3), 1),
            "offsets": {
                "instances": inputs.instances.positions[inputs.instances_source],
                # Summed, if this model reads several partitions of the labels.
                "labels": sum(at for each, at in labels.items() if each[0] == self._topics.labels),
            },
        }


def _dump(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)

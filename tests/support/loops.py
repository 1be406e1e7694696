"""Drives a loop with no broker."""

import json
import random
from typing import NamedTuple

from driftloop.labelling.policy import Policy
from driftloop.learners.spec import LearnerSpec
from driftloop.loop import Loop
from driftloop.loop.config import LoopConfig


class Record(NamedTuple):
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


def config_for(kind="vfdt", budget=None, policy=None, seed=0, options=None, **settings):
    spec = LearnerSpec(kind, budget, seed, options=options or {})
    return LoopConfig("tester", spec, Policy(spec.share, **(policy or {})), **settings)


def as_bytes(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def stream(count, seed=0, start=0, labelled=True, rule=lambda x: x["a"] > 0.5):
    """Rows with `a` and `b` uniform in [0, 1]."""
    rng = random.Random(seed)
    for number in range(start, start + count):
        features = {"a": rng.random(), "b": rng.random()}
        row = {"id": f"r{number}", "features": features}
        yield row | {"label": rule(features)} if labelled else row


def share_right(predictions, labels):
    return sum(p["prediction"] == y for p, y in zip(predictions, labels, strict=True)) / len(labels)


class Driver:
    """Sends values to a loop, and gathers what it publishes, decoded."""

    def __init__(self, *arguments, partition=0, loop=None, **settings):
        self.loop = loop or Loop(config_for(*arguments, **settings), partition)
        self.predictions, self.requests, self.dead_letters = [], [], []
        self.routed, self.events = [], []
        self.offset = 0

    def send(self, values, key=None):
        """Send instances, and return their predictions."""
        before = len(self.predictions)
        self.loop.instances("instances", self._records(values, key))
        self._gather()
        return self.predictions[before:]

    def label(self, *values, key=None, routed=False):
        self.loop.labels("labels", self._records(values, key), routed)
        self._gather()

    def tick(self, *times, caught_up=True):
        for now in times:
            self.loop.tick(now, caught_up)
        self._gather()

    def predict(self, **features):
        return self.send([{"features": features}])[0]

    @property
    def version(self):
        return self.loop.model_version

    @property
    def counts(self):
        return {name: count for name, count in self.loop.status()["labels"].items() if count}

    @property
    def warnings(self):
        return [event["message"] for event in self.events if event["type"] == "warning"]

    def _records(self, values, key):
        partition = self.loop.partition
        records = [
            Record(partition, offset, key, as_bytes(value))
            for offset, value in enumerate(values, self.offset)
        ]
        self.offset += len(records)
        return records

    def _gather(self):
        self.output = output = self.loop.drain()
        for name in ("predictions", "requests", "dead_letters"):
            getattr(self, name).extend(json.loads(value) for _, value in getattr(output, name))
        self.routed += output.routed
        self.events += output.events

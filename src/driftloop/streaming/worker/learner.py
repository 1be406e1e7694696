"""What all the partitions of one learner have in common."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from driftloop.errors import SettingsError
from driftloop.loop import Loop
from driftloop.loop.config import LoopConfig
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.topics import Topics, ensure_topics


@dataclass(frozen=True)
class ModelFile:
    data: bytes
    identity: str
    """Its name and digest: the same model under a new name is a new order to replace."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise SettingsError(f"Cannot read the model file {path}: {error.strerror}.") from None
        return cls(data, f"{path.name} sha256:{hashlib.sha256(data).hexdigest()}")


class Deployment:
    """Making one checks all that can be checked, and compiles, before any partition is held."""

    def __init__(self, settings: Settings) -> None:
        if settings.warm_start and settings.replace_model:
            raise SettingsError("Give --warm-start or --replace-model, not both.")
        path = settings.replace_model or settings.warm_start
        self.settings = settings
        self.topics = Topics.of(settings)
        self.config: LoopConfig = settings.loop_config()
        self._first_model = ModelFile.read(path) if path else None
        self.replacement = self._first_model if settings.replace_model else None
        check_cluster(settings)
        self.catalog = Catalog(settings)
        # Before any topic is made, so that a mistyped option leaves none behind.
        self.new_loop(0)
        self.partition_counts = ensure_topics(settings, settings.learner_name)
        self.partitions = self.partition_counts[self.topics.instances]
        self.config = replace(self.config, partitions=self.partitions)
        for topic in (self.state(0)[0], self.topics.routed(settings.learner_name)):
            if self.partition_counts[topic] != self.partitions:
                raise self._repartitioned(topic)

    def state(self, partition: int) -> Source:
        topic = self.topics.state(self.settings.learner_name)
        if partition >= self.partition_counts[topic]:
            raise self._repartitioned(topic)
        return topic, partition

    def new_loop(self, partition: int) -> Loop:
        if self._first_model is None:
            return Loop(self.config, partition)
        return Loop.warm_start(self._first_model.data, self.config, partition)

    def _repartitioned(self, topic: str) -> SettingsError:
        return SettingsError(
            f"{topic} has {self.partition_counts[topic]} partition(s), and {self.topics.instances} "
            "has another number. Each partition is a model, so the number cannot change. Save the "
            "model with `driftloop export`, delete the learner's state and routed topics, and "
            "start with --warm-start."
        )

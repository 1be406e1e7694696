"""What all the shards of one learner have in common."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from driftloop.errors import SettingsError
from driftloop.loop import Loop
from driftloop.loop.config import LoopConfig
from driftloop.settings import Settings
from driftloop.streaming.kafka.allowance import Allowance
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.worker.batching import Batching
from driftloop.streaming.worker.layout import Layout, keeping_layout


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
    """Making one checks all that can be checked, and compiles, before any shard is held."""

    def __init__(self, settings: Settings) -> None:
        if settings.warm_start and settings.replace_model:
            raise SettingsError("Give --warm-start or --replace-model, not both.")
        path = settings.replace_model or settings.warm_start
        self.topics = Topics.of(settings)
        self._first_model = ModelFile.read(path) if path else None
        self.replacement = self._first_model if settings.replace_model else None
        check_cluster(settings)
        self.catalog = Catalog(settings)
        self.settings = keeping_layout(settings, self.catalog)
        self.config: LoopConfig = self.settings.loop_config()
        # Before any topic is made, so that a mistyped option leaves none behind.
        self.new_loop(0)
        self.survey()
        # These outlive a task, so that the next does not repeat what made it fail.
        self.batching = Batching(settings.commit_interval)
        self.allowance = Allowance.read(self.catalog, self.layout.counts)

    def survey(self) -> None:
        """Take up the topics as they are now."""
        self.layout = Layout.prepare(self.settings, self.catalog)
        self.config = replace(self.config, partitions=self.layout.shards)

    def title(self, shard: int) -> str:
        return f"{self.settings.learner_group}[{shard}]"

    def new_loop(self, shard: int) -> Loop:
        if self._first_model is None:
            return Loop(self.config, shard)
        return Loop.warm_start(self._first_model.data, self.config, shard)

"""How a learner's input is divided among its shards.

A shard is one model with its partitions. With per-partition models, each partition is a shard.
"""

from dataclasses import dataclass
from typing import Self

from driftloop.errors import SettingsError
from driftloop.loop.config import LoopConfig
from driftloop.loop.timeline.merge import Role
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.topics import Topics, ensure_topics


@dataclass(frozen=True)
class Layout:
    topics: Topics
    learner: str
    shared: bool
    shards: int
    counts: dict[str, int]
    """The partitions of each topic."""

    @classmethod
    def prepare(cls, settings: Settings, catalog: Catalog) -> Self:
        """Create and grow the learner's topics, unless it was laid out otherwise before."""
        if problem := mismatch(settings, catalog):
            raise SettingsError(problem)
        return cls.of(settings, ensure_topics(settings, settings.learner_name))

    @classmethod
    def of(cls, settings: Settings, counts: dict[str, int]) -> Self:
        topics, shared = Topics.of(settings), settings.models == "shared"
        shards = settings.shards if shared else counts[topics.instances]
        return cls(topics, settings.learner_name, shared, shards, counts)

    @property
    def input_topics(self) -> list[str]:
        """Those that may gain partitions under a running worker."""
        topics = self.topics
        return [t for t in {topics.instances, topics.labels, topics.answers} if t in self.counts]

    def sources(self, shard: int, label_readers: int) -> dict[Source, Role]:
        """What a shard reads. Labels that belong to another are passed on through `routed`."""
        topics, counts = self.topics, self.counts
        roles: dict[Source, Role] = {(topics.routed(self.learner), shard): "routed"}
        for partition in range(shard, counts[topics.instances], self.shards):
            roles[topics.instances, partition] = "instances"
        for topic in (topics.labels, topics.answers) if shard < label_readers else ():
            for partition in range(shard, counts.get(topic, 0), label_readers):
                roles[topic, partition] = "labels"
        for other in range(self.shards) if self.shared else ():
            if other != shard:
                roles[topics.examples(self.learner), other] = "examples"
        return roles

    def continues(self, saved: LoopConfig) -> bool:
        """Whether a shard that was saved so can go on in this layout."""
        if saved.shared or self.shared:
            same_kind = saved.shared == self.shared or self.shards == 1
            return same_kind and saved.partitions == self.shards
        return saved.partitions <= self.shards


def mismatch(settings: Settings, catalog: Catalog) -> str | None:
    """Why the learner's topics do not fit these settings, if they do not."""
    topics, name = Topics.of(settings), settings.learner_name
    shards, state = len(catalog.sources(topics.shards(name))), catalog.sources(topics.state(name))
    if settings.models == "shared":
        wanted = settings.shards
        used = [each for each, end in catalog.ends(state).items() if end]
        fits = shards == wanted if shards else not used or len(state) == wanted == 1
    else:
        fits = not shards or shards == len(catalog.sources(topics.instances)) == 1
    return None if fits else resharding_needed(settings, shards)


def resharding_needed(settings: Settings, saved_shards: int) -> str:
    """`saved_shards` is 0 for per-partition models."""
    shared = settings.models == "shared"
    was, wanted = _flags(saved_shards), _flags(settings.shards if shared else 0)
    return (
        f"{settings.learner_name} was last run with `{was}`. Give that, or stop its workers and "
        f"run `driftloop reshard --name {settings.learner_name} {wanted}`, which keeps what it has "
        "learned and its open requests."
    )


def _flags(shards: int) -> str:
    return f"--models shared --shards {shards}" if shards else "--models per-partition"

"""Which of a pipeline's learners, and which of its models, a command is about."""

from driftloop.errors import SettingsError
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.streaming.kafka.topics import learners_of
from driftloop.streaming.worker.layout import saved_sharding


def chosen_learner(settings: Settings) -> Settings:
    """The settings with the name of a learner that has run: the one given, or the only one."""
    check_cluster(settings)
    names = learners_of(settings)
    wanted = [settings.learner_name] if settings.name or settings.learner else names
    if not names:
        raise SettingsError(f"No learner has run on the pipeline {settings.pipeline}.")
    if len(wanted) > 1 or wanted[0] not in names:
        raise SettingsError(f"Choose one of these with --learner: {', '.join(names)}.")
    return settings.replace(name=wanted[0])


def shards_of(settings: Settings, catalog: Catalog) -> tuple[int, bool]:
    """How many shards the learner was last run with, and whether they share one model."""
    sharding, count = saved_sharding(settings, catalog) or (settings.sharding, 1)
    return count, sharding.shared


def chosen_shard(settings: Settings, partition: int | None) -> int:
    count, shared = shards_of(settings, Catalog(settings))
    if partition is None and count > 1 and not shared:
        raise SettingsError(
            f"{settings.learner_name} has {count} models, one for each partition. Choose one with "
            "--partition, or make them one with `driftloop reshard --models shared`."
        )
    if partition is not None and partition >= count and not shared:
        raise SettingsError(f"--partition must be below {count}, the learner's number of them.")
    return (partition or 0) % count

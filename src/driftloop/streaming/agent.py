"""A learner as a Faust agent."""

import logging
from typing import Any

import faust

from driftloop.errors import SettingsError
from driftloop.settings import Settings, load_settings
from driftloop.streaming.diagnosis import check_cluster
from driftloop.streaming.feed import attach_feed
from driftloop.streaming.health import serve_health
from driftloop.streaming.partition import LearnerTask
from driftloop.streaming.pulse import Pulse
from driftloop.streaming.runner import new_app
from driftloop.streaming.takeover import Learner, ModelFile
from driftloop.streaming.topics import Topics, ensure_topics

logger = logging.getLogger(__name__)


def create_app(*learners: Settings) -> faust.App:
    """A Faust app on the configured cluster, with a learner for each of the settings given."""
    settings = learners[0] if learners else load_settings()
    app = new_app(settings, f"{settings.pipeline}.app")
    for each in learners:
        attach_learner(app, each)
    return app


def attach_learner(app: faust.App, settings: Settings | None = None, **changes: Any) -> None:
    """Add a learner agent to `app`, beside any other agents and learners that it has.

    Settings come from `changes`, then from `settings` or else the environment and driftloop.toml:
    `attach_learner(app, learner="onpeal", pipeline="payments", budget=0.05)`. The learner has its
    own consumer group and clients, and does not use the app's broker settings.
    """
    settings = load_settings(**changes) if settings is None else settings.replace(**changes)
    starter = _Starter(settings)
    serve_health(app, settings)
    attach_feed(
        app,
        settings,
        name=settings.learner_group,
        topic=Topics.of(settings).instances,
        prepare=starter.prepare,
        open_task=starter.open,
    )


class _Starter:
    def __init__(self, settings: Settings) -> None:
        if settings.warm_start and settings.replace_model:
            raise SettingsError("Give --warm-start or --replace-model, not both.")
        self._settings = settings
        self._warm_start = ModelFile.read(settings.warm_start) if settings.warm_start else None
        path = settings.replace_model
        self._replacement = ModelFile.read(path) if path else None
        self._learner: Learner

    def prepare(self) -> None:
        """Fail early if anything is wrong, and compile, before holding any partition."""
        settings, topics = self._settings, Topics.of(self._settings)
        check_cluster(settings)
        counts = ensure_topics(settings, settings.learner_name)
        partitions = counts[topics.instances]
        self._learner = Learner(settings, counts, partitions, self._warm_start, self._replacement)
        for topic in (topics.state(settings.learner_name), topics.routed(settings.learner_name)):
            if counts[topic] != partitions:
                raise _repartitioned(topic, counts[topic], topics.instances)
        self._learner.new_loop(0).snapshot()
        logger.info("%s: joining its consumer group", settings.learner_group)

    def open(self, partition: int, pulse: Pulse) -> LearnerTask:
        if partition >= self._learner.partitions:
            topics = Topics.of(self._settings)
            state = topics.state(self._settings.learner_name)
            raise _repartitioned(state, self._learner.partitions, topics.instances)
        return LearnerTask(self._learner, partition, pulse)


def _repartitioned(topic: str, count: int, instances: str) -> SettingsError:
    return SettingsError(
        f"{topic} has {count} partitions, and {instances} has another number. Each partition is a "
        "model, so the number is fixed for a learner's life. Save the model with `driftloop "
        "export`, delete the learner's state and routed topics, and start with --warm-start."
    )

"""Oracles as Faust agents."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import faust

from driftloop.errors import SettingsError
from driftloop.labelling.policy import Policy
from driftloop.settings import Settings, choose_settings
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.streaming.oracle.function import Caller, Function, FunctionAnswerer
from driftloop.streaming.oracle.task import IDLE_SECONDS, OracleTask, oracle_group
from driftloop.streaming.oracle.truth import Flaws, TruthAnswerer
from driftloop.streaming.runtime.feed import Task, attach_feed
from driftloop.streaming.runtime.health import serve_health
from driftloop.streaming.runtime.task_health import TaskHealth


def attach_oracle(
    app: faust.App,
    function: Function,
    settings: Settings | None = None,
    *,
    concurrency: int = 8,
    timeout: float = 30.0,
    retries: int = 3,
    by: str = "oracle",
    **changes: Any,
) -> None:
    """Add an agent to `app` that answers label requests by calling `function`.

    Args:
        function: Takes a request (`id`, `features`, `prediction`...) and returns its label, or
            None to leave it for someone else. A plain function runs in a thread; an async one
            runs on the app's event loop, and must not block it.
        settings: By default from the environment and driftloop.toml. `changes` apply on top.
        concurrency: Calls in progress at once.
        timeout: Seconds that one call may take.
        retries: Further calls after one raises or times out. Then the request is a dead letter,
            unless every call is failing: then it waits, for up to `request_timeout`.
        by: The oracle's name. Processes of one name share the requests between them.
    """
    chosen = choose_settings(settings, changes)
    patience = chosen.request_timeout or Policy.request_timeout
    caller = Caller(function, concurrency, timeout, retries, patience)
    open_answerer = partial(FunctionAnswerer, caller)

    def open_task(counts: dict[str, int], partitions: list[int], health: TaskHealth) -> Task:
        return OracleTask(chosen, by, partitions, counts, health, open_answerer)

    _attach(app, chosen, by, open_task)


def attach_truth_oracle(
    app: faust.App,
    settings: Settings | None = None,
    *,
    delay: float = 0.0,
    drop: float = 0.0,
    noise: float = 0.0,
    by: str = "oracle",
    **changes: Any,
) -> None:
    """Add an agent that answers from a replay's truth, `delay` seconds after each request.

    It leaves the share `drop` of rows unanswered, and gives a wrong class to the share `noise`.
    """
    if not (delay >= 0 and 0 <= drop <= 1 and 0 <= noise <= 1):
        raise SettingsError("delay is 0 or more seconds; drop and noise are shares from 0 to 1.")
    chosen = choose_settings(settings, changes)
    topics, group = Topics.of(chosen), oracle_group(chosen, by)

    def open_task(counts: dict[str, int], partitions: list[int], health: TaskHealth) -> Task:
        # Any request may need any truth, so one task serves all partitions from one index.
        if partitions != [0]:
            return _Idle(health)
        flaws = Flaws(drop, noise, chosen.seed)
        open_answerer = partial(TruthAnswerer, chosen, group, counts[topics.truth], flaws)
        everything = range(counts[topics.requests])
        return OracleTask(chosen, by, everything, counts, health, open_answerer, delay)

    _attach(app, chosen, by, open_task, topics.truth)


def _attach(
    app: faust.App,
    settings: Settings,
    by: str,
    open_task: Callable[[dict[str, int], list[int], TaskHealth], Task],
    *more_topics: str,
) -> None:
    if not 0 < len(by) <= 100:
        raise SettingsError("An oracle's name must have 1 to 100 characters.")
    topics = Topics.of(settings)
    needed = (topics.requests, topics.answers, topics.dead_letters, *more_topics)
    counts: dict[str, int] = {}

    def prepare() -> None:
        check_cluster(settings)
        counts.update(ensure_topics(settings, needed=needed))

    serve_health(app, settings)
    attach_feed(
        app,
        settings,
        name=oracle_group(settings, by),
        topic=topics.requests,
        prepare=prepare,
        open_task=partial(open_task, counts),
    )


class _Idle:
    def __init__(self, health: TaskHealth) -> None:
        self._health = health

    def fetch(self) -> None:
        self._health.note_progress()
        self._health.ready = True
        time.sleep(IDLE_SECONDS)

    async def process(self, batch: object) -> None:
        raise AssertionError("An idle task fetches nothing.")

    def close(self, clean: bool) -> None:
        """It holds nothing."""

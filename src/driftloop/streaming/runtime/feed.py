"""Batches that librdkafka fetches, handed to a Faust agent through a channel.

Faust's own consumer has one group and one position per partition for a whole app, and commits on
a timer. A feed has its own of each, so any number can share an app, and a topic, with the app's
other agents.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import faust
from confluent_kafka import KafkaException
from mode import Service
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from driftloop.errors import ClusterError, DriftloopError, SettingsError
from driftloop.settings import Settings
from driftloop.streaming.runtime.membership import Membership
from driftloop.streaming.runtime.task_health import Revoked, TaskHealth

logger = logging.getLogger(__name__)
T = TypeVar("T")

CONCURRENT_BATCHES = 16
# The first pause lets a worker that was frozen learn that it lost the partition, before it would
# fence the new owner.
RETRY_SECONDS = (1.0, 1.0, 2.0, 4.0)
# A task that has lasted this long has got past whatever ended the one before.
SETTLED_SECONDS = 5.0
# An outage is waited out however long it lasts. Any other error, so often in a row, will stay.
MOST_ATTEMPTS = 8

_thread: ContextVar[ThreadPoolExecutor] = ContextVar("partition thread")
_FEEDS = "_driftloop_feeds"


class Outdated(Exception):
    """Raised between batches by a task that is to be closed cleanly, and opened anew."""


class Task(Protocol):
    """The work of some partitions. After any failure it is closed and a new one is opened."""

    def fetch(self) -> Any:
        """Wait up to about a second for the next batch; None if there is none."""

    async def process(self, batch: Any) -> None:
        """Handle a batch, inside the Faust agent."""

    def close(self, clean: bool) -> None:
        """Release everything. `clean` says that nothing failed and the partition is still ours."""


async def in_partition_thread(function: Callable[..., T], *args: Any) -> T:
    """Run blocking work where `fetch` runs, so that the app's other agents go on."""
    return await asyncio.wrap_future(_thread.get().submit(function, *args))


def attach_feed(
    app: faust.App,
    settings: Settings,
    *,
    name: str,
    topic: str | Callable[[], str],
    open_task: Callable[[list[int], TaskHealth], Task],
    prepare: Callable[[], object] | None = None,
    together: bool = False,
) -> "Feed":
    """Run a task for each partition of `topic` that the consumer group `name` gives this process.

    With `together`, one task has them all, and is opened anew whenever they change. `prepare` runs
    once, before joining the group, and before `topic` is called.
    """
    feeds = vars(app).setdefault(_FEEDS, {})
    if name in feeds:
        raise SettingsError(f"{name} is attached to this app already. Give one another name.")
    feeds[name] = feed = Feed(app, settings, name, topic, open_task, prepare, together)
    app.agent(feed.channel, name=name, concurrency=CONCURRENT_BATCHES)(_process_batches)
    app.service(feed)  # type: ignore[arg-type]
    return feed


def feeds_of(app: faust.App) -> list["Feed"]:
    return list(vars(app).get(_FEEDS, {}).values())


@dataclass
class _Delivery:
    task: Task
    batch: Any
    thread: ThreadPoolExecutor
    done: "asyncio.Future[None]"


async def _process_batches(deliveries: faust.StreamT[_Delivery]) -> None:
    """Process each partition's batches in order."""
    async for delivery in deliveries:
        _thread.set(delivery.thread)
        try:
            await delivery.task.process(delivery.batch)
        except Exception as error:
            # Faust would restart the agent and carry on with the half-changed state.
            delivery.done.set_exception(error)
        else:
            delivery.done.set_result(None)
        finally:
            delivery.done.cancel()
            del delivery  # An idle actor must not keep a batch or a closed task alive.


class _Channel(faust.Channel):  # type: ignore[type-arg]
    @cached_property
    def queue(self) -> ThrowableQueue:  # type: ignore[type-arg]
        # Faust suspends and empties its usual queues whenever the app's own group rebalances.
        return ThrowableQueue(flow_control=FlowControlEvent(initially_suspended=False))


class _Supervisor:
    """Opens the task of some assigned partitions, feeds it, and reopens it after a failure."""

    def __init__(self, feed: "Feed", partitions: list[int]) -> None:
        self.health = TaskHealth(problem="is starting")
        self._feed = feed
        self._partitions = partitions
        self._title = title_of(feed.name, partitions)
        self._thread = ThreadPoolExecutor(1, self._title)
        self._released = asyncio.Event()
        self._still_ours = True
        self._failures = self._bugs = 0
        self._serving = asyncio.create_task(self._serve())

    async def release(self, still_ours: bool) -> None:
        self._still_ours = still_ours
        self.health.stopping = True
        self._released.set()
        await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        _thread.set(self._thread)
        while not self.health.stopping:
            try:
                await self._run_task()
            except Revoked:
                break
            except (ClusterError, KafkaException) as error:
                await self._pause_after(error, traceback=False)
            except DriftloopError as error:
                await self._feed.crash(type(error)(f"{self._title}: {error}"))
                break
            except Exception as error:
                self._bugs += 1
                if self._bugs == MOST_ATTEMPTS:
                    await self._feed.crash(error)
                    break
                await self._pause_after(error, traceback=True)
        self._thread.shutdown(wait=False)

    async def _run_task(self) -> None:
        task = await in_partition_thread(self._feed.open_task, self._partitions, self.health)
        clean, opened_at = False, time.monotonic()
        try:
            while not self.health.stopping:
                batch = await in_partition_thread(task.fetch)
                if batch is not None and not self.health.stopping:
                    await self._deliver(task, batch)
                if time.monotonic() - opened_at > SETTLED_SECONDS:
                    self._failures, self._bugs, self.health.failing_since = 0, 0, None
            clean = self._still_ours
        except Outdated as news:
            logger.info("%s: %s", self._title, news)
            clean = self._still_ours
        finally:
            await in_partition_thread(task.close, clean)

    async def _deliver(self, task: Task, batch: Any) -> None:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        await self._feed.channel.put(_Delivery(task, batch, self._thread, done))
        # A crashed app's agents take nothing more, so the wait must not be for ever.
        while not (await asyncio.wait([done], timeout=1.0))[0]:
            if self._feed.crashed:
                raise Revoked
        if done.cancelled():
            raise ClusterError("Faust cancelled the agent")
        done.result()

    async def _pause_after(self, error: Exception, traceback: bool) -> None:
        # The health routes show this, and an unforeseen error may quote a row.
        self.health.fail(f"{type(error).__name__}; see the log" if traceback else str(error))
        outcome = "Giving it up" if self.health.stopping else "Starting again from the last commit"
        logger.warning("%s: %s. %s.", self._title, error, outcome, exc_info=traceback)
        seconds = RETRY_SECONDS[min(self._failures, len(RETRY_SECONDS) - 1)]
        self._failures += 1
        try:
            await asyncio.wait_for(self._released.wait(), seconds)
        except TimeoutError:
            return


class Feed(Service):
    """A Faust service: it starts after the app's agents and stops before them."""

    mundane_level = "debug"

    def __init__(
        self,
        app: faust.App,
        settings: Settings,
        name: str,
        topic: str | Callable[[], str],
        open_task: Callable[[list[int], TaskHealth], Task],
        prepare: Callable[[], object] | None,
        together: bool,
    ) -> None:
        super().__init__(beacon=app.beacon)
        self.name = name
        self.channel: Any = _Channel(app)
        self.open_task = open_task
        self.stall_timeout = settings.stall_timeout
        self._app = app
        self._leaving = False
        self._prepare = prepare
        self._together = together
        self._owned: set[int] = set()
        self._supervisors: dict[tuple[int, ...], _Supervisor] = {}
        self._regrouping = asyncio.Lock()
        self._membership = Membership(settings, name, topic, self._assigned, self._revoked)

    @property
    def membership(self) -> TaskHealth:
        return self._membership.health

    def task_healths(self) -> dict[str, TaskHealth]:
        """Each task's health, by its title."""
        return {
            title_of(self.name, key): each.health for key, each in dict(self._supervisors).items()
        }

    async def on_start(self) -> None:
        if self._prepare is not None:
            await asyncio.to_thread(self._prepare)
        if not self._leaving:
            logger.info("%s: joining its consumer group", self.name)
            self._membership.start()

    async def on_stop(self) -> None:
        # Faust stops services one by one, which for many learners could outlast a grace period.
        await asyncio.gather(*(feed._leave() for feed in feeds_of(self._app)))

    async def _leave(self) -> None:
        self._leaving = True
        await self._regroup([], list(self._owned), still_ours=True)
        if self._membership.is_alive():
            await asyncio.to_thread(self._membership.leave)

    def _assigned(self, partitions: list[int]) -> None:
        asyncio.run_coroutine_threadsafe(self._regroup(partitions, [], True), self.loop).result()

    def _revoked(self, partitions: list[int], still_ours: bool) -> None:
        # Blocking holds the rebalance back until the last snapshot is written.
        asyncio.run_coroutine_threadsafe(
            self._regroup([], partitions, still_ours), self.loop
        ).result()

    async def _regroup(self, gained: list[int], lost: list[int], still_ours: bool) -> None:
        async with self._regrouping:
            self._owned = set() if self._leaving else (self._owned | set(gained)) - set(lost)
            owned = sorted(self._owned)
            wanted = {tuple(owned)} if self._together and owned else {(each,) for each in owned}
            unwanted = self._supervisors.keys() - wanted
            await asyncio.gather(*(self._supervisors[key].release(still_ours) for key in unwanted))
            for key in unwanted:
                del self._supervisors[key]
                logger.info("%s: released", title_of(self.name, key))
            for task in self._supervisors.values():
                task.health.rebalanced = True
            for key in sorted(wanted - self._supervisors.keys()):
                logger.info("%s: assigned", title_of(self.name, key))
                self._supervisors[key] = _Supervisor(self, list(key))


def title_of(name: str, partitions: Sequence[int]) -> str:
    shown = [*map(str, partitions[:4]), *(["..."] if len(partitions) > 4 else [])]
    return f"{name}[{','.join(shown)}]"

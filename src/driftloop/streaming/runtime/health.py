"""`/health`, `/live`, `/ready` and `/metrics` for the feeds of one Faust app."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from weakref import WeakSet

import faust
from aiohttp import web
from mode import Service
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector

from driftloop.errors import SettingsError
from driftloop.settings import Settings
from driftloop.streaming.runtime.feed import Feed, feeds_of
from driftloop.streaming.runtime.prometheus import Sample, families, status_samples
from driftloop.streaming.runtime.task_health import TaskHealth

# A task is taken to hang once it has shown no activity for this many stall timeouts.
HANG_STALLS = 4

_served: WeakSet[faust.App] = WeakSet()


def serve_health(app: faust.App, settings: Settings) -> None:
    """Serve the endpoints if there is a `health_port`. The first call for an app counts.

    Call it before attaching a feed, so that it answers while the feed is starting.
    """
    if settings.health_port is not None and app not in _served:
        _served.add(app)
        app.service(_Server(app, settings.health_host, settings.health_port))  # type: ignore[arg-type]


def problems(app: faust.App) -> list[str]:
    """What has stalled. A worker that is in its group with no partition to serve is healthy."""
    return [
        f"{title}: {problem}"
        for feed in feeds_of(app)
        for title, health in ({feed.name: feed.membership} | feed.task_healths()).items()
        if (problem := _stall(feed, health))
    ]


def unready(app: faust.App) -> list[str]:
    """What has stalled, or has yet to recover."""
    task_healths = {
        title: health for feed in feeds_of(app) for title, health in feed.task_healths().items()
    }
    waiting = {title: health.problem for title, health in task_healths.items() if not health.ready}
    return problems(app) or [f"{title}: {why or 'is recovering'}" for title, why in waiting.items()]


def hangs(app: faust.App) -> list[str]:
    """What only a restart can cure. A task that keeps trying, as while Kafka is down, is alive."""
    return [
        f"{title}: stuck for {seconds:.0f} s"
        for feed in feeds_of(app)
        for title, health in feed.task_healths().items()
        if (seconds := time.monotonic() - health.active_at) > HANG_STALLS * feed.stall_timeout
    ]


def _stall(feed: Feed, health: TaskHealth) -> str | None:
    if health is feed.membership and not health.has_progressed:
        return health.problem
    if (seconds := health.silence()) > feed.stall_timeout:
        return f"no progress for {seconds:.0f} s" + (
            f" ({health.problem})" if health.problem else ""
        )
    return None


class _Statuses(Collector):
    def __init__(self, app: faust.App) -> None:
        self._app = app

    def collect(self) -> list[Metric]:
        return families(self._samples())

    def _samples(self) -> Iterator[Sample]:
        for feed in feeds_of(self._app):
            for health in feed.task_healths().values():
                for status in health.statuses.values():
                    labels = {key: str(status[key]) for key in ("pipeline", "learner", "partition")}
                    stalled = _stall(feed, health) is not None
                    yield "learner_up", labels, not stalled
                    yield from status_samples(status, labels, silent=stalled)


class _Server(Service):
    mundane_level = "debug"

    def __init__(self, app: faust.App, host: str, port: int) -> None:
        super().__init__(beacon=app.beacon)
        self._app = app
        self._address = host, port
        self._runner: web.AppRunner | None = None

    async def on_start(self) -> None:
        routes = web.Application()
        routes.router.add_get("/metrics", self._metrics)
        for path, check in {"/health": problems, "/ready": unready, "/live": hangs}.items():
            routes.router.add_get(path, partial(self._probe, check))
        self._runner = web.AppRunner(routes, access_log=None, shutdown_timeout=1.0)
        await self._runner.setup()
        host, port = self._address
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            raise SettingsError(
                f"Cannot serve health checks on {host}:{port}: {error.strerror}. "
                "Choose another --health-port."
            ) from None

    async def on_stop(self) -> None:
        if self._runner is not None:
            await self._runner.cleanup()

    async def _probe(
        self, check: Callable[[faust.App], list[str]], request: web.Request
    ) -> web.Response:
        found = check(self._app)
        return web.json_response({"ok": not found, "problems": found}, status=503 if found else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = generate_latest(_Statuses(self._app))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

"""`/health` and `/metrics` for the feeds of one Faust app."""

from collections.abc import Iterator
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
from driftloop.streaming.runtime.pulse import Pulse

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
        f"{feed.name}{'' if partition is None else [partition]}: {problem}"
        for feed in feeds_of(app)
        for partition, pulse in feed.pulses().items()
        if (problem := _stall(feed, partition, pulse))
    ]


def _stall(feed: Feed, partition: int | None, pulse: Pulse) -> str | None:
    if partition is None and not pulse.has_beaten:
        return pulse.problem
    if (seconds := pulse.silence()) > feed.stall_timeout:
        return f"no progress for {seconds:.0f} s" + (f" ({pulse.problem})" if pulse.problem else "")
    return None


class _Statuses(Collector):
    def __init__(self, app: faust.App) -> None:
        self._app = app

    def collect(self) -> list[Metric]:
        return families(self._samples())

    def _samples(self) -> Iterator[Sample]:
        for feed in feeds_of(self._app):
            for partition, pulse in feed.pulses().items():
                if (status := pulse.status) is not None:
                    labels = {key: str(status[key]) for key in ("pipeline", "learner", "partition")}
                    yield "learner_up", labels, not _stall(feed, partition, pulse)
                    yield from status_samples(status, labels)


class _Server(Service):
    mundane_level = "debug"

    def __init__(self, app: faust.App, host: str, port: int) -> None:
        super().__init__(beacon=app.beacon)
        self._app = app
        self._address = host, port
        self._runner: web.AppRunner | None = None

    async def on_start(self) -> None:
        routes = web.Application()
        routes.add_routes([web.get("/health", self._health), web.get("/metrics", self._metrics)])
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

    async def _health(self, request: web.Request) -> web.Response:
        found = problems(self._app)
        return web.json_response({"ok": not found, "problems": found}, status=503 if found else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = generate_latest(_Statuses(self._app))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

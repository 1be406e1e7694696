"""Starting and stopping the dashboard."""

import asyncio
import errno
import signal
from collections.abc import Callable, Sequence

from aiohttp import web

from driftloop.dashboard.access import Access
from driftloop.dashboard.pipeline import Pipeline
from driftloop.dashboard.routes import create_app
from driftloop.dashboard.watcher import Watcher
from driftloop.errors import SettingsError
from driftloop.settings import Settings


async def serve(
    each_pipeline: Sequence[Settings], access: Access, port: int, on_ready: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` is given the page's address."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    pipelines = [Pipeline(settings) for settings in each_pipeline]
    runner = web.AppRunner(create_app(pipelines, access), access_log=None, shutdown_timeout=2)
    await runner.setup()
    watchers: list[Watcher] = []
    try:
        await _listen(runner, access.host, port)
        for pipeline in pipelines:
            watchers.append(Watcher(pipeline))
            watchers[-1].start()
        on_ready(access.address(runner.addresses[0][1]))
        await stopping.wait()
    finally:
        await runner.cleanup()
        for watcher in watchers:
            watcher.stop()
        for watcher in watchers:
            watcher.join()


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SettingsError(f"Port {port} is in use. Choose another with --port.") from error
        raise SettingsError(
            f"Cannot listen on {host}:{port}: {error.strerror or error}. Check --host and --port."
        ) from error

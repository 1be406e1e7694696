"""A Faust app with driftloop's settings, and a way to run it as a command."""

import asyncio
import ctypes
import gc
import logging
import platform
import signal
import tempfile
from collections.abc import Iterable
from typing import Any

import faust
from faust.app.base import BootStrategy
from mode import ServiceT

from driftloop.errors import DriftloopError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients


class _KafkaOnlyIfUsed(BootStrategy):
    """Feeds bring their own clients, so Faust's connect only for an app's own topics or tables."""

    def server(self) -> Iterable[ServiceT]:
        has_topics = any(list(agent.get_topic_names()) for agent in self.app.agents.values())
        self.enable_kafka = has_topics or bool(self.app.tables)
        return super().server()


class _App(faust.App):
    BootStrategy = _KafkaOnlyIfUsed


def new_app(settings: Settings, app_id: str) -> faust.App:
    # Faust makes its data folder even when there are no tables to keep in it.
    folder = tempfile.TemporaryDirectory(prefix="driftloop-")
    options: dict[str, Any] = {"datadir": folder.name, **clients.faust_options(settings)}
    app = _App(app_id, **options)
    app.add_context(folder)
    return app


def run_app(app: faust.App) -> None:
    """Serve until SIGINT or SIGTERM, then stop cleanly. Raises whatever made the app crash."""
    _log_to_standard_error()
    _reuse_freed_memory()
    app.finalize()
    app.loop.run_until_complete(_serve(app))
    if app.crash_reason is not None:
        raise app.crash_reason


async def _serve(app: faust.App) -> None:
    serving = asyncio.create_task(_start_and_wait(app))
    for number in (signal.SIGINT, signal.SIGTERM):
        app.loop.add_signal_handler(number, serving.cancel)
    try:
        await asyncio.wait([serving])
    finally:
        await app.stop()
    if not serving.cancelled():
        serving.result()


async def _start_and_wait(app: faust.App) -> None:
    await app.start()
    # A batch allocates thousands of objects and frees them all. At Python's usual thresholds that
    # sets off collections that walk everything Numba and river have imported.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    await app.wait()


def _reuse_freed_memory() -> None:
    """glibc would give each batch's buffers back to the kernel, and fault them in for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold, arenas = -1, -2, -3, -8
        # Threads' own arenas are unmapped whatever the thresholds say.
        ctypes.CDLL(None).mallopt(arenas, 1)
        for parameter, megabytes in ((trim_threshold, 64), (top_pad, 16), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(parameter, megabytes << 20)


def _log_to_standard_error() -> None:
    if logging.getLogger().handlers:
        return
    handler = logging.StreamHandler()
    handler.addFilter(_is_not_a_refusal)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("driftloop").setLevel(logging.INFO)
    # Faust's services log each step of starting and stopping under their own module's name.
    logging.getLogger(__name__).setLevel(logging.WARNING)


def _is_not_a_refusal(record: logging.LogRecord) -> bool:
    """Faust logs a crash with a traceback; a refusal is reported once, by the caller."""
    crashed = "Crashed" in str(record.msg)
    return not (crashed and any(isinstance(each, DriftloopError) for each in record.args or ()))

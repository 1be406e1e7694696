"""Starting and stopping the scoring server."""

import asyncio
import gc
import sys
from collections.abc import Callable
from contextlib import closing

from driftloop.settings import Settings
from driftloop.tools.serve.champion import Champion
from driftloop.tools.serve.routes import create_app
from driftloop.tools.web.access import Access
from driftloop.tools.web.server import listening, stop_signal

# The longest that a request waits for its turn while a model is being loaded.
SWITCH_SECONDS = 0.0005


async def serve(
    settings: Settings, shard: int, refresh: float, access: Access, on_ready: Callable[[str], None]
) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` is given the address, after the first reading."""
    stopping = stop_signal()
    sys.setswitchinterval(SWITCH_SECONDS)
    with closing(Champion(settings, shard, refresh)) as champion:
        async with listening(create_app(champion, access), access, settings.serve.port) as address:
            champion.start()
            while not (champion.has_tried or stopping.is_set()):
                await asyncio.sleep(0.05)
            # Or each full collection would walk the compiler's objects, for tens of milliseconds.
            gc.freeze()
            on_ready(address)
            await stopping.wait()

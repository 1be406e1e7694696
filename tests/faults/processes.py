"""Workers and oracles as real processes, which can be killed on a line of their log.

They are forked from a server that has done the imports, which are most of the cost of a start.
"""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from importlib import import_module

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.faults.preloaded"])


def _run(module, arguments, output):
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    threading.Thread(target=_die_with_harness, daemon=True).start()
    import_module(module).main(arguments)


def _die_with_harness():
    multiprocessing.parent_process().join()
    os._exit(1)


class Process:
    def __init__(self, arguments, log, module="driftloop.cli", kill_at=None):
        self.joined, self.tasks = threading.Event(), 0
        # Whether it ended because the harness meant it to.
        self.ended_on_purpose = False
        self._kill_at, self.log, self.folder = (kill_at, threading.Lock()), log, None
        self._output, writer = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run, args=(module, [*map(str, arguments)], writer))
        self._process.start()
        writer.close()
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def _follow(self):
        with (
            self._output,
            open(self._output.fileno(), "rb", closefd=False) as lines,
            self.log.open("wb", buffering=0) as log,
        ):
            for line in lines:
                text, once = self._kill_at
                if text and text in line and once.acquire(blocking=False):
                    self.signal(signal.SIGKILL)
                if b"joining its consumer group" in line:
                    self.joined.set()
                self.tasks += (b"]: assigned" in line) - (b"]: released" in line)
                log.write(line)

    @property
    def running(self):
        # Its output closes when it ends.
        return self._reader.is_alive()

    def kill_at(self, text, once):
        """Of the processes that share the lock `once`, only the first to log `text` is killed."""
        self._kill_at = text, once

    def signal(self, number):
        self.ended_on_purpose |= number in (signal.SIGKILL, signal.SIGTERM)
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)

    def kill(self):
        if self.running:
            self.signal(signal.SIGKILL)
        self._reader.join()
        self._process.join()

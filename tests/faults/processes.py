"""Workers and oracles as real processes, which can be killed on a line of their log."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

from driftloop.streaming.tether import start_tethered

ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, arguments, log, module="driftloop", kill_at=None):
        self.joined = threading.Event()
        # Whether it ended because the harness meant it to.
        self.ended_on_purpose = False
        self._kill_at, self.log = kill_at, log
        self._popen = start_tethered(
            [sys.executable, "-m", module, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=ROOT,
        )
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def _follow(self):
        with self._popen.stdout as lines, self.log.open("wb", buffering=0) as log:
            for line in lines:
                if self._kill_at and self._kill_at in line:
                    self.signal(signal.SIGKILL)
                if b"joining its consumer group" in line:
                    self.joined.set()
                log.write(line)

    @property
    def running(self):
        return self._popen.poll() is None

    def kill_at(self, text):
        self._kill_at = text

    def signal(self, number):
        self.ended_on_purpose |= number in (signal.SIGKILL, signal.SIGTERM)
        self._popen.send_signal(number)

    def kill(self):
        if self.running:
            self.signal(signal.SIGKILL)
        self._popen.wait()
        self._popen.stdin.close()
        self._reader.join()

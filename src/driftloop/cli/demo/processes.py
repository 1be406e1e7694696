"""The demo's processes: started, restarted when killed, and never left behind."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from driftloop.errors import DriftloopError
from driftloop.settings import Settings
from driftloop.tools.tether import start_tethered

STOP_SECONDS = 20.0
# A process that fails by itself this often within the time is not going to recover.
MAX_FAILURES = 3
FAILURE_SECONDS = 300.0
_STOPPED_BY_VISITOR = (0, -signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL)


@dataclass
class _Child:
    arguments: list[str]
    ends: bool
    process: subprocess.Popen[bytes]
    failures: list[float] = field(default_factory=list)


class Supervisor:
    """Runs `driftloop` commands on the settings' cluster, with their logs in `folder`."""

    def __init__(
        self, settings: Settings, folder: Path, say: Callable[[str], None], gently: bool
    ) -> None:
        self._folder, self._say, self._gently = folder, say, gently
        self._children: dict[str, _Child] = {}
        config = folder / "driftloop.toml"
        config.touch(0o600)
        config.write_text(_as_toml(settings), encoding="utf-8")
        self._environment = {
            **{name: value for name, value in os.environ.items() if not _is_setting(name)},
            "DRIFTLOOP_CONFIG": str(config),
            "TMPDIR": str(folder),
        }

    def start(self, name: str, arguments: list[str], ends: bool = False) -> None:
        """With `ends`, a clean exit is the end of its work, not a reason to restart it."""
        self._children[name] = _Child(arguments, ends, self._launch(name, arguments))

    def pid(self, name: str) -> int:
        return self._children[name].process.pid

    def producers_ended(self) -> bool:
        return all(child.process.returncode == 0 for child in self._children.values() if child.ends)

    def check(self) -> None:
        for name, child in self._children.items():
            code = child.process.poll()
            if code is None or (code == 0 and child.ends):
                continue
            child.process.communicate()
            if code not in _STOPPED_BY_VISITOR:
                self._count_failure(name, child)
            child.process = self._launch(name, child.arguments)
            self._say(f"{name} stopped, and is starting again as process {child.process.pid}.")

    def stop(self) -> None:
        processes = [child.process for child in self._children.values()]
        deadline = time.monotonic() + STOP_SECONDS
        for process in processes:
            process.terminate() if self._gently else process.kill()
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline - time.monotonic()))
            process.kill()
            process.communicate()

    def _launch(self, name: str, arguments: list[str]) -> subprocess.Popen[bytes]:
        # -P keeps files in the working folder from being imported in place of libraries.
        command = [sys.executable, "-P", "-m", "driftloop", *arguments]
        with self._log(name).open("ab") as log:
            return start_tethered(command, stdout=log, stderr=log, env=self._environment)

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def _count_failure(self, name: str, child: _Child) -> None:
        now = time.monotonic()
        child.failures = [*(at for at in child.failures if now - at < FAILURE_SECONDS), now]
        if len(child.failures) >= MAX_FAILURES:
            last_lines = self._log(name).read_text(errors="replace").splitlines()[-5:]
            raise DriftloopError("\n".join([f"{name} keeps failing. Its log ends:", *last_lines]))


def _is_setting(variable: str) -> bool:
    name = variable.lower()
    field_name = name.removeprefix("driftloop_").split("__")[0]
    return name.startswith("driftloop_") and field_name in Settings.model_fields


def _as_toml(settings: Settings) -> str:
    kafka = settings.kafka.model_dump(exclude_unset=True)
    properties = kafka.pop("properties", {})
    tables = {
        "": {"bootstrap": settings.bootstrap, "replication": settings.replication},
        "[kafka]": kafka,
        "[kafka.properties]": properties,
    }
    lines = []
    for header, table in tables.items():
        lines.append(header)
        lines += [f"{_toml(k)} = {_toml(v)}" for k, v in table.items() if v is not None]
    return "\n".join(lines)


def _toml(value: object) -> str:
    """JSON's strings, numbers and booleans are TOML's too."""
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    elif isinstance(value, Path):
        value = str(value.absolute())
    return json.dumps(value, ensure_ascii=False)

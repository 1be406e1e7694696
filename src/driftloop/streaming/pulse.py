"""Signs of life that a partition's thread leaves for the health check."""

import time
from dataclasses import dataclass, field
from typing import Any


class Revoked(Exception):
    """The partition was taken away while it was being opened."""


@dataclass
class Pulse:
    beaten_at: float = field(default_factory=time.monotonic)
    problem: str | None = None
    """Why the last attempt failed, until the next beat."""
    status: dict[str, Any] | None = None
    """The last status published, if the task publishes any."""
    has_beaten: bool = False
    stopping: bool = False

    def beat(self) -> None:
        self.beaten_at = time.monotonic()
        self.problem, self.has_beaten = None, True

    def silence(self) -> float:
        return time.monotonic() - self.beaten_at

    def check_owned(self) -> None:
        if self.stopping:
            raise Revoked

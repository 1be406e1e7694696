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
    """Why the last attempt failed, until things go well again."""
    status: dict[str, Any] | None = None
    """The last status published, if the task publishes any."""
    has_beaten: bool = False
    failing_since: float | None = None
    """Set while attempts keep failing: each may beat before it meets the same bad record."""
    stopping: bool = False

    def beat(self) -> None:
        self.beaten_at = time.monotonic()
        self.has_beaten = True
        if self.failing_since is None:
            self.problem = None

    def fail(self, problem: str) -> None:
        self.problem = problem
        self.failing_since = self.failing_since or time.monotonic()

    def silence(self) -> float:
        return time.monotonic() - min(self.beaten_at, self.failing_since or self.beaten_at)

    def check_owned(self) -> None:
        if self.stopping:
            raise Revoked

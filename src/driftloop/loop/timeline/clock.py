"""Stream time: how far the instances' own times have got."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from driftloop.storage.container import require

# The clock moves in steps of this share of the timeout that it serves.
_STEP = 1 / 1000
# A longer leap than this share of it is believed only once the next row agrees.
_TRUSTED_LEAP = 1 / 10


class StreamClock:
    """Never goes back, and is not moved by one wild time."""

    def __init__(self, timeout: float) -> None:
        self.now: float | None = None
        self.untimed = 0
        self._step, self._trusted = timeout * _STEP, timeout * _TRUSTED_LEAP
        self._previous: float | None = None

    def ticks(self, times: Iterable[float]) -> Iterator[tuple[int, float]]:
        """Yield `(index, time)` for each row before which the clock moves."""
        for index, time in enumerate(times):
            if time != time:
                self.untimed += 1
                continue
            previous, self._previous = self._previous, time
            now = -math.inf if self.now is None else self.now
            if time - now > self._trusted:
                agreed = now if previous is None else min(time, previous)
                time = time if time - agreed <= self._trusted else agreed
            if time > now and time - now >= self._step:
                self.now = time
                yield index, time

    def export(self) -> list[Any]:
        return [self.now, self._previous, self.untimed]

    def restore(self, state: list[Any]) -> None:
        self.now, self._previous, self.untimed = state
        times_sound = all(isinstance(each, float | None) for each in state[:2])
        require(times_sound and type(self.untimed) is int, "its stream time")

"""Times, each as a moment, an hour and a weekday."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from driftloop.encoding.columns import Block
from driftloop.encoding.time_columns import Moments
from driftloop.encoding.times import Moment, read_moment
from driftloop.encoding.types.base import Guessable

_DAY, _WEEK = 86_400, 7 * 86_400
# 1970 began on a Thursday, and Monday is 0.
_FIRST_WEEKDAY = 3


class Time(Guessable):
    """The hour, with its fraction, and the weekday are those of the clock that wrote the time."""

    kind = "time"

    def shape(self) -> list[tuple[str, int]]:
        return [("moment", 0), ("hour", 0), ("weekday", 0)]

    def _read(self, value: Any) -> Sequence[float]:
        moment = read_moment(value, self.name)
        if moment is None:
            return ()
        days, seconds = divmod(moment.second + moment.offset, _DAY)
        return moment.epoch, seconds / 3600, float((days + _FIRST_WEEKDAY) % 7)

    def block(self, moments: Moments) -> Block:
        """What `_read` gives for each, as a column."""
        days, seconds = np.divmod(moments.seconds + (moments.offset or 0), _DAY)
        return np.array([moments.epochs, seconds / 3600, (days + _FIRST_WEEKDAY) % 7])

    def examples(self) -> Iterable[Any]:
        return [Moment(0, 0).iso()]

    def value(self, cells: Sequence[float]) -> Any:
        epoch, hour, weekday = cells
        if epoch != epoch:
            return None
        second = math.floor(epoch)
        local = (int(weekday) - _FIRST_WEEKDAY) * _DAY + round(hour * 3600)
        offset = (local - second + _WEEK // 2) % _WEEK - _WEEK // 2
        # Centuries away, a float rounds the last microsecond up to the next second.
        spill = int(offset % 60 == 59)
        microsecond = 999_999 if spill else min(round((epoch - second) * 1e6), 999_999)
        return Moment(second - spill, microsecond, offset + spill).iso()

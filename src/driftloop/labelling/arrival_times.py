"""Rows whose time of arrival was in doubt. Each is taken to have come when the doubt ended."""

import math
from bisect import bisect_right
from operator import itemgetter

import numpy as np

from driftloop.kernels.arrays import Floats2


class UncertainArrivals:
    """The engine stamps a row with its clock, which stands still while a leap is voted on."""

    def __init__(self, shortest: float, kept_for: float) -> None:
        self._shortest, self._kept_for = shortest, kept_for
        # Rows stamped from a span's start on had come by its end. The last may have no end yet.
        self._spans: list[list[float]] = []

    @property
    def is_open(self) -> bool:
        return bool(self._spans) and self._spans[-1][1] == math.inf

    def begin(self, clock: float) -> None:
        self._spans.append([clock, math.inf])

    def end(self, clock: float) -> None:
        start, _ = self._spans.pop()
        self._spans = [span for span in self._spans if span[1] > clock - self._kept_for]
        if clock - start > self._shortest:
            self._spans.append([start, clock])

    def latest_stamp(self, time: float) -> float:
        """Rows with stamps up to this one had surely come by `time`."""
        span = self._span_of(time)
        return time if span is None else math.nextafter(span[0], -math.inf)

    def time_of(self, stamp: float) -> float:
        span = self._span_of(stamp)
        return stamp if span is None or span[1] == math.inf else span[1]

    def _span_of(self, time: float) -> list[float] | None:
        at = bisect_right(self._spans, time, key=itemgetter(0))
        return self._spans[at - 1] if at and time < self._spans[at - 1][1] else None

    def export(self) -> Floats2:
        return np.array(self._spans, np.float64).reshape(-1, 2)

    def restore(self, spans: Floats2) -> None:
        self._spans = spans.astype(np.float64).reshape(-1, 2).tolist()

"""Merging partitions by time. Each partition keeps its own order, whatever its times say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftloop.reading.record_columns import NO_TIMESTAMP, TIMESTAMP, Records

Times = NDArray[np.float64]

# Enough for the id or the time that most records begin with.
_TIE_BYTES = 48


def written_times(records: Records) -> Times:
    """Kafka's timestamps in seconds; NaN where there is none."""
    stamps = records.numbers[TIMESTAMP]
    return np.where(stamps == NO_TIMESTAMP, np.nan, stamps / 1000)


def ascending(times: Times, slack: float = 0.0) -> Times:
    """One partition's times, made to rise. A missing or wild one takes a neighbour's.

    A time is wild if it is later than the next by more than `slack`.
    """
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[:1]).any():
        return times
    known = np.maximum.accumulate(np.where(np.isnan(times), 0, np.arange(len(times))))
    filled = np.nan_to_num(times[known], nan=-np.inf)
    filled[:-1] = np.where(filled[:-1] > filled[1:] + slack, filled[1:], filled[:-1])
    rising: Times = np.maximum.accumulate(filled)
    return rising


def merged_order(records: Records, times: Sequence[Times]) -> NDArray[Any]:
    """Indices into `records`: some partitions, one after another, each with `ascending` times.

    Kafka counts milliseconds, in which a busy producer writes hundreds of records. Those are
    ordered by how they begin, which is right where that is a rising id or a finer time.
    """
    every, sizes = np.concatenate(times), list(map(len, times))
    order = np.argsort(every, kind="stable")
    rising = every[order]
    later = rising[1:] != rising[:-1]
    if len(times) == 1 or later.all():
        return order
    moment = np.zeros(len(every), np.int64)
    moment[order[1:]] = later.cumsum()
    keys = np.empty(len(every), [("moment", ">u4"), ("start", f"S{_TIE_BYTES}"), ("place", ">u4")])
    keys["moment"] = moment
    keys["start"] = records.texts()
    keys["place"] = np.concatenate([np.arange(size) for size in sizes])
    order = np.argsort(keys.view(f"S{keys.itemsize}"), kind="stable")
    # The places that a partition won go to its records in their own order.
    owners = np.repeat(np.arange(len(sizes), dtype=np.uint16), sizes)[order]
    order[np.argsort(owners, kind="stable")] = np.arange(len(every))
    return order

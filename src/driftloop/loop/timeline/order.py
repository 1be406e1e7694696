"""Merging partitions by time. Each partition keeps its own order, whatever its times say."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftloop.reading.record_columns import NO_TIMESTAMP, TIMESTAMP, Records

Times = NDArray[np.float64]

# Enough for the id or the time that most records begin with.
_TIE_BYTES = 48
# Disorder within so many seconds is not worth looking into.
_JITTER_SECONDS = 1.0
# Labels wait for their own times if they are ahead by up to this many times the usual disorder.
_DISORDERS = 6
# A partition has come back from a leap if it ends this many times nearer to where it leapt from.
_NEARER = 20


def written_times(records: Records) -> Times:
    """Kafka's timestamps in seconds; NaN where there is none."""
    stamps = records.numbers[TIMESTAMP]
    return np.where(stamps == NO_TIMESTAMP, np.nan, stamps / 1000)


def ascending(times: Times, slack: float = 0.0, start: float | None = None) -> Times:
    """One partition's times, made to rise. A missing or wild one takes that of the one before.

    Those that are wild are the fewest without which the rest rise. If disorder is usual, one that
    is ahead by no more than `slack` is kept. `start` is the time that the stream has reached.
    """
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[:1]).any():
        return times
    rising = _carried(times)
    if not (rising - times > _JITTER_SECONDS).any():
        return rising
    sound = _longest_rise(times)
    if (leap := _abandoned_leap(sound, times, start)) is not None:
        sound = _longest_rise(np.where(times < leap, times, np.nan))
    rising = _carried(sound)
    if slack:
        leads = times - rising
        usual = np.nanquantile(abs(leads), 0.75, method="lower")
        rising = _carried(np.where(leads <= min(slack, _DISORDERS * usual), times, sound))
    return rising


def _carried(times: Times) -> Times:
    rising: Times = np.maximum.accumulate(np.where(np.isnan(times), -np.inf, times))
    return rising


def _longest_rise(times: Times) -> Times:
    """The most times that never fall, in their places, with NaN in the others."""
    ends: list[float] = []
    ranks = []
    for time in times.tolist():
        ranks.append(rank := bisect_right(ends, time) if time == time else -1)
        if rank >= 0:
            ends[rank : rank + 1] = (time,)
    kept, wanted = np.full(len(times), np.nan), len(ends) - 1
    for at in reversed(range(len(ranks))):
        if ranks[at] == wanted >= 0:
            kept[at], wanted = times[at], wanted - 1
    return kept


def _abandoned_leap(sound: Times, times: Times, start: float | None) -> float | None:
    """Where a leap landed, if the last record is back where it began. Those since may be many."""
    last = times[~np.isnan(times)][-1]
    earlier, later = sound[sound <= last], sound[sound > last]
    before = earlier[-1] if len(earlier) else start
    if before is None or not len(later):
        return None
    step = max(abs(last - before), float(np.diff(earlier[-_NEARER:]).max(initial=0)))
    return float(later[0]) if _NEARER * step < later[0] - last else None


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

"""A record of numbers for each key: the recently used in memory, and the rest in a log."""

from collections.abc import Iterator

import numpy as np

from driftloop.errors import StateError
from driftloop.features.log import SEGMENT_RECORDS, RecordLog
from driftloop.kernels.arrays import Floats2, Ints, Ints2
from driftloop.kernels.history.index import NO_KEY, NOWHERE, Slots
from driftloop.kernels.history.summaries import COUNTS, LABELLED, SCALES, SEEN, WIDTH
from driftloop.kernels.jit.state import Arrays

IN_MEMORY = 2**16
# Their index then takes 512 MiB.
MOST_RECORDS = 24_000_000
# Records leave memory only after every so many events, so that batches have no say in it.
TIDY_EVENTS = 4096


class EntityTable:
    """An event is a row or a label. Where a record is kept changes no feature.

    Attributes:
        forgotten: Records that were dropped before their time, since there were too many.
    """

    def __init__(self, keep: float, parent: "EntityTable | None" = None) -> None:
        """With a `parent`, this starts as a copy of it, to be thrown away."""
        self.log, self.events, self.forgotten = RecordLog(WIDTH), 0, 0
        self._keep, self._parent = keep, parent
        self.clear()

    def clear(self) -> None:
        """Drop the records that are in memory."""
        self.slots = Slots(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, WIDTH)))

    def __len__(self) -> int:
        only_here = self.log.index.find(self._in_memory()[0]) == NOWHERE
        return self.log.index.count + int(only_here.sum())

    @property
    def room(self) -> int:
        """The most events that may come before the next `advance`."""
        return TIDY_EVENTS - self.events % TIDY_EVENTS

    def claim(self, keys: Ints2, first: int = 0) -> Ints2:
        """Slots for the keys of the coming events, from the `first` of them on."""
        slots, known, places = self.slots, self.slots.index.count, np.empty(keys.shape, np.int64)
        slots.reserve(keys.size)
        slots.claim(keys, self.events + first, places)
        if (new := slice(known, slots.index.count)).stop > known:
            self._load(slots.keys[new], slots.records[new])
        return places

    def _load(self, keys: Ints, records: Floats2) -> None:
        if (parent := self._parent) is not None:
            slots = parent.slots.index.find(keys)
            parent._load(np.where(slots == NOWHERE, keys, NO_KEY), records)
            records[slots != NOWHERE] = parent.slots.records[slots[slots != NOWHERE]]
        elif not self.log.is_whole:
            raise StateError(
                "This snapshot's history is in a store. Attach that, or its changelog."
            )
        elif self.log.index.count and (found := (at := self.log.index.find(keys)) >= 0).any():
            records[found] = self.log.read(at[found])

    def advance(self, events: int, now: float) -> None:
        """Note that these events have passed, the last at `now`. Slots are good until then."""
        self.events += events
        is_due = self.events % TIDY_EVENTS == 0 and self._parent is None
        if is_due and self.slots.index.count > IN_MEMORY:
            keys, last_use, records = self._in_memory()
            leaving, staying = np.split(np.lexsort((keys, last_use)), [-IN_MEMORY * 3 // 4])
            self.log.append(keys[leaving], records[leaving], now)
            self.slots = Slots(keys[staying], last_use[staying], records[staying])
            self._tidy(now, len(leaving))

    def _in_memory(self) -> tuple[Ints, Ints, Floats2]:
        slots, used = self.slots, self.slots.index.count
        return slots.keys[:used], slots.last_use[:used], slots.records[:used]

    def _tidy(self, now: float, step: int) -> None:
        """Move the log's start on, faster than its end, while it is stale or over half waste."""
        log = self.log
        for _ in range(3):
            crowded = log.index.count > MOST_RECORDS
            wasteful = log.stop - log.first > 2 * log.index.count + step
            if log.first == log.stop or not (
                crowded or wasteful or now - log.oldest_time() > self._keep
            ):
                return
            keys, records = log.take_oldest(step)
            times = records[:, [SEEN, LABELLED]]
            live = ((times != 0) & (now - times <= self._keep)).any(axis=1)
            live &= self.slots.index.find(keys) == NOWHERE
            if crowded:
                self.forgotten += int(live.sum())
            elif live.any():
                log.append(keys[live], records[live], now)

    def absorb(self, other: "EntityTable") -> Iterator[None]:
        """Take each record that knows of more rows than its twin here. Yields as it goes."""
        for keys, records in other._pieces():
            while len(keys):
                some, theirs = keys[: self.room], records[: self.room]
                slots = self.claim(some.reshape(-1, 1))[:, 0]
                better = _rows_known(theirs) >= _rows_known(self.slots.records[slots])
                self.slots.records[slots[better]] = theirs[better]
                self.advance(len(some), float(np.median(theirs[:, SEEN])))
                keys, records = keys[len(some) :], records[len(some) :]
                yield

    def _pieces(self) -> Iterator[tuple[Ints, Floats2]]:
        log, step = self.log, SEGMENT_RECORDS * 512
        for first in range(log.first, log.stop, step):
            keys, records = log.latest_between(first, min(first + step, log.stop))
            current = self.slots.index.find(keys) == NOWHERE
            yield keys[current], records[current]
        keys, last_use, records = self._in_memory()
        order = np.lexsort((keys, last_use))
        yield keys[order], records[order]

    def export(self) -> Arrays:
        keys, last_use, records = self._in_memory()
        order = np.argsort(keys)
        return {
            "keys": keys[order],
            "last_use": last_use[order],
            "records": records[order],
            "counts": np.array([self.events, self.forgotten], np.int64),
            "log": np.array([self.log.first, self.log.stop], np.int64),
        }

    def restore(self, arrays: Arrays) -> None:
        """Unless the log is empty, `log.attach` must follow."""
        keys, last_use = (arrays[name].astype(np.int64) for name in ("keys", "last_use"))
        records, require = np.array(arrays["records"], np.float64, order="C"), self.slots.require
        require(keys.shape == last_use.shape == (len(records),), "uneven arrays")
        require(records.shape[1:] == (WIDTH,) and np.isfinite(records).all(), "a bad record")
        require(len(np.unique(keys[keys != NO_KEY])) == len(keys), "a key is there twice")
        self.events, self.forgotten = arrays["counts"].astype(np.int64).tolist()
        first, stop = arrays["log"].astype(np.int64).tolist()
        whole = first % SEGMENT_RECORDS == stop % SEGMENT_RECORDS == 0
        require(whole and 0 <= first <= stop < 2**60 > self.events >= 0, "a count is out of range")
        self.log.first, self.log.stop, self.log.is_whole = first, stop, first == stop
        self.slots = Slots(keys, last_use, records)


def _rows_known(records: Floats2) -> Floats2:
    known: Floats2 = (records[:, SEEN] != 0) + records[:, COUNTS + SCALES - 1]
    return known

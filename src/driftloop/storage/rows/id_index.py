"""From the hash of an id to the rows that may have it, in memory that does not grow with them.

A B-tree with an entry for each row would cost a random write for each. Here rows are indexed a
volume at a time: the newest in sorted arrays, and each full one as a few thousand buckets on disk.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from driftloop.storage.rows.database import Database

VOLUME_ROWS = 2**20
BUCKET_BITS = 14

# A key is a hash in the upper half, and the row's place in its volume in the lower.
Keys = NDArray[np.uint64]


class IdIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._volume = 0
        self._runs: list[Keys] = []

    def reopen(self, end: int) -> None:
        """Follow the stored segments, which stop at row `end`."""
        self._volume, self._runs = max(end - 1, 0) // VOLUME_ROWS, []
        query = "SELECT start, keys FROM segments WHERE start >= ? ORDER BY start"
        for first, hashes in self._database.run(query, self._volume * VOLUME_ROWS):
            self.add(first, hashes)

    def add(self, first: int, hashes: bytes) -> None:
        """Index a segment. None reaches over the end of a volume."""
        volume, place = divmod(first, VOLUME_ROWS)
        if volume != self._volume:
            self._close_volume()
            self._volume = volume
        keys = np.frombuffer(hashes, "<u4").astype(np.uint64) << np.uint64(32)
        keys += np.arange(place, place + len(keys), dtype=np.uint64)
        keys.sort()
        while self._runs and len(self._runs[-1]) <= len(keys):
            keys = np.concatenate([self._runs.pop(), keys])
            keys.sort(kind="stable")
        self._runs.append(keys)

    def _close_volume(self) -> None:
        if not self._runs:
            return
        keys, self._runs = np.sort(np.concatenate(self._runs)).astype("<u8"), []
        buckets, starts = np.unique(keys >> np.uint64(64 - BUCKET_BITS), return_index=True)
        spans = zip(buckets.tolist(), pairwise([*starts.tolist(), len(keys)]), strict=True)
        self._database.run_many(
            "INSERT OR REPLACE INTO buckets VALUES (?, ?)",
            ((bucket << 32 | self._volume, keys[a:b].tobytes()) for bucket, (a, b) in spans),
        )

    def candidates(self, hashed: int) -> Iterator[int]:
        """The rows whose ids have this hash, newest first."""
        bounds = np.array([hashed << 32, hashed << 32 | VOLUME_ROWS], np.uint64)
        for run in reversed(self._runs):
            yield from _matches(run, bounds, self._volume)
        bucket, needle = hashed >> (32 - BUCKET_BITS) << 32, hashed.to_bytes(4, "little")
        # After a rollback, buckets of later volumes stay until they are written again.
        query = "SELECT key, entries FROM buckets WHERE key >= ? AND key < ? ORDER BY key DESC"
        for key, entries in self._database.run(query, bucket, bucket | self._volume):
            if needle in entries:
                yield from _matches(np.frombuffer(entries, "<u8"), bounds, key - bucket)

    def forget(self, since: int, before: int) -> None:
        """Drop the volumes that end after row `since` and by row `before`."""
        low, high = since // VOLUME_ROWS, before // VOLUME_ROWS
        if low < high:
            starts = (bucket << 32 for bucket in range(2**BUCKET_BITS))
            spans = ((start, start | high) for start in starts)
            self._database.run_many("DELETE FROM buckets WHERE key >= ? AND key < ?", spans)


def _matches(keys: Keys, bounds: Keys, volume: int) -> Iterator[int]:
    low, high = keys.searchsorted(bounds).tolist()
    for at in range(high - 1, low - 1, -1):
        yield volume * VOLUME_ROWS + (int(keys[at]) & 0xFFFFFFFF)

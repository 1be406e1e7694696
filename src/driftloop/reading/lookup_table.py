"""A table that remembers what each key's record was at any time."""

from bisect import bisect_right
from collections import deque
from math import inf
from operator import itemgetter
from typing import Any

from driftloop.errors import InvalidValue, StateError

MAX_TABLE_BYTES = 128 * 2**20
MAX_OLD_VERSIONS = 100_000
# What a version takes beside its key and its fields.
_VERSION_BYTES = 64

# From when it holds, and its fields as JSON; None for a record that was removed.
Version = tuple[float, bytes | None]


class LookupTable:
    def __init__(self) -> None:
        self._versions: dict[str, list[Version]] = {}
        # A key for each version that has been superseded, oldest first.
        self._superseded: deque[str] = deque()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._versions)

    def latest_time(self, key: str) -> float | None:
        return versions[-1][0] if (versions := self._versions.get(key)) else None

    def put(self, key: str, time: float, fields: bytes | None) -> None:
        if fields is None and key not in self._versions:
            return
        while self._superseded and self._bytes + _size(key, fields) > MAX_TABLE_BYTES:
            self._forget_oldest()
        if fields is not None and self._bytes + _size(key, fields) > MAX_TABLE_BYTES:
            raise InvalidValue(
                f"The table is over {MAX_TABLE_BYTES:,} bytes. Ignore the fields not needed."
            )
        versions = self._versions.setdefault(key, [])
        at = bisect_right(versions, time, key=itemgetter(0))
        if at and versions[at - 1][0] == time:
            self._bytes -= _size(key, versions.pop(at := at - 1)[1])
        elif versions:
            self._superseded.append(key)
        versions.insert(at, (time, fields))
        self._bytes += _size(key, fields)
        self._drop_if_removed(key)
        if len(self._superseded) > MAX_OLD_VERSIONS:
            self._forget_oldest()

    def get(self, key: str, time: float) -> bytes | None:
        """The latest as of `time`, or of all if that is NaN."""
        if (versions := self._versions.get(key)) is None:
            return None
        if not time < versions[-1][0]:
            return versions[-1][1]
        at = bisect_right(versions, time, key=itemgetter(0))
        return versions[at - 1][1] if at else None

    def _forget_oldest(self) -> None:
        key = self._superseded.popleft()
        self._bytes -= _size(key, self._versions[key].pop(0)[1])
        self._drop_if_removed(key)

    def _drop_if_removed(self, key: str) -> None:
        if len(versions := self._versions[key]) == 1 and versions[0][1] is None:
            self._bytes -= _size(key, None)
            del self._versions[key]

    def export(self) -> dict[str, Any]:
        versions = [
            (key, None if time == -inf else time, fields and fields.decode())
            for key, own in self._versions.items()
            for time, fields in own
        ]
        return {"versions": versions, "superseded": list(self._superseded)}

    def restore(self, state: dict[str, Any]) -> None:
        for key, time, text in state["versions"]:
            version = -inf if time is None else float(time), text and text.encode()
            self._versions.setdefault(key, []).append(version)
            self._bytes += _size(key, version[1])
        self._superseded.extend(state["superseded"])
        expected = [key for key, own in self._versions.items() for _ in own[1:]]
        if sorted(self._superseded) != sorted(expected):
            raise StateError("A stored lookup table is not consistent.")


def _size(key: str, fields: bytes | None) -> int:
    return _VERSION_BYTES + len(key) + len(fields or b"")

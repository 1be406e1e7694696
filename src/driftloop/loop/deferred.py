"""Work on rows that is put off, because a stream with inline labels never needs it done."""

from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """The latest run of rows, and enough earlier ones to reach `rows` further back."""

    def __init__(self, rows: int) -> None:
        self._reach = rows
        self._runs: deque[tuple[int, T]] = deque()
        self._rows = 0

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, rows: int, run: T) -> None:
        while self._runs and self._rows - self._runs[0][0] >= self._reach:
            self._rows -= self._runs.popleft()[0]
        self._runs.append((rows, run))
        self._rows += rows

    def take(self) -> list[T]:
        runs, self._runs, self._rows = self._runs, deque(), 0
        return [run for _, run in runs]

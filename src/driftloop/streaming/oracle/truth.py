"""Answering from the truth topic, with a real oracle's losses and mistakes."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from typing import Any

import orjson

from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.kafka.reader import PATIENCE_SECONDS, Source, objects
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.oracle.requests import LabelRequest, Outcome
from driftloop.streaming.runtime.feed import in_partition_thread

GENERATION_ROWS = 1_000_000
MAX_WAITING = 10_000
MAX_CLASSES = 1000
TRUTH_TIMEOUT = 600.0
READ_BYTES = 1 << 20
READ_SECONDS = 0.5


class TruthIndex:
    """The labels of the latest one to two million ids, in temporary files rather than memory."""

    def __init__(self, generation_rows: int = GENERATION_ROWS) -> None:
        self._generation_rows = generation_rows
        self._generations = [_new_generation()]
        self._rows = 0

    def add(self, truths: Mapping[str, bytes]) -> bool:
        """True if that filled a generation, and the one before it was forgotten."""
        with self._generations[0] as newest:
            newest.executemany("REPLACE INTO truth VALUES (?, ?)", truths.items())
        self._rows += len(truths)
        if self._rows < self._generation_rows:
            return False
        for old in self._generations[1:]:
            old.close()
        self._generations, self._rows = [_new_generation(), newest], 0
        return True

    def get(self, id_: str) -> bytes | None:
        for each in self._generations:
            if row := each.execute("SELECT label FROM truth WHERE id = ?", (id_,)).fetchone():
                return bytes(row[0])
        return None

    def close(self) -> None:
        for each in self._generations:
            each.close()


def _new_generation() -> sqlite3.Connection:
    # With no name, SQLite keeps a 2 MB cache over a file that vanishes with the process.
    database = sqlite3.connect("")
    database.execute("PRAGMA journal_mode = OFF")
    database.execute("CREATE TABLE truth (id TEXT PRIMARY KEY, label BLOB) WITHOUT ROWID")
    return database


class Flaws:
    """Loss and noise that depend on the id alone: the same for each learner, and on every run."""

    def __init__(self, drop: float, noise: float, seed: int) -> None:
        self._drop = drop
        self._noise = noise
        self._seed = seed
        self._classes: set[bytes] = set()

    def notice(self, labels: Iterable[bytes]) -> None:
        if self._noise and len(self._classes) < MAX_CLASSES:
            self._classes.update(labels)

    def apply(self, id_: str, label: bytes) -> Any:
        if self._drop and self._draw(id_, b"drop") < self._drop:
            return None
        if self._noise and self._draw(id_, b"noise") < self._noise:
            wrong = self._classes - {label}
            label = max(wrong, key=lambda each: self._draw(id_, each), default=label)
        return orjson.loads(label)

    def _draw(self, id_: str, purpose: bytes) -> float:
        digest = hashlib.blake2b(f"{self._seed}:{id_}:".encode() + purpose, digest_size=6).digest()
        return int.from_bytes(digest) / (1 << 48)


class TruthAnswerer:
    """Reads the truth only as far as requests need, so a replay may be any distance ahead."""

    def __init__(self, settings: Settings, group: str, partitions: int, flaws: Flaws) -> None:
        self._topic = Topics.of(settings).truth
        self._flaws = flaws
        self._waiting: dict[str, tuple[float, list[LabelRequest]]] = {}
        with ExitStack() as stack:
            self._index = stack.enter_context(closing(TruthIndex()))
            self._reader = stack.enter_context(closing(InputReader(settings, group, {})))
            catalog = Catalog(settings)
            sources = [(self._topic, each) for each in range(partitions)]
            saved = catalog.committed(group, sources)
            self._reader.add({s: max(saved.get(s, 0), catalog.start(s)) for s in sources})
            self._reader.warm_up(sources, PATIENCE_SECONDS)
            self._resources = stack.pop_all()
        # Where each generation of the index began. A restart reads again from the older.
        self._starts = (self._reader.positions, self._reader.positions)

    @property
    def appetite(self) -> int:
        return READ_BYTES // 2 if len(self._waiting) <= MAX_WAITING else 0

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    async def advance(self, requests: list[LabelRequest]) -> list[Outcome]:
        return await in_partition_thread(self._advance, requests)

    def offsets(self) -> Mapping[Source, int]:
        return self._starts[0]

    def close(self) -> None:
        self._resources.close()

    def _advance(self, requests: list[LabelRequest]) -> list[Outcome]:
        outcomes, now = [], time.monotonic()
        for request in requests:
            id_ = str(request.body["id"])
            if (label := self._index.get(id_)) is None:
                self._waiting.setdefault(id_, (now, []))[1].append(request)
            else:
                outcomes.append(Outcome(request, self._flaws.apply(id_, label)))
        while self._waiting and time.monotonic() < now + READ_SECONDS:
            if not self._reader.wait(0.1 if self._reader.behind else 0.0):
                break
            outcomes += self._read_on()
        return outcomes if self._reader.behind else outcomes + self._give_up(now)

    def _read_on(self) -> list[Outcome]:
        truths = {
            str(truth["id"]): orjson.dumps(truth["label"])
            for run in self._reader.take(READ_BYTES)
            for record in run.records
            for truth in objects(record.value)
            if "id" in truth and isinstance(truth.get("label"), str | int | float)
        }
        self._flaws.notice(truths.values())
        if self._index.add(truths):
            self._starts = (self._starts[1], self._reader.positions)
        return [
            Outcome(request, self._flaws.apply(id_, truths[id_]))
            for id_ in [id_ for id_ in self._waiting if id_ in truths]
            for request in self._waiting.pop(id_)[1]
        ]

    def _give_up(self, now: float) -> list[Outcome]:
        error = f"{self._topic} has no label for this id. Only replayed rows have a truth."
        expired: list[str] = []
        for id_, (since, _) in self._waiting.items():
            if now - since < TRUTH_TIMEOUT and len(self._waiting) - len(expired) <= MAX_WAITING:
                break
            expired.append(id_)
        return [Outcome(each, error=error) for id_ in expired for each in self._waiting.pop(id_)[1]]

"""The SQLite file under the row store. It is a cache, so a file that is damaged is begun anew."""

import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from driftloop.errors import DriftloopError

_LOG = """(start INTEGER PRIMARY KEY, stop INTEGER, number INTEGER, before INTEGER, after INTEGER,
    time REAL, keys BLOB, body BLOB)"""
_SCHEMA = f"""
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 8192; PRAGMA cache_size = -16000;
    PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 0;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS segments {_LOG};
    CREATE TABLE IF NOT EXISTS marks {_LOG};
    CREATE INDEX IF NOT EXISTS marks_by_row ON marks (number);
    CREATE TABLE IF NOT EXISTS buckets (key INTEGER PRIMARY KEY, entries BLOB);
    CREATE TABLE IF NOT EXISTS bookmarks (at INTEGER PRIMARY KEY, reach INTEGER);
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value BLOB);
    COMMIT;
"""


class DiskError(DriftloopError):
    """The row store's disk is full or failing. What was committed is safe in Kafka."""


class Database:
    """All changes between two `commit` calls are one transaction."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        try:
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if path is None or isinstance(error, sqlite3.OperationalError):
                    raise
                self.close()
                path.unlink()
                self._open()
        except (sqlite3.Error, OSError) as error:
            raise self.explained(error) from None

    def _open(self) -> None:
        if self.path is not None:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            # It holds the users' rows.
            if not self.path.exists():
                self.path.touch(0o600)
        self._connection = sqlite3.connect(
            self.path or ":memory:", timeout=1.0, check_same_thread=False
        )
        self._connection.executescript(_SCHEMA)

    def run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self.explained(error) from None

    def run_many(self, statement: str, values: Iterable[Sequence[Any]]) -> None:
        try:
            self._connection.executemany(statement, values)
        except sqlite3.Error as error:
            raise self.explained(error) from None

    def commit(self) -> None:
        if self._connection.in_transaction:
            self.run("COMMIT")

    def close(self) -> None:
        self._connection.close()

    @property
    def size(self) -> int:
        return int(self.run("PRAGMA page_count")[0][0] * self.run("PRAGMA page_size")[0][0])

    def explained(self, error: Exception) -> DiskError:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_BUSY":
            remedy = "Another worker is using it. Give each worker a --state-dir of its own"
        elif code == "SQLITE_FULL":
            remedy = "Free some space, give --state-dir a larger disk, or lower hold"
        elif code in ("SQLITE_CORRUPT", "SQLITE_NOTADB") or isinstance(error, ValueError):
            remedy = "Delete the file, and it is rebuilt from Kafka"
        else:
            remedy = "Check that --state-dir is a writable folder on a disk with free space"
        return DiskError(
            f"The row store {self.path or 'in memory'} cannot be used: {error}. {remedy}. "
            "Nothing is lost: the worker goes on from its last commit."
        )

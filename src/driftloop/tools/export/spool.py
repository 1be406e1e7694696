"""Examples set aside on disk, where corrections find the labels that they replace."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import orjson

Example = dict[str, Any]

# What a correction takes over from the label that it replaces, if it does not know it.
_OF_THE_ROW = ("time", "prediction", "reason", "weight")


class Spool:
    """Each row once, with its latest label, in the order in which the rows came."""

    def __init__(self, examples: Iterable[Example], sources: Collection[str] = ()) -> None:
        self._sources = sources
        # An empty name is a temporary file, which SQLite deletes.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE examples (id, time, learned, amends, json)")
        rows = map(_columns, filter(_is_example, examples))
        self._database.executemany("INSERT INTO examples VALUES (?, ?, ?, ?, ?)", rows)
        self._database.execute("CREATE INDEX by_id ON examples (id, learned)")
        query = "SELECT rowid FROM examples WHERE amends ORDER BY learned, rowid"
        for (place,) in self._database.execute(query).fetchall():
            self._amend(place)

    def _amend(self, place: int) -> None:
        run = self._database.execute
        identifier, learned, text = run(
            "SELECT id, learned, json FROM examples WHERE rowid = ?", [place]
        ).fetchone()
        example = orjson.loads(text)
        # If an id was used again, the row that came at the same time is the one that is meant.
        found = run(
            "SELECT rowid, json FROM examples WHERE id = ? AND (learned, rowid) < (?, ?) "
            "ORDER BY time IS ? DESC, learned DESC, rowid DESC",
            [identifier, learned, place, example.get("time")],
        ).fetchone()
        if found:
            earlier = orjson.loads(found[1])
            example |= {
                name: earlier.get(name) for name in _OF_THE_ROW if example.get(name) is None
            }
            run("DELETE FROM examples WHERE rowid = ?", [found[0]])
        if example["label"] is None:
            run("DELETE FROM examples WHERE rowid = ?", [place])
        else:
            _, time, _, _, text = _columns(example)
            run("UPDATE examples SET time = ?, json = ? WHERE rowid = ?", [time, text, place])

    def __iter__(self) -> Iterator[Example]:
        for (text,) in self._database.execute("SELECT json FROM examples ORDER BY time, rowid"):
            example = orjson.loads(text)
            if not self._sources or example.get("source") in self._sources:
                yield example

    def close(self) -> None:
        self._database.close()


def _is_example(example: Example) -> bool:
    times = example.get("time"), example.get("label_time")
    labelled = example.setdefault("label", None) is not None or "was" in example
    timed = all(time is None or type(time) in (int, float) for time in times)
    return type(example.get("features")) is dict and labelled and timed


def _columns(example: Example) -> tuple[str | None, float, float, bool, bytes]:
    identifier, learned = example.get("id"), float(example.get("label_time") or 0)
    time = learned if example.get("time") is None else float(example["time"])
    name = None if identifier is None else str(identifier)
    return name, time, learned, "was" in example, orjson.dumps(example)

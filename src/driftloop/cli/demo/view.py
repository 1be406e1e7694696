"""The demo in the terminal: a live table, or plain lines when the output is a file."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import box
from rich.live import Live
from rich.table import Table
from rich.text import Text

from driftloop.cli.demo.progress import DemoProgress

PLAIN_SECONDS = 5.0
COLUMNS = ("learner", "rows", "accuracy", "recent", "labels", "mode", "process")


class View:
    def __init__(
        self, live: Live, title: str, progress: DemoProgress, pid: Callable[[str], int]
    ) -> None:
        self._live, self._console = live, live.console
        self._title, self._progress, self._pid = title, progress, pid
        self._next_update = 0.0
        self._modes: dict[str, str] = {}

    def update(self) -> None:
        if time.monotonic() < self._next_update:
            return
        rows = [dict(zip(COLUMNS, row, strict=True)) for row in self._rows()]
        self._announce_switches(rows)
        if self._console.is_interactive:
            self._live.update(
                _table(rows, f"{self._title}: accuracy over all rows and the latest"), refresh=True
            )
        else:
            for row in rows:
                name = row.pop("learner")
                figures = ", ".join(f"{column} {text}" for column, text in row.items() if text)
                self._console.print(f"{name}: {figures}")
        pause = 0.5 if self._console.is_interactive else PLAIN_SECONDS
        self._next_update = time.monotonic() + pause

    def _announce_switches(self, rows: list[dict[str, str]]) -> None:
        for row in rows:
            name, mode = row["learner"], row["mode"]
            if self._modes.get(name, mode) != mode:
                self._console.print(f"{name} has switched to its {mode}-volatility mode.")
            self._modes[name] = mode

    def _rows(self) -> Iterator[tuple[str, ...]]:
        for name, learner in self._progress.learners().items():
            now, tally = learner.summary(time.time()), self._progress.tally(name)
            yield (
                name,
                f"{tally.rows:,}",
                _percent(tally.accuracy),
                _percent(tally.recent_accuracy),
                _spent(now["requests"], now["rows"]),
                {None: "", 0: "low"}.get(now["high_mode"], "high"),
                "resuming" if now["state"] == "silent" else str(self._pid(name)),
            )


def summary_table(results: list[dict[str, Any]]) -> Table:
    rows = [
        {
            "learner": result["learner"],
            "rows": f"{result['rows']:,}",
            "labels": _spent(result["labels"], result["rows"]),
            "accuracy": _percent(result["accuracy"]),
            "its own estimate": _interval(result["estimated_accuracy"]),
        }
        for result in results
    ]
    refused = max(result["dead_letters"] for result in results)
    return _table(rows, f"Records refused: {refused:,}" if refused else "")


def _table(rows: list[dict[str, str]], caption: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption=Text(caption, "dim"), collapse_padding=True)
    for column in rows[0]:
        table.add_column(column, justify="left" if column == "learner" else "right", no_wrap=True)
    for row in rows:
        table.add_row(*row.values())
    return table


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _interval(interval: dict[str, float] | None) -> str:
    return f"{interval['low']:.1%} to {interval['high']:.1%}" if interval else "too few labels"


def _spent(labels: int, rows: int) -> str:
    return f"{labels:,} ({labels / max(rows, 1):.0%})"

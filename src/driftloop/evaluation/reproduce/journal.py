"""Finished trials on disk, so that an interrupted reproduction resumes."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import orjson

from driftloop.evaluation.reproduce.plan import Outcome, PaperRun


class Journal:
    """A file for each trial. What another release of driftloop measured is run again."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._release = folder, version("driftloop")
        folder.mkdir(parents=True, exist_ok=True)

    def save(self, trial: PaperRun, outcome: Outcome) -> None:
        record = {"release": self._release, "trial": trial.key, "outcome": outcome}
        self._path(trial).write_bytes(orjson.dumps(record))

    def load(self, trials: Iterable[PaperRun]) -> dict[str, Outcome]:
        """The outcomes by key, without any that were cut short in the writing."""
        outcomes = {}
        for trial in trials:
            try:
                record = orjson.loads(self._path(trial).read_bytes())
                if (record["release"], record["trial"]) == (self._release, trial.key):
                    outcomes[trial.key] = record["outcome"]
            except (FileNotFoundError, ValueError, KeyError, TypeError):
                continue
        return outcomes

    def _path(self, trial: PaperRun) -> Path:
        return self._folder / f"{hashlib.sha256(trial.key.encode()).hexdigest()[:16]}.json"

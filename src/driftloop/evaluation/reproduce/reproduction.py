"""One paper's reproduction, from its plan to its files."""

from collections.abc import Collection
from pathlib import Path

from driftloop.errors import SettingsError, SourceError
from driftloop.evaluation.reporting.page import HtmlTable, render
from driftloop.evaluation.reproduce import onpeal, vacs
from driftloop.evaluation.reproduce.journal import Journal
from driftloop.evaluation.reproduce.plan import Advance, Outcomes, Stream
from driftloop.evaluation.reproduce.runner import run_trials
from driftloop.evaluation.reproduce.tables import write_csv
from driftloop.learners.spec import unknown
from driftloop.sources import open_source
from driftloop.sources.datasets import named
from driftloop.sources.roles import Roles

_PAPERS = {"vacs": vacs, "onpeal": onpeal}


class Reproduction:
    """Call `prepare`, `run` and `write`. What an earlier one left in `folder` is not run again."""

    def __init__(
        self, paper: str, folder: Path, seeds: int | None, rows: int | None, quick: bool
    ) -> None:
        self._paper, self._shortened = _PAPERS[paper], quick or rows is not None
        self.report_path, self.csv_path = folder / f"{paper}.html", folder / f"{paper}.csv"
        self.seeds: int = seeds or (1 if quick else self._paper.SEEDS)
        self.figures = self._paper.figures(rows, quick)
        cases = {figure.trial.key: figure.trial for figure in self.figures}.values()
        self.trials = [case.seeded(seed) for case in cases for seed in range(self.seeds)]
        try:
            self._journal = Journal(folder / "runs")
        except OSError as error:
            raise SettingsError(f"Cannot write to {folder}: {error.strerror}.") from None
        finished = self._journal.load(self.trials)
        self.finished = len(finished)
        self.pending = [trial for trial in self.trials if trial.key not in finished]
        self.absent: dict[str, str] = {}

    def prepare(self, only: Collection[str], download: bool) -> int:
        """Settle which streams can and should run. Returns the rows to learn, over all trials."""
        families = list(dict.fromkeys(trial.stream.family for trial in self.trials))
        for name in only:
            if name not in families:
                raise SettingsError(unknown("stream", name, families))
        streams = dict.fromkeys(
            t.stream for t in self.pending if t.stream.family in (only or families)
        )
        lengths = {stream: self._length(stream, download) for stream in streams}
        self.pending = [trial for trial in self.pending if lengths.get(trial.stream)]
        return sum(lengths[trial.stream] for trial in self.pending)

    def run(self, jobs: int, advance: Advance) -> None:
        run_trials(self.pending, self._journal, jobs, advance)

    def write(self) -> HtmlTable:
        """Write the report and the CSV file, and return the headline figures."""
        findings = Outcomes(self._journal.load(self.trials), self.seeds)
        page = render(self._paper.TITLE, self.caption, self._paper.sections(self.figures, findings))
        self.report_path.write_text(page, encoding="utf-8")
        write_csv(self.csv_path, self.figures, findings)
        summary: HtmlTable = self._paper.summary(self.figures, findings)
        return summary

    @property
    def caption(self) -> str:
        size = (
            "on shortened streams, so the figures are not comparable with the paper's"
            if self._shortened
            else "at full size"
        )
        absent = [f"{title} was not run: {why}" for title, why in self.absent.items()]
        return " ".join([f"{self.seeds} seed{'s' * (self.seeds > 1)}, {size}.", *absent])

    def _length(self, stream: Stream, download: bool) -> int:
        if stream.source not in named.DATASETS:
            return open_source(stream.source, rows=stream.rows).rows or 0
        if not download and not named.is_present(stream.source):
            self.absent[stream.title] = "the whole dataset is not here, and --download fetches it."
            return 0
        try:
            return named.DatasetSource(stream.source, Roles(), stream.rows).rows or 0
        except SourceError as error:
            self.absent[stream.title] = str(error)
            return 0

"""What the demo runs: its pipelines, and the command of each process."""

import secrets
import socket
from dataclasses import dataclass, field
from pathlib import Path

from driftloop.errors import SettingsError, SourceError
from driftloop.settings import Settings, load_settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.broker.local import HOST, free_ports

LEARNERS = ("vacs", "onpeal", "committee")
SYNTHETIC_RATE = 1_000
DATASET_RATE = 200
# The share of requests that the oracle leaves for the visitor: about one in three seconds.
LEFT_FOR_VISITOR = 0.0003


def free_port_or(wanted: int) -> int:
    """`wanted` if nothing listens there, and otherwise a port that is free."""
    try:
        socket.create_server((HOST, wanted)).close()
    except OSError:
        return free_ports(1)[0]
    return wanted


def connection_settings(
    bootstrap: str | None, pipeline: str | None, config: Path | None
) -> Settings:
    """A user's own topics and learners are left out, so that the demo cannot write into them."""
    given = load_settings(config, bootstrap=bootstrap, pipeline=pipeline)
    if bootstrap is None:
        return Settings(pipeline=pipeline or "driftloop")
    return Settings(
        bootstrap=given.bootstrap,
        pipeline=pipeline or f"demo-{secrets.token_hex(3)}",
        kafka=given.kafka,
        replication=given.replication,
    )


@dataclass
class Plan:
    """With `rows`, one replay into the settings' pipeline. Without, replays have pipelines of
    their own, and the settings' pipeline waits for the visitor's rows."""

    settings: Settings
    own_broker: bool
    dataset: str | None
    target: str | None
    nominal: tuple[str, ...]
    rows: int | None
    rate: float | None
    dashboard_port: int = field(default_factory=lambda: free_port_or(Settings().dashboard.port))

    @property
    def replays(self) -> dict[str, str]:
        """The source of each pipeline that has one. The terminal follows the first."""
        if self.rows:
            return {self.settings.pipeline: self.dataset or "synthetic"}
        sources = {"synthetic": "synthetic", "real": "shuttle"}
        sources = {"dataset": self.dataset} if self.dataset else sources
        prefix = "" if self.own_broker else f"{self.settings.pipeline}-"
        return {prefix + name: source for name, source in sources.items()}

    @property
    def watched(self) -> Settings:
        return self.settings.replace(pipeline=next(iter(self.replays)))

    @property
    def title(self) -> str:
        return self.dataset or "synthetic"

    def check_source(self) -> None:
        """Download and refuse here, where the user sees it, before anything is started."""
        from driftloop.sources import open_source

        if self.dataset == "-":
            raise SettingsError("The demo cannot read standard input. Save the rows to a file.")
        source = open_source(self.title, target=self.target, nominal=self.nominal, rows=1)
        if not list(source.batches()):
            raise SourceError(f"{self.title} has no rows.")

    def check_fresh(self) -> None:
        topic = Topics.of(self.watched).instances
        if self.rows and Catalog(self.settings).records_written(topic):
            raise SettingsError(
                f"{topic} already has records, and with --rows the demo starts from fresh state. "
                "Choose another --pipeline, or leave it out to get a new one."
            )

    def services(self) -> dict[str, list[str]]:
        replays = ",".join(self.replays)
        every = ",".join(dict.fromkeys([*self.replays, self.settings.pipeline]))
        drop = 0 if self.rows else LEFT_FOR_VISITOR * (10 if self.dataset else 1)
        # A paced replay waits for every commit, and an endless one should be light.
        worker = ["worker", f"--pipeline={every}", f"--commit-interval={0 if self.rows else 0.1}"]
        return {
            **{name: [*worker, f"--learner={name}"] for name in LEARNERS},
            "oracle": ["oracle", f"--pipeline={replays}", f"--drop={drop}"],
            "dashboard": ["dashboard", f"--pipelines={every}", f"--port={self.dashboard_port}"],
        }

    def producers(self) -> dict[str, list[str]]:
        return {
            f"producer-{pipeline}": [
                *("produce", f"--pipeline={pipeline}", "--resume"),
                *self._flags_of(source),
                *("--", source),
            ]
            for pipeline, source in self.replays.items()
        }

    def directions(self, logs: Path) -> str:
        topics = Topics.of(self.settings)
        lines = {
            "Dashboard": f"http://{HOST}:{self.dashboard_port}/",
            "Kafka": f"{self.settings.bootstrap}, pipeline {self.watched.pipeline}",
            "Logs": str(logs),
        }
        if not self.rows:
            lines["Kafka"] = self.settings.bootstrap
            lines["Label"] = "rows in the dashboard's inbox: the oracle leaves a few for you"
            lines["Send"] = f"rows to {topics.instances}, and read {topics.predictions}"
            lines["Kill"] = "a learner's process, and watch it resume"
            lines["Stop"] = "with Ctrl-C"
        return "\n" + "".join(f"  {name:<10} {text}\n" for name, text in lines.items())

    def _flags_of(self, source: str) -> list[str]:
        usual_rate = SYNTHETIC_RATE if source == "synthetic" else DATASET_RATE
        flags = {
            "target": self.target,
            "nominal": ",".join(self.nominal),
            "rows": self.rows,
            "wait-for": self.rows and ",".join(LEARNERS),
            "rate": self.rate or (not self.rows and usual_rate),
        }
        return [f"--{name}={value}" for name, value in flags.items() if value]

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
# Five hours of rows that a person can judge, so the inbox and the dashboard lead with them.
PAYMENTS = "payments:days=3600,rows=1800000"
PAYMENTS_RATE = 100
PAYMENTS_LEARNER = (
    "--learner=committee",
    "--challenger=hat",
    "--positive-label=fraud",
    "--explain=3",
)
# The share of their requests that the oracle leaves for the visitor: about one in five seconds.
LEFT_OF_PAYMENTS = 0.02
LEFT_OF_DATASET = 0.003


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
class DemoPlan:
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
        """The source of each pipeline of the three learners. The terminal follows the first."""
        if self.rows:
            return {self.settings.pipeline: self.dataset or "synthetic"}
        sources = {"synthetic": "synthetic", "real": "shuttle"}
        sources = {"dataset": self.dataset} if self.dataset else sources
        return {self._pipeline(name): source for name, source in sources.items()}

    @property
    def payments(self) -> str | None:
        """Its pipeline, unless the visitor has asked for something else."""
        return None if self.rows or self.dataset else self._pipeline("payments")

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
        drop = LEFT_OF_DATASET if self.dataset and not self.rows else 0
        # A paced replay waits for every commit, and an endless one should be light.
        worker = ["worker", f"--commit-interval={0 if self.rows else 0.1}"]
        shown = ",".join(filter(None, [self.payments, every]))
        services = {
            **{name: [*worker, f"--pipeline={every}", f"--learner={name}"] for name in LEARNERS},
            "oracle": ["oracle", f"--pipeline={replays}", f"--drop={drop}"],
            "dashboard": ["dashboard", f"--pipelines={shown}", f"--port={self.dashboard_port}"],
        }
        if self.payments:
            pipeline = f"--pipeline={self.payments}"
            services["payments"] = [*worker, pipeline, *PAYMENTS_LEARNER]
            services["payments-oracle"] = ["oracle", pipeline, f"--drop={LEFT_OF_PAYMENTS}"]
        return services

    def producers(self) -> dict[str, list[str]]:
        sources = self.replays | ({self.payments: PAYMENTS} if self.payments else {})
        return {
            f"producer-{pipeline}": [
                *("produce", f"--pipeline={pipeline}", "--resume"),
                *self._flags_of(source),
                *("--", source),
            ]
            for pipeline, source in sources.items()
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
            rows = "payments" if self.payments else "rows"
            lines["Label"] = f"{rows} in the dashboard's inbox: the oracle leaves a few for you"
            lines["Send"] = f"rows to {topics.instances}, and read {topics.predictions}"
            lines["Kill"] = "a learner's process, and watch it resume"
            lines["Stop"] = "with Ctrl-C"
        return "\n" + "".join(f"  {name:<10} {text}\n" for name, text in lines.items())

    def _pipeline(self, name: str) -> str:
        return name if self.own_broker else f"{self.settings.pipeline}-{name}"

    def _flags_of(self, source: str) -> list[str]:
        usual_rate = {"synthetic": SYNTHETIC_RATE, PAYMENTS: PAYMENTS_RATE}.get(
            source, DATASET_RATE
        )
        flags = {
            "target": self.target,
            "nominal": ",".join(self.nominal),
            "rows": self.rows,
            "wait-for": self.rows and ",".join(LEARNERS),
            "rate": self.rate or (not self.rows and usual_rate),
        }
        return [f"--{name}={value}" for name, value in flags.items() if value]

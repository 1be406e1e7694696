"""`driftloop demo`."""

import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click
import orjson
from rich.console import Console
from rich.live import Live

from driftloop.cli.demo.plan import LEARNERS, DemoPlan, connection_settings, free_port_or
from driftloop.cli.demo.processes import Supervisor
from driftloop.cli.demo.progress import DemoProgress
from driftloop.cli.demo.view import View, summary_table
from driftloop.cli.options import comma_list, config_option
from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka.diagnosis import check_cluster
from driftloop.tools.broker.local import LocalBroker

KAFKA_PORT = 9092
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command("demo")
@click.option("--dataset", metavar="SOURCE", help="A file, named dataset or generator to replay.")
@click.option("--target", metavar="COLUMN", help="A file's label column, as for evaluate.")
@click.option("--nominal", metavar="A,B", callback=comma_list, help="Its category columns.")
@click.option("--rows", type=click.IntRange(min=1), metavar="N", help="End after N rows.")
@click.option(
    "--rate",
    type=click.FloatRange(0, min_open=True),
    metavar="R",
    help="Rows a second.  [default: 1000; 200 for a dataset; with --rows, the loop's own pace]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one line a learner.")
@click.option("--bootstrap", metavar="HOST:PORT", help="Use this Kafka instead of starting one.")
@click.option(
    "--pipeline", metavar="NAME", help="[default: driftloop; with --bootstrap, a new one]"
)
@config_option
def command(
    as_json: bool, bootstrap: str | None, pipeline: str | None, config: Path | None, **stream: Any
) -> None:
    """Run a broker, three learners, an oracle, a replay and the dashboard, until Ctrl-C.

    With --rows it starts from fresh state, ends by itself, and prints each learner's result,
    counted from the topics. Of your own settings it uses only [kafka], and only with --bootstrap.
    """
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    progress, finished = None, False
    with ExitStack() as stack:
        try:
            settings = connection_settings(bootstrap, pipeline, config)
            plan = DemoPlan(settings, own_broker=bootstrap is None, **stream)
            plan.check_source()
            broker = _start_kafka(plan, stack, console)
            progress = stack.enter_context(closing(DemoProgress(plan.watched)))
            _run(plan, broker, progress, stack, console)
            finished = True
        except KeyboardInterrupt:
            console.print("Stopping.")
        finally:
            _ignore_interrupts()
    if progress is not None and progress.has_rows():
        if as_json:
            click.echo(b"\n".join(map(orjson.dumps, progress.results())))
        else:
            Console().print(summary_table(progress.results()))
    if stream["rows"] and not finished:
        sys.exit(130)


def _interrupt(*_: object) -> None:
    _ignore_interrupts()
    raise KeyboardInterrupt


def _ignore_interrupts() -> None:
    """A second Ctrl-C must not cut the cleaning up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _start_kafka(plan: DemoPlan, stack: ExitStack, console: Console) -> LocalBroker | None:
    if not plan.own_broker:
        check_cluster(plan.settings)
        plan.check_fresh()
        return None
    console.print("Starting Apache Kafka.")
    port = free_port_or(KAFKA_PORT)
    if port != KAFKA_PORT:
        console.print(f"Port {KAFKA_PORT} is in use, so Kafka takes {port}.")
    broker = stack.enter_context(LocalBroker(port))
    plan.settings = Settings(bootstrap=broker.bootstrap, pipeline=plan.settings.pipeline)
    return broker


def _run(
    plan: DemoPlan,
    broker: LocalBroker | None,
    progress: DemoProgress,
    stack: ExitStack,
    console: Console,
) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="driftloop-demo-")))
    # State on a temporary broker is not worth the seconds that a clean stop takes.
    supervisor = Supervisor(plan.settings, folder, console.print, gently=broker is None)
    stack.callback(supervisor.stop)
    console.print("Starting the learners. The very first run compiles them, for about a minute.")
    for name, arguments in plan.services().items():
        supervisor.start(name, arguments)

    def step() -> None:
        if broker is not None and not broker.running():
            raise ClusterError("Kafka has stopped, so the demo cannot go on. Start it again.")
        supervisor.check()
        if not progress.step():
            time.sleep(0.2)

    while len(progress.learners()) < len(LEARNERS):
        step()
    for name, arguments in plan.producers().items():
        supervisor.start(name, arguments, ends=True)
    console.print(plan.directions(folder))
    with Live(console=console, auto_refresh=False, transient=True) as live:
        view = View(live, plan.title, progress, supervisor.pid)
        while not (plan.rows and supervisor.producers_ended() and progress.is_complete()):
            step()
            view.update()

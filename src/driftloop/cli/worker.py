"""`driftloop worker`."""

from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import (
    comma_list,
    each_pipeline,
    kafka_options,
    layout_options,
    learner_options,
    policy_options,
    topic_options,
)
from driftloop.learners.spec import KINDS
from driftloop.settings.fields import name_for
from driftloop.streaming.kafka.diagnosis import check_cluster

_MODEL_FILE = click.Path(dir_okay=False, path_type=Path)


def _challengers(_context: click.Context, _option: object, given: tuple[str, ...]) -> object:
    kinds = comma_list(None, None, ",".join(given))
    return {name_for(kind): {"learner": kind} for kind in kinds} or None


@click.command("worker")
@click.option("--learner", metavar="KIND[,KIND]", help=f"{', '.join(KINDS)}, or module:factory.")
@click.option("--name", help="In its records, topics and group.  [default: its kind]")
@click.option("--budget", type=float, metavar="SHARE", help="Of rows, to ask labels for.")
@click.option(
    "--challenger",
    "challengers",
    multiple=True,
    metavar="KIND",
    callback=_challengers,
    help="Another model that learns the same labels, to compare and promote. May be repeated.",
)
@click.option(
    "--promote",
    type=click.Choice(["manual", "auto"]),
    help="With auto, a challenger that has proved better takes over.  [default: manual]",
)
@learner_options
@click.option("--explain", type=int, metavar="N", help="Give N reasons with each score.")
@policy_options
@layout_options
@kafka_options
@topic_options
@click.option("--partitions", type=int, help="Of the instances topic, if it creates that.")
@click.option("--batch-output", is_flag=True, default=None, help="Write arrays of objects.")
@click.option(
    "--commit-interval",
    type=float,
    metavar="SECONDS",
    help="The least time between batches that are not full.  [default: 0.02]",
)
@click.option(
    "--start-from",
    type=click.Choice(["earliest", "latest"]),
    help="Where a new learner begins to read.  [default: earliest]",
)
@click.option(
    "--backfill",
    is_flag=True,
    default=None,
    help="A new learner learns from the history, and publishes only what comes after it.",
)
@click.option(
    "--answer-wait", metavar="DURATION", help="How long a backlog waits for each step's answers."
)
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the rows of --hold.  [default: .driftloop]",
)
@click.option("--warm-start", type=_MODEL_FILE, help="Begin from this model, if there is no state.")
@click.option("--replace-model", type=_MODEL_FILE, help="Put this model in place, once.")
@click.option(
    "--accept-loss",
    is_flag=True,
    default=None,
    help="Go on although input, held rows or a model are lost.",
)
@click.option(
    "--health-port", type=int, metavar="PORT", help="Serve /health, /live, /ready, /metrics."
)
@click.option("--health-host", metavar="ADDRESS", help="To serve them on.  [default: 127.0.0.1]")
def command(pipeline: str | None, learner: str | None, **flags: Any) -> None:
    """Run a learner agent until it is interrupted.

    Start several with the same name to share its shards or partitions between them. One worker
    can serve several learners and pipelines: give either as a list with commas.
    """
    learners = [
        each
        for kind in comma_list(None, None, learner) or (None,)
        for each in each_pipeline(pipeline, learner=kind, **flags)
    ]
    # Before the slow imports, so that a wrong setting, address or password is reported at once.
    for each in learners:
        each.loop_config()
    check_cluster(learners[0])
    from driftloop.streaming.runtime.runner import run_app
    from driftloop.streaming.worker.agent import create_app

    run_app(create_app(*learners))

"""`driftloop oracle`."""

import os
import pkgutil
import sys
from typing import Any

import click

from driftloop.cli.options import each_pipeline, kafka_options
from driftloop.errors import SettingsError
from driftloop.learners.spec import names_factory

SHARE = click.FloatRange(0, 1)
TRUTH_FLAGS = ("delay", "drop", "noise")
FUNCTION_FLAGS = ("concurrency", "timeout", "retries")


@click.command("oracle")
@click.option("--delay", type=click.FloatRange(0, 1e9), metavar="SECONDS", help="Answer this late.")
@click.option("--drop", type=SHARE, metavar="SHARE", help="Leave these for a person, or for ever.")
@click.option("--noise", type=SHARE, metavar="SHARE", help="Give these a wrong class.")
@click.option("--seed", type=click.IntRange(min=0), help="Of the loss and noise.  [default: 0]")
@click.option("--function", metavar="MODULE:NAME", help="Answer with your own function instead.")
@click.option("--concurrency", type=int, metavar="N", help="Calls at once.  [default: 8]")
@click.option("--timeout", type=float, metavar="SECONDS", help="For one call.  [default: 30]")
@click.option("--retries", type=int, metavar="N", help="After a call fails.  [default: 3]")
@click.option("--by", default="oracle", show_default=True, metavar="NAME", help="Who answered.")
@click.option("--partitions", type=int, metavar="N", help="Of new topics.  [default: 1]")
@click.option("--health-port", type=int, metavar="PORT", help="Serve /health here.")
@kafka_options
def command(function: str | None, by: str, pipeline: str | None, **flags: Any) -> None:
    """Answer label requests from a replay's truth, or with a function of your own.

    --pipeline may name several pipelines, with commas between.
    """
    for_truth, for_function = _given(flags, TRUTH_FLAGS), _given(flags, FUNCTION_FLAGS)
    if stray := list(for_truth if function else for_function):
        needs = "does not go with" if function else "needs"
        raise click.UsageError(f"--{stray[0]} {needs} --function.")
    pipelines = each_pipeline(pipeline, **flags)

    from driftloop.streaming.oracle.agent import attach_oracle, attach_truth_oracle
    from driftloop.streaming.runtime.runner import new_app, run_app

    app = new_app(pipelines[0], f"{pipelines[0].pipeline}.{by}.app")
    for settings in pipelines:
        if function:
            attach_oracle(app, _import(function), settings, by=by, **for_function)
        else:
            attach_truth_oracle(app, settings, by=by, **for_truth)
    run_app(app)


def _given(flags: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Take `names` out of `flags`, and return those that have a value."""
    return {name: value for name in names if (value := flags.pop(name)) is not None}


def _import(function: str) -> Any:
    if not names_factory(function):
        raise SettingsError(
            f"--function takes module:name, as in my_oracle:label; got {function!r}."
        )
    sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(function)
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"Cannot load {function}: {error}. The module must be installed, or in this folder."
        ) from None

"""`driftloop evaluate`: the label loop over a stream, with no broker."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import (
    comma_list,
    config_option,
    learner_options,
    source_options,
    threshold_options,
)
from driftloop.settings import load_settings

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _budgets(context: click.Context, option: object, text: str | None) -> tuple[float, ...]:
    try:
        return tuple(float(part) for part in comma_list(context, option, text))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of shares, such as 0.05,0.1.") from None


@click.command("evaluate")
@click.argument("source")
@click.option(
    "--learner",
    "learners",
    metavar="A[,B]",
    callback=comma_list,
    help="The learners to compare.  [default: committee]",
)
@click.option(
    "--budget",
    "budgets",
    metavar="B[,B]",
    callback=_budgets,
    help="Shares of rows to label.  [default: each learner's own]",
)
@click.option("--delay", type=int, default=0, metavar="ROWS", help="How late each label comes.")
@click.option("--drop", type=float, default=0.0, metavar="SHARE", help="Requests never answered.")
@click.option("--inline-labels", is_flag=True, help="Give every row its label, unasked.")
@click.option("--max-open", type=int, metavar="N", help="Keep at most N requests unanswered.")
@source_options
@learner_options
@threshold_options
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per run.")
@click.option("--report", type=_OUTPUT, metavar="FILE.html", help="Write a report with charts.")
@click.option(
    "--predictions",
    type=_OUTPUT,
    metavar="FILE",
    help="Write each row's prediction, a line of JSON each.",
)
@click.option("--save", type=_OUTPUT, metavar="FILE", help="Write the trained model.")
@config_option
def command(
    source: str,
    learners: tuple[str, ...],
    budgets: tuple[float, ...],
    delay: int,
    drop: float,
    inline_labels: bool,
    target: str | None,
    nominal: tuple[str, ...],
    rows: int | None,
    as_json: bool,
    report: Path | None,
    predictions: Path | None,
    save: Path | None,
    **flags: Any,
) -> None:
    """Run the loop over SOURCE with no broker, and score each row as it arrives.

    SOURCE is a file (or - for standard input), a dataset such as electricity, or a generator such
    as tree or sea. Every learner is run at every budget.
    """
    settings = load_settings(**flags)
    specs = [
        load_settings(learner=learner, budget=budget, **flags).learner_spec()
        for learner in dict.fromkeys(learners or (settings.learner or "committee",))
        for budget in dict.fromkeys(budgets or (settings.budget,))
    ]
    _check_outputs(len(specs), report, predictions, save)

    from driftloop.cli.evaluate import output
    from driftloop.evaluation.comparison import play, random_controls, rereadable
    from driftloop.evaluation.report import report as page
    from driftloop.evaluation.result import Result
    from driftloop.evaluation.run import Evaluation
    from driftloop.sources import open_source
    from driftloop.storage.disk import save_model

    key = settings.plain_signing_key
    if save and specs[0].needs_pickle and not key:
        raise click.UsageError("Saving your own model needs a key: set DRIFTLOOP_SIGNING_KEY.")
    start = partial(
        Evaluation,
        delay=delay,
        drop=drop,
        inline=inline_labels,
        nominal=nominal,
        locate_drifts=report is not None,
        max_open=settings.max_open,
        threshold=settings.threshold,
        positive_label=settings.positive_label,
    )
    with rereadable(source) if report else nullcontext(source) as path:
        stream = open_source(path, target=target, nominal=nominal, rows=rows, seed=settings.seed)
        runs = [start(spec) for spec in specs]
        with output.batches_with_progress(stream, "Evaluating") as batches:
            results = play(batches, runs, predictions)
        controls: list[Result | None] = [None] * len(results)
        if report and not inline_labels:
            with output.batches_with_progress(stream, "Labelling at random") as batches:
                controls = random_controls(batches, specs, results, start)
    output.print_results(results, controls, as_json)
    if report:
        report.write_text(page(stream, delay, results, controls), encoding="utf-8")
        click.echo(f"Wrote {report}", err=True)
    if save:
        save_model(save, results[0].model, specs[0], key, runs[0].engine.version)


def _check_outputs(
    runs: int, report: Path | None, predictions: Path | None, save: Path | None
) -> None:
    """Fail now rather than after a long run."""
    if runs > 1 and (save or predictions):
        raise click.UsageError("--save and --predictions take one learner at one budget.")
    for path in (report, predictions, save):
        if path and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise click.UsageError(f"Cannot write {path}: {path.parent} is not a writable folder.")

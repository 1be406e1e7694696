"""Options that several commands share. None means not given, as `load_settings` expects."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from driftloop.errors import SettingsError
from driftloop.learners.spec import STRATEGIES, parse_value
from driftloop.settings import Settings, load_settings
from driftloop.settings.tables import TopicNames

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def comma_list(_context: object, _option: object, text: str | None) -> tuple[str, ...]:
    return tuple(part.strip() for part in (text or "").split(",") if part.strip())


def each_pipeline(pipelines: str | None, **flags: Any) -> list[Settings]:
    """The settings of each pipeline in a list with commas, or of the configured one."""
    names = dict.fromkeys(comma_list(None, None, pipelines) or (None,))
    listed = [load_settings(pipeline=name, **flags) for name in names]
    if len(listed) > 1 and listed[0].topics != TopicNames():
        raise SettingsError(
            "Topics that you name belong to one pipeline: several would each serve every record. "
            "Run a process for each pipeline, with its own settings."
        )
    return listed


def _label(_context: click.Context, _option: object, text: str | None) -> object:
    return None if text is None else parse_value(text)


def _assignments(_context: click.Context, _option: object, pairs: tuple[str, ...]) -> object:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter(f"{pair!r} is not key=value.")
        options[key.strip().replace("-", "_")] = parse_value(value.strip())
    return options or None


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The settings file.  [default: driftloop.toml, if there is one]",
)

kafka_options = together(
    click.option("--bootstrap", metavar="HOST:PORT", help="Kafka.  [default: 127.0.0.1:9092]"),
    click.option("--pipeline", metavar="NAME", help="The topics' prefix.  [default: driftloop]"),
    config_option,
)

topic_options = together(
    click.option("--instances-topic", metavar="TOPIC", help="In place of PIPELINE.instances."),
    click.option("--labels-topic", metavar="TOPIC", help="In place of PIPELINE.labels."),
)

layout_options = together(
    click.option(
        "--models",
        type=click.Choice(["shared", "per-partition"]),
        help="One model for all partitions, or one each.  [default: as it last ran, or shared]",
    ),
    click.option(
        "--shards",
        type=click.IntRange(min=1),
        help="How many workers can share the model.  [default: as it last ran, or 1]",
    ),
)

learner_options = together(
    click.option(
        "--seed", type=click.IntRange(min=0), help="Of every random choice.  [default: 0]"
    ),
    click.option(
        "--strategy",
        type=click.Choice(STRATEGIES),
        help="How a learner with no strategy of its own spends a budget below 1.",
    ),
    click.option(
        "--set",
        "options",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_assignments,
        help="An option of the learner. May be repeated.",
    ),
)

threshold_options = together(
    click.option(
        "--positive-label", metavar="LABEL", callback=_label, help="The class --threshold is for."
    ),
    click.option(
        "--threshold",
        type=float,
        metavar="P",
        help="Predict the positive class from this probability up.",
    ),
)

policy_options = together(
    click.option("--per-hour", type=float, metavar="N", help="Ask for at most N labels an hour."),
    click.option("--max-open", type=int, metavar="N", help="Keep at most N requests unanswered."),
    click.option("--window", type=int, metavar="ROWS", help="Recent rows kept for late labels."),
    click.option("--request-timeout", metavar="DURATION", help="When an open request expires."),
    click.option("--label-timeout", metavar="DURATION", help="When a row takes the default label."),
    click.option("--hold", metavar="DURATION", help="How long a row waits for a label, on disk."),
    click.option(
        "--default-label",
        metavar="LABEL",
        callback=_label,
        help="The class of rows that get no label, for feeds that report only positives.",
    ),
    threshold_options,
)

source_options = together(
    click.option(
        "--target", metavar="COLUMN", help="The label's column.  [default: label, or else the last]"
    ),
    click.option(
        "--nominal", metavar="A,B", callback=comma_list, help="Columns to read as categories."
    ),
    click.option("--rows", type=click.IntRange(min=1), metavar="N", help="Stop after N rows."),
)

"""`driftloop init`."""

import json
import os
import shlex
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop.cli.options import kafka_options, topic_options
from driftloop.cli.terminal import printable
from driftloop.errors import DriftloopError, SettingsError
from driftloop.settings import Settings, load_settings
from driftloop.settings.loading import FILE_NAME

if TYPE_CHECKING:
    from driftloop.tools.init.proposal import Proposal
    from driftloop.tools.init.sampling import Sample

_NONE = "none"
_FIELDS_SHOWN = 200
_LIST_FLAGS = ("nominal", "numeric", "ignore")
_FORMATS = {
    "json": "JSON",
    "avro": "Avro",
    "protobuf": "Protobuf",
    "json-schema": "JSON Schema",
    "arrow": "Arrow",
}


@click.command("init")
@click.argument("file", required=False)
@topic_options
@click.option("--schema-registry", metavar="URL", help="For Avro, Protobuf and framed JSON.")
@click.option("--id", "id_path", metavar="PATH", help="The id's field, or none.")
@click.option("--time", "time_path", metavar="PATH", help="The time's field, or none.")
@click.option("--target", metavar="PATH", help="The label's field, or none.")
@click.option("--nominal", metavar="A,B", help="Fields to read as categories.")
@click.option("--numeric", metavar="A,B", help="Fields to read as numbers.")
@click.option("--ignore", metavar="A,B", help="Fields to leave out.")
@click.option("--encoding", metavar="NAME", help="Of FILE, if not UTF-8.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in FILE.")
@click.option(
    "--sample",
    "size",
    type=click.IntRange(2, 100_000),
    default=2000,
    metavar="N",
    help="Records to read.  [default: 2000]",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="The file to write.  [default: that of --config]",
)
@click.option("--force", is_flag=True, help="Replace that file, and keep the old one as FILE.bak.")
@click.option("--yes", "-y", is_flag=True, help="Take the guesses without asking.")
@kafka_options
def command(
    file: str | None,
    schema_registry: str | None,
    id_path: str | None,
    time_path: str | None,
    target: str | None,
    encoding: str | None,
    decimal: str | None,
    size: int,
    output: Path | None,
    force: bool,
    yes: bool,
    config: Path | None,
    **flags: Any,
) -> None:
    """Sample FILE or --instances-topic, show what it holds, and write the settings to serve it.

    The id, the time and the label are guessed unless flags name them. A settings file that is
    there already is read for the cluster's address, and only added to. Nothing is sent to Kafka.
    """
    from driftloop.tools.init.proposal import propose
    from driftloop.tools.init.writing import LISTS

    path = output or config or Path(os.environ.get("DRIFTLOOP_CONFIG") or FILE_NAME)
    registry = {"url": schema_registry} if schema_registry else None
    lists = {name: paths for name in _LIST_FLAGS if (paths := flags.pop(name))}
    settings = _settings(config, schema_registry=registry, instances=lists or None, **flags)
    sample, labels = _samples(settings, file, size, encoding, decimal)
    given = {"id": id_path, "time": time_path, "label": target}
    chosen = {role: _path(text) for role, text in given.items() if text is not None}
    if path.exists() and not force:
        chosen = _roles_in(settings) | chosen
    proposal = propose(
        sample, labels, chosen, {name: getattr(settings.instances, name) for name in LISTS}
    )
    _show(proposal)
    if not yes and file != "-" and sys.stdin.isatty():
        proposal = _ask(proposal)
        verb = ("Replace" if force else "Add to") if path.exists() else "Write"
        click.confirm(f"{verb} {path}?", default=True, abort=True)
    _write(proposal, settings, path, force)
    named = "" if path == Path(FILE_NAME) else f" --config {shlex.quote(str(path))}"
    step = f"evaluate {shlex.quote(file)}" if file and proposal.roles["label"] else "worker"
    click.echo(printable(f"Wrote {path}. Next: driftloop {step}{named}"))


def _settings(config: Path | None, **flags: Any) -> Settings:
    """The file that is named may be the one to write, and not be there yet."""
    named = config or os.environ.get("DRIFTLOOP_CONFIG")
    return load_settings(os.devnull if named and not Path(named).exists() else config, **flags)


def _samples(
    settings: Settings, file: str | None, size: int, encoding: str | None, decimal: str | None
) -> tuple["Sample", "Sample | None"]:
    from driftloop.sources import open_source
    from driftloop.streaming.kafka.diagnosis import check_cluster
    from driftloop.tools.init.sampling import sample_file, sample_topic

    topics = settings.topics
    if file is not None:
        fields = settings.instances
        source = open_source(
            file,
            also_nominal=fields.nominal,
            numeric=fields.numeric,
            text=fields.text + fields.ignore,
            labelled=False,
            encoding=encoding,
            decimal=decimal,
            rows=size,
        )
        sample = sample_file(settings, source, size)
    elif topics.instances is not None:
        check_cluster(settings)
        sample = sample_topic(settings, topics.instances, size)
    else:
        raise click.UsageError("Give a FILE, or --instances-topic TOPIC.")
    sample.require_events()
    if topics.labels is None:
        return sample, None
    check_cluster(settings)
    # Labels are small, and the slow ones for the oldest events lie far into their topic.
    return sample, sample_topic(settings, topics.labels, 20 * size, of_label=True)


def _path(text: str) -> str:
    return "" if text == _NONE else text


def _roles_in(settings: Settings) -> dict[str, str]:
    named = settings.instances.model_fields_set & {"id", "time", "label"}
    return {role: getattr(settings.instances, role) for role in named}


def _show(proposal: "Proposal") -> None:
    for sample in filter(None, (proposal.sample, proposal.labels)):
        skipped = f", {sample.skipped:,} skipped" if sample.skipped else ""
        click.echo(
            f"{printable(sample.name)}: {len(sample.events):,} events sampled{skipped}. Format: "
            f"{_FORMATS.get(sample.format, sample.format or 'unknown')}. "
            f"Envelope: {sample.envelope or _NONE}."
        )
    if found := proposal.entities:
        click.echo(printable(f"Entities, whose history the committee keeps: {', '.join(found)}."))
    rows = [("Field", "Type", "Use", "Filled", "Values", "Example")]
    for field in list(proposal.fields.values())[:_FIELDS_SHOWN]:
        example = json.dumps(next(iter(field.values.values()), None), ensure_ascii=False)
        example = "(hidden)" if field.personal or proposal.is_private(field) else example
        counts = f"{field.filled:.0%}", f"{len(field.distinct):,}"
        use = proposal.kind(field), proposal.use(field)
        rows.append((printable(field.path), *use, *counts, printable(example)[:36]))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo()
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if (more := len(proposal.fields) - _FIELDS_SHOWN) > 0:
        click.echo(f"...and {more:,} more fields")
    click.echo()
    for role in "id", "time", "label":
        click.echo(f"{role}: {printable(proposal.roles[role] or _NONE)}")
    if feed := proposal.feed:
        label = f"the label is in {feed.label}" if feed.label else f"each means {feed.constant}"
        click.echo(printable(f"labels: they name their event in {feed.id or _NONE}, and {label}"))
    _warn(proposal.warnings)


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        click.echo(f"{click.style('warning', fg='yellow')}: {printable(warning)}")


def _ask(proposal: "Proposal") -> "Proposal":
    from driftloop.tools.init.proposal import ROLES, propose

    shown = proposal.warnings
    for role in ROLES:
        roles = {each: path or "" for each, path in proposal.roles.items()}
        while answer := click.prompt(
            f"The {role}'s field, or none [{printable(roles[role] or _NONE)}]",
            default="",
            show_default=False,
        ):
            try:
                roles[role] = _path(answer)
                proposal = propose(proposal.sample, proposal.labels, roles, proposal.given)
                break
            except DriftloopError as error:
                click.echo(printable(str(error)))
    _warn([warning for warning in proposal.warnings if warning not in shown])
    return proposal


def _write(proposal: "Proposal", settings: Settings, path: Path, force: bool) -> None:
    from driftloop.tools.init.writing import entries, merge, render

    found = entries(proposal, settings)
    try:
        if path.exists() and not force:
            old = path.read_bytes()
            text = merge(old.decode(json.detect_encoding(old)), found, path)
        else:
            text = render(found, proposal)
            if path.exists():
                click.echo(printable(f"Kept the old file as {_set_aside(path)}."))
        path.write_text(text, "utf-8")
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML ({error}). Pass --force to replace it.") from None


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.bak{number or ''}") for number in count())
    return path.rename(next(name for name in names if not name.exists()))

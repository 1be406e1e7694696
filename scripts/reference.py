"""Write docs/reference.md from the commands' options and the public names' docstrings."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import driftloop
from driftloop.cli import main

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
_WIDTH = 100
_INTRODUCTION = """# Reference

Every command, and every public name in `driftloop`. `python -m scripts.reference` writes this page
from the code. [Settings](settings.md) and [records](records.md) have pages of their own."""


def render() -> str:
    names = (part for name in driftloop.__all__ for part in _public(name))
    commands = _commands(click.Context(main, info_name="driftloop"))
    return "\n\n".join([_INTRODUCTION, "## Commands", *commands, "## Python", *names]) + "\n"


def _commands(parent: click.Context) -> Iterator[str]:
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from _commands(context)
            continue
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        yield from (f"### {context.command_path}", f"```text\n{usage}\n```")
        yield inspect.cleandoc(command.help).replace("\b\n", "")
        if records := [record for p in command.params if (record := p.get_help_record(context))]:
            rows = (f"| `{_cell(flag)}` | {_cell(meaning)} |" for flag, meaning in records)
            yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _public(name: str) -> Iterator[str]:
    thing = getattr(driftloop, name)
    yield f"### {name}"
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        yield f"```text\n{_signature(name, thing)}\n```"
    yield from _paragraphs(inspect.getdoc(thing))
    if inspect.isclass(thing) and (methods := list(_methods(thing))):
        yield "\n".join(["| Member | Meaning |", "|---|---|", *methods])


def _methods(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        if name[0] != "_" and member.__doc__ and inspect.isfunction(member):
            arguments = ", ".join(list(inspect.signature(member).parameters)[1:])
            yield f"| `{name}({arguments})` | {_cell(member.__doc__)} |"
        elif name[0] != "_" and isinstance(member, property) and member.__doc__:
            yield f"| `{name}` | {_cell(member.__doc__)} |"


def _signature(name: str, thing: Any) -> str:
    """Without annotations, whose text differs between versions of Python."""
    signature = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(inspect.Signature(bare))
    lines = [name]
    for part in re.split(r"(?<=,) (?=[*\w])", text):
        if len(lines[-1]) + len(part) >= _WIDTH:
            lines.append("   ")
        lines[-1] += part if lines == [name] else f" {part}"
    return "\n".join(lines)


def _paragraphs(docstring: str) -> Iterator[str]:
    """Markdown for a docstring's examples and its numpydoc sections."""
    for paragraph in docstring.split("\n\n"):
        section = re.fullmatch(r"(\w+)\n-{3,}\n(.*)", paragraph, re.DOTALL)
        body = section[2] if section else paragraph
        if body.startswith(">>>"):
            yield f"```pycon\n{body}\n```"
        elif entries := section and re.findall(r"^(\S.*)\n((?: +.*\n?)+)", body, re.MULTILINE):
            rows = (f"| `{names}` | {_cell(meaning)} |" for names, meaning in entries)
            yield "\n".join([f"| {section[1]} | Meaning |", "|---|---|", *rows])
        else:
            yield f"```text\n{body}\n```" if "\n    " in body else body


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")

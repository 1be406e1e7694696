"""The options of the commands that serve HTTP."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from driftloop.cli.options import Command, together
from driftloop.settings.tables import ServerFields


def listening_options(port: int) -> Callable[[Command], Command]:
    return together(
        click.option("--host", metavar="ADDRESS", help="Listen here.  [default: 127.0.0.1]"),
        click.option(
            "--port", type=click.IntRange(0, 65535), help=f"0 picks a free one.  [default: {port}]"
        ),
        click.option(
            "--url",
            metavar="URL",
            help="The address that visitors use, behind a proxy or in a container.",
        ),
        click.option(
            "--token-file",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Keep the token that is made in this file, so that it outlives a restart.",
        ),
    )


def server_flags(flags: dict[str, Any], table: type[ServerFields]) -> dict[str, Any]:
    """Take the table's own flags out of `flags`, and give those that were set."""
    own = {name: flags.pop(name, None) for name in table.model_fields}
    return {name: value for name, value in own.items() if value is not None}

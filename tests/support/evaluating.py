"""Runs `driftloop evaluate` in this process."""

import csv

import orjson
from click.testing import CliRunner

from driftloop.cli import main


def run(*arguments, **options):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], **options)


def results(*arguments, **options):
    """The lines of `--json`."""
    outcome = run(*arguments, "--json", catch_exceptions=False, **options)
    assert outcome.exit_code == 0, outcome.output
    return [orjson.loads(line) for line in outcome.stdout.splitlines()]


def result(*arguments, **options):
    (only,) = results(*arguments, **options)
    return only


def read_lines(path):
    return [orjson.loads(line) for line in path.read_bytes().splitlines()]


def write_rows(path, rows):
    """As JSON Lines or CSV, by the file's name."""
    rows = list(rows)
    if path.suffix == ".jsonl":
        path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
        return path
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path

"""Dotted paths into a row, and which of them are features."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from driftloop.encoding.columns import NOTHING, Values, as_values
from driftloop.encoding.table import RowTable, Table
from driftloop.encoding.values import MAX_DEPTH, Wanted

# Where an envelope that nobody opened keeps its copies of the row.
WRAPPERS = ("payload", "data", "before", "after")
_WRAPPING = re.compile(r"^(?:payload\.|data\.)?(?:before\.|after\.)?")


def lookup(row: Any, path: str) -> Any:
    """The value at a dotted path, or None. Keys may hold dots; numbers index arrays."""
    while type(row) is dict:
        if path in row:
            return row[path]
        head, dot, rest = path.partition(".")
        while dot and head not in row:
            more, dot, rest = rest.partition(".")
            head += "." + more
        if not dot:
            return None
        row, path = row[head], rest
    if type(row) is not list:
        return None
    head, _, rest = path.partition(".")
    if not (head.isdecimal() and int(head) < len(row)):
        return None
    return lookup(row[int(head)], rest) if rest else row[int(head)]


def member_at(table: Table, path: str) -> Values | Table:
    """What `lookup` gives for each row."""
    names, (head, _, rest) = table.names(), path.partition(".")
    starts = [path[:end] for end, each in enumerate(f"{path}.") if each == "."]
    if not (found := [each for each in starts if each in names]):
        return [None] * len(table)
    if found == [path]:
        return table.member(path)
    if found == [head]:
        if isinstance(member := table.member(head), Table):
            return member_at(member, rest)
        if (kinds := set(map(type, values := as_values(member)))) <= NOTHING:
            return [None] * len(table)
        if kinds - NOTHING == {dict}:
            return member_at(RowTable([v if type(v) is dict else {} for v in values]), rest)
    return [lookup(row, path) for row in table.rows()]


def column_at(table: Table, path: str) -> Values:
    member = member_at(table, path)
    return member.rows() if isinstance(member, Table) else member


def is_too_deep(value: Any, levels: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(is_too_deep(each, levels - 1) for each in members)


def covers(path: str, name: str) -> bool:
    return name == path or name.startswith(path + ".")


def unwrapped(path: str) -> str:
    return _WRAPPING.sub("", path)


def chooser(use: Sequence[str], ignore: Sequence[str], label: str | None) -> Wanted:
    """Chooses features. `label` is left out wherever an envelope may have put it."""

    @lru_cache(maxsize=8192)
    def wanted(name: str) -> bool | None:
        if any(covers(path, name) for path in ignore):
            return False
        if label and covers(unwrapped(label), unwrapped(name)):
            return False
        if not use or any(covers(path, name) for path in use):
            return True
        return None if any(covers(name, path) for path in use) else False

    return wanted

"""Format 1 knew two types of feature, each of one column."""

from typing import Any

from driftloop.encoding.older import from_format_1


def migrate(document: dict[str, Any], arrays: object) -> None:
    document["features"] = from_format_1(document["features"])

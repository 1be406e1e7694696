"""Format 1 knew only the worker's clock."""

from typing import Any


def migrate(document: dict[str, Any], arrays: object) -> None:
    if "config" in document:
        document["stream_time"] = [None, None, 0]

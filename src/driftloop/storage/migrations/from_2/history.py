"""History has settings. A state without any of its own goes on without it."""

from typing import Any


def migrate(document: dict[str, Any], arrays: dict[str, Any]) -> None:
    if "config" in document:
        document["config"]["history"] = {
            "enabled": None,
            "entities": None,
            "keep": 31_536_000.0,
            "windows": [],
        }

"""Format 1's trees passed over missing values, and go on doing so."""

from typing import Any


def migrate(document: dict[str, Any], arrays: object) -> None:
    for kind, defaults in document["learner"]["defaults"].items():
        if kind != "committee":
            defaults["use_missing"] = False

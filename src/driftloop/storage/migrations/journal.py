"""The journal entries and manifests of a state topic, from earlier formats to today's."""

from typing import Any


def migrate_record(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["format"] > 1:
        return fields
    if "steps" not in fields:
        # Format 1 did not name its writers: each had the id of its one partition.
        lineage = {"replacement": fields["replacement"]}
        return fields | {"build": "format 1", "owner": "", "first_held": 0, "lineage": lineage}
    steps = [s if len(s) == 2 else {"spans": [s], "history": False} for s in fields["steps"]]
    return fields | {"steps": steps, "requests": None}

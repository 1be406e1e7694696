"""An encoder's state as format 1 has it, which pickles hold as well as snapshots."""

from collections.abc import Mapping
from typing import Any


def from_format_1(state: Mapping[str, Any]) -> dict[str, Any]:
    declared = {name: setting for setting in ("nominal", "numeric") for name in state[setting]}
    if "is_nominal" in state:
        kinds = {n: "nominal" if is_it else "numeric" for n, is_it in state["is_nominal"].items()}
        return {"declared": declared, "kinds": kinds}
    features = []
    for column, name in enumerate(state["names"]):
        feature = {"name": name, "guessed": False, "columns": [column]}
        if name in state["categories"]:
            # As if declared, so that it is never taken for text. If it was crowded, it finds that
            # out again with its next new value, and becomes an id.
            declared[name] = "nominal"
            feature |= {"type": "Category", "texts": state["categories"][name], "crowded": False}
        else:
            feature |= {"type": "Number", "misread": False}
        features.append(feature)
    ignored = state["first_ignored"]
    return {"declared": declared, "features": features, "first_ignored": ignored, "embedding": None}

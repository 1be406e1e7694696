"""Format 1 knew two types of feature, each of one column."""

from typing import Any


def migrate(document: dict[str, Any], arrays: object) -> None:
    document["features"] = _from_format_1(document["features"])


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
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

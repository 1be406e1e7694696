"""Format 2 fixed most types at the first value, and had a type for quoted numbers found late."""

from typing import Any

_UNTRIED = {"next_trial": 0, "trial": []}
_NO_ZONE_YET = {"zone": 0, "zone_seen": 0, "day_first": None}


def migrate(document: dict[str, Any], arrays: object) -> None:
    state = document["features"]
    if "features" in state:
        state["features"] = [_feature(each, state["declared"]) for each in state["features"]]


def _feature(old: dict[str, Any], declared: dict[str, str]) -> dict[str, Any]:
    if old["type"] not in ("Number", "Time", "LateNumber"):
        return old
    own = {"name": old["name"], "guessed": old["name"] not in declared, "columns": old["columns"]}
    new = own | _UNTRIED | {"type": old["type"], "misfits": int(old["misread"])}
    if old["type"] != "LateNumber":
        return new | _NO_ZONE_YET if old["type"] == "Time" else new
    codes = own | {"type": "Category", "columns": [0], "texts": old["texts"], "crowded": False}
    return own | {"type": "Retyped", "readers": [codes, new | {"type": "Number", "columns": [1]}]}

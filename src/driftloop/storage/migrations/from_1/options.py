"""Format 1 stored only the options that were given. The others had these values."""

from typing import Any

_SIZE = {"max_bytes": 32 * 2**20}
_MEMBERS = {"grace_period": 200, **_SIZE}
_GROWTH = {"delta": 1e-7, "tie_threshold": 0.05, "max_depth": 1000, "drift_delta": 0.002}
_TREE = {**_MEMBERS, **_GROWTH, "pause": 0}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "vacs": {
        "volatility_window": 20_000,
        "min_difference": None,
        "interval": None,
        "reservoir_size": 200,
        "drift_delta": 0.002,
        "start": "low",
        "low": None,
        "high": None,
        **_MEMBERS,
    },
    "onpeal": {"chunk_size": 500, "member": None, **_MEMBERS},
    "committee": {"memory": 512, **_SIZE},
    "pefal": {"window": 100, **_MEMBERS},
    "vfdt": _TREE,
    "vfdt-adwin": _TREE,
    "hat": {**_MEMBERS, **_GROWTH},
}


def migrate(document: dict[str, Any], arrays: object) -> None:
    learner = document["learner"]
    named = [learner["kind"], *map(str, learner["options"].values())]
    known = learner.get("defaults", {})  # A pickle has some.
    kinds = (kind for kind in named if kind in _DEFAULTS)
    learner["defaults"] = {kind: _DEFAULTS[kind] | known.get(kind, {}) for kind in kinds}

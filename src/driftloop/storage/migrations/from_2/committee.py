"""Format 2's committee had other names for its parts, no weighted sample, standings or clocks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MARK = "lasting.archive.used"
_NAMES = {
    "lasting.archive.": "long_memory.sample.",
    "lasting.": "long_memory.",
    "council.": "blend.",
}
# By place in a row's bins, whose first is now the standing, and what that place starts with.
_BY_PLACE = {"sample.edges": np.inf, "sample.levels": 0, "terms.varied": 0, "boosted.merit": 0}
_MISSING_BIN = 31


def migrate(document: object, arrays: dict[str, NDArray[Any]]) -> None:
    # A committee may be a member of another learner, and there may be several.
    for prefix in [name.removesuffix(_MARK) for name in arrays if name.endswith(_MARK)]:
        for old, new in _NAMES.items():
            for name in [name for name in arrays if name.startswith(prefix + old)]:
                arrays[prefix + new + name.removeprefix(prefix + old)] = arrays.pop(name)
        arrays[f"{prefix}is_clock"] = np.zeros_like(arrays[f"{prefix}neighbours.memory.nominal"])
        _extend_long_memory(f"{prefix}long_memory.", arrays)


def _extend_long_memory(prefix: str, arrays: dict[str, NDArray[Any]]) -> None:
    rows, splits = len(arrays[f"{prefix}sample.label"]), arrays[f"{prefix}boosted.mask"] != 0
    changed = {
        "sample.weight": np.ones(rows),
        "sample.error": np.ones(rows),
        "sample.standing": np.full(rows, _MISSING_BIN, np.uint8),
        "terms.number_scale": np.asarray(1.0),
        "boosted.feature": arrays[f"{prefix}boosted.feature"] + splits,
    }
    for name, first in _BY_PLACE.items():
        changed[name] = np.insert(arrays[prefix + name], 0, first, axis=0)
    arrays.update({prefix + name: array for name, array in changed.items()})

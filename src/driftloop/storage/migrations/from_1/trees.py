"""Format 1's trees passed over missing values, and its VACS saw no drift in its warm-up."""

from typing import Any

import numpy as np


def migrate(document: dict[str, Any], arrays: dict[str, Any]) -> None:
    for kind, defaults in document["learner"]["defaults"].items():
        if kind != "committee":
            defaults["use_missing"] = False
        if kind == "vacs":
            defaults["early_drifts"] = False
    for name in [name for name in arrays if name.endswith(".in_high_mode")]:
        arrays[name.replace("in_high_mode", "early_errors")] = np.zeros((), np.int64)
        arrays[name.replace("in_high_mode", "early_detector.window")] = np.zeros(124, np.int32)

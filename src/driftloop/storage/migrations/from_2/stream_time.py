"""Format 2's stream time could be wrong for good, so any few rows may overrule it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def migrate(document: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    if "stream_time" in document:
        now, _, untimed = document["stream_time"]
        document["stream_time"] = {"now": now, "previous": now or 0.0, "untimed": untimed}
        document["label_feed"] = {}
        document["counts"] |= {"outdated": 0}
    if "first_tick" in arrays:
        arrays["uncertain_arrivals"] = np.zeros((0, 2))
        arrays.pop("defaulted_early", None)

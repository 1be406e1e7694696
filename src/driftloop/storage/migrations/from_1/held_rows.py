"""Format 1 held every row at the full width, and did not remember which labels it had applied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_cells(features: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Rows as cells: a run of missing values is NaN and its length, and the last is left out."""
    rows, columns = np.nonzero(~np.isnan(features))
    follows = np.diff(rows, prepend=-1) == 0
    gaps = np.where(follows, np.diff(columns, prepend=0) - 1, columns)
    sizes = np.where(gaps > 0, 3, 1)
    places, cells = sizes.cumsum() - 1, np.full(sizes.sum(), np.nan)
    cells[places], cells[places[gaps > 0] - 1] = features[rows, columns], gaps[gaps > 0]
    return {"cells": cells, "length": np.bincount(rows, sizes, len(features)).astype(np.int32)}


def migrate(document: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    if "index" in document:
        document["index"]["applied"] = []
        document["counts"] |= {"retracted": 0, "examples": 0}
    if "ledger.rows" not in arrays:
        return
    for shelf in ("ledger.recent", "ledger.overdue"):
        for name, array in as_cells(arrays.pop(f"{shelf}.features")).items():
            arrays[f"{shelf}.{name}"] = array
        rows = len(arrays[f"{shelf}.number"])
        arrays[f"{shelf}.flags"] = np.zeros(rows, np.uint8)
        arrays[f"{shelf}.opinion"] = np.zeros((rows, 0), np.uint8)

"""The arrays that formats 1 and 2 stored of a kernel's state, from that state as it was pickled."""

import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# By class, the arrays that had room to grow, and the field that says how much was in use.
_IN_USE = {
    "DoubleReservoir": {"drifts": "_n_drifts"},
    "LabelSample": {"rows": "used", "label": "used"},
    "LongMemory": {"sparse.pulls": "archive.used"},
    "Nodes": dict.fromkeys(("links", "numbers", "counts", "profile_of", "windows"), "pool.used"),
    "Pool": {"returned": "n_returned"},
    "Profiles": {"table": "pool.used"},
}


def arrays_of(state: Any, prefix: str = "") -> Arrays:
    """Its public fields by name, and its members'. Settings are among them, and do no harm."""
    kind, fields, arrays = type(state).__name__, state.pickled, {}
    for name, value in fields.items():
        if name.startswith("_"):
            continue
        if isinstance(value, np.ndarray | int | float):
            arrays[name] = np.asarray(value)
        elif hasattr(value, "pickled") and name != "raw":
            arrays |= arrays_of(value, f"{name}.")
    for name, count in _IN_USE.get(kind, {}).items():
        arrays[name] = arrays[name][: arrays.get(count, fields.get(count))]
    if kind == "Shelf":
        arrays = _oldest_first(arrays, fields)
    if kind == "RiverModel":
        arrays["pickle"] = np.frombuffer(pickle.dumps(fields["classifier"]), np.uint8)
    return {prefix + name: array for name, array in arrays.items()}


def _oldest_first(arrays: Arrays, shelf: dict[str, Any]) -> Arrays:
    count, size = shelf["count"], shelf["size"]
    order = np.arange(max(count - size, 0), count) % size
    rows = {name: each[order] for name, each in arrays.items() if each.ndim and name != "cells"}
    if "cells" in arrays:
        rows["cells"] = arrays["cells"][shelf["_start"][order[0]] if count else 0 : shelf["_end"]]
    return rows | {"count": arrays["count"]}

"""Format 1's committee had four members. It gains an empty long memory, which it does not trust."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MARK = "neighbours.memory.nominal"


def migrate(document: object, arrays: dict[str, NDArray[Any]]) -> None:
    # A committee may be a member of another learner, and there may be several.
    for prefix in [name.removesuffix(_MARK) for name in arrays if name.endswith(_MARK)]:
        nominal, n_classes = arrays[prefix + _MARK], len(arrays[f"{prefix}linear.bias"])
        del arrays[f"{prefix}gradient_power"]
        added = {
            "kinds": nominal.astype(np.int32),
            "queries.blindness": 0.0,
            "queries.usual_doubt": 0.0,
            "queries.doubt_variance": 0.0,
            "council.trust": np.append(arrays.pop(f"{prefix}trust"), np.zeros(4)),
            "council.covariance": np.eye(8) * 0.01,
            "council.shares": np.zeros((2, n_classes)),
            "council.labels": 0,
            "council.solo": -20.0,
            "lasting.archive.random.words": arrays[f"{prefix}queries.random.words"][::-1].copy(),
            **_empty_long_memory(len(nominal), n_classes),
        }
        arrays.update({prefix + name: np.asarray(value) for name, value in added.items()})


def _empty_long_memory(n_features: int, n_classes: int) -> dict[str, Any]:
    lanes = -(-n_classes // 4) * 4
    parts = {
        "labels": 0,
        "next_survey": 8,
        "archive.used": 0,
        "archive.rows": np.zeros((0, 0)),
        "archive.label": np.zeros(0, np.int32),
        "archive.edges": np.full((n_features, 32), np.inf),
        "archive.levels": np.zeros((n_features, 32)),
        "terms.ids": np.zeros(0, np.int32),
        "terms.varied": np.zeros(n_features, bool),
        "boosted.fitted": 0,
        "boosted.waited": 0,
        "boosted.feature": np.zeros((24, 32), np.int32),
        "boosted.mask": np.zeros((24, 32), np.int64),
        "boosted.leaves": np.zeros((24 * 32, lanes), np.int32),
        "boosted.merit": np.zeros(n_features),
        "sparse.weights": np.zeros((4096, lanes), np.int32),
        "sparse.variance": np.ones(4096, np.float32),
        "sparse.pulls": np.zeros((0, n_classes), np.float32),
    }
    return {f"lasting.{name}": value for name, value in parts.items()}

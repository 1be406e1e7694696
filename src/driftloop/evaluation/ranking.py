"""Scores of probabilities: how well they rank rows, and whether they mean what they say."""

import numpy as np

from driftloop.kernels.scores import CLAIMED, HAPPENED, LIKELIEST, ROWS, Chances


def ranking(chances: Chances, positive: int) -> tuple[float, float]:
    """ROC AUC and average precision, for one of two classes. Rows in a bin count as tied."""
    hits, misses = (chances.ranks[2 * positive + truth, ::-1] for truth in (positive, 1 - positive))
    found = hits.cumsum()
    roc_auc = (found - hits / 2) @ (misses / misses.sum()) / found[-1]
    precision = found / np.maximum(found + misses.cumsum(), 1)
    return float(roc_auc), float(precision @ hits / found[-1])


def log_loss(chances: Chances) -> float | None:
    rows = chances.calibration[LIKELIEST, :, ROWS].sum()
    return float(chances.loss / rows) if rows else None


def calibration_error(chances: Chances, positive: int | None) -> float | None:
    """The expected gap between a probability and how often its class turns out to be true."""
    bins = chances.calibration[LIKELIEST if positive is None else positive]
    rows = bins[:, ROWS].sum()
    return float(np.abs(bins[:, CLAIMED] - bins[:, HAPPENED]).sum() / rows) if rows else None

"""One learner's figures over its partitions, each of which has a model of its own."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from driftloop.dashboard.reports import Estimate, Status

MAX_CLASSES_SHOWN = 50
_SUMMED = ("rows", "model_version", "requests", "answered", "expired", "dead_letters")


class Point(NamedTuple):
    """What the charts follow over time."""

    accuracy: float | None
    low: float | None
    high: float | None
    volatility: float | None
    threshold: float | None
    high_mode: float | None
    label_delay: float | None
    drifts: int
    open_requests: int
    rows_per_second: float
    lag: int
    model_bytes: int


def point_of(statuses: Sequence[Status]) -> Point:
    recent = pooled([(s.rows, s.estimates.recent_accuracy) for s in statuses])
    return Point(
        accuracy=recent.value if recent else None,
        low=recent.low if recent else None,
        high=recent.high if recent else None,
        volatility=_mean([s.model.volatility for s in statuses]),
        threshold=_mean([s.model.threshold for s in statuses if s.model.mode]),
        high_mode=_mean([s.model.mode == "high" for s in statuses if s.model.mode]),
        label_delay=_mean([s.label_delay for s in statuses]),
        drifts=sum([s.drifts for s in statuses]),
        open_requests=sum([s.open_requests for s in statuses]),
        rows_per_second=sum([s.rows_per_second or 0.0 for s in statuses]),
        lag=sum([s.lag or 0 for s in statuses]),
        model_bytes=sum([s.model_bytes for s in statuses]),
    )


def summary_of(statuses: Sequence[Status]) -> dict[str, Any]:
    latest = max(statuses, key=lambda status: status.time)
    overall = pooled([(s.rows, s.estimates.accuracy) for s in statuses])
    return {
        **point_of(statuses)._asdict(),
        **{name: sum(getattr(s, name) for s in statuses) for name in _SUMMED},
        "time": min(s.time for s in statuses),
        "kind": latest.kind,
        "budget": latest.budget,
        "partitions": len(statuses),
        "overall_accuracy": overall and overall.model_dump(),
        "note": next((s.estimates.note for s in statuses if s.estimates.note), None),
        "bounds": sorted({bound for s in statuses for bound in s.bounds}),
        "warnings": sorted({warning for s in statuses for warning in s.warnings}),
        # Pooling these would need each class's share of each partition, which is not reported.
        "classes": _by_class(latest) if len(statuses) == 1 else [],
    }


def pooled(parts: Sequence[tuple[int, Estimate | None]]) -> Estimate | None:
    """The row-weighted mean of independent estimates; none while any part with rows lacks one."""
    if len(parts) == 1:
        return parts[0][1]
    total = sum(rows for rows, _ in parts)
    if total <= 0 or any(rows and part is None for rows, part in parts):
        return None
    shares = [(rows / total, part) for rows, part in parts if part]
    value = sum(share * part.value for share, part in shares)
    below = math.hypot(*(share * (part.value - part.low) for share, part in shares))
    above = math.hypot(*(share * (part.high - part.value) for share, part in shares))
    return Estimate(value=value, low=value - below, high=value + above)


def _by_class(status: Status) -> list[dict[str, Any]]:
    figures = status.estimates.model_dump()
    return [
        {"name": name, "recall": recall, "precision": figures["precision"].get(name)}
        for name, recall in list(figures["recall"].items())[:MAX_CLASSES_SHOWN]
    ]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None

"""One learner's figures over its partitions or shards."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from driftloop.dashboard.figures.reports import Estimate, Shift, Status
from driftloop.labelling import pairs

MAX_CLASSES_SHOWN = 256
MAX_SHIFTS_SHOWN = 20
_SUMMED = ("rows", "requests", "answered", "expired", "dead_letters")


class Part(NamedTuple):
    """A partition's last status, and what it is worth now."""

    status: Status
    recent_rows: int
    silent: bool
    # Rows keep coming and labels do not, so its estimates tell of the past.
    unlabelled: bool
    lag: int | None

    @property
    def is_old(self) -> bool:
        return self.silent or self.unlabelled


class Point(NamedTuple):
    """What the charts follow over time. None is unknown."""

    accuracy: float | None
    low: float | None
    high: float | None
    volatility: float | None
    threshold: float | None
    high_mode: float | None
    label_delay: float | None
    drifts: int
    open_requests: int | None
    rows_per_second: float | None
    lag: int | None
    model_bytes: int


def point_of(parts: Sequence[Part]) -> Point:
    recent = recent_accuracy(parts)
    every, live = [part.status for part in parts], [p.status for p in parts if not p.silent]
    lags = [part.lag for part in parts if part.lag is not None]
    return Point(
        accuracy=recent.value if recent else None,
        low=recent.low if recent else None,
        high=recent.high if recent else None,
        volatility=_mean([s.model.volatility for s in live]),
        threshold=_mean([s.model.threshold for s in live if s.model.mode]),
        high_mode=_mean([s.model.mode == "high" for s in every if s.model.mode]),
        label_delay=_mean([part.status.label_delay for part in parts if not part.is_old]),
        drifts=_of_the_model(every, "drifts"),
        open_requests=sum([s.open_requests for s in live]) if len(live) == len(every) else None,
        rows_per_second=sum([s.rows_per_second or 0.0 for s in live]) if live else None,
        lag=sum(lags) if len(lags) == len(parts) else None,
        model_bytes=_of_the_model(every, "model_bytes"),
    )


def summary_of(parts: Sequence[Part]) -> dict[str, Any]:
    statuses = [part.status for part in parts]
    latest = max(statuses, key=lambda status: status.time)
    overall = pooled([(s.rows, s.estimates.accuracy) for s in statuses])
    last_known = pooled([(p.recent_rows, p.status.estimates.recent_accuracy) for p in parts])
    point = point_of(parts)
    speaking = [p for p in parts if p.status.estimates.recent_accuracy and p.recent_rows]
    speaking = [p for p in speaking if point.accuracy is None or not p.is_old]
    backfills = [s.backfill for s in statuses]
    return {
        **point._asdict(),
        **{name: sum(getattr(s, name) for s in statuses) for name in _SUMMED},
        "model_version": _of_the_model(statuses, "model_version"),
        "time": min(s.time for s in statuses),
        "kind": latest.kind,
        "budget": latest.budget,
        "partitions": sum(len(s.inputs) for s in statuses),
        "shards": latest.shards if latest.models == "shared" else None,
        "backfill": _mean([1 if b is None else b for b in backfills] if any(backfills) else []),
        "old_accuracy": last_known.value if last_known and point.accuracy is None else None,
        "recent_rows": sum(part.status.estimates.recent_rows for part in speaking),
        "covered": sum(p.recent_rows for p in speaking) / (sum(p.recent_rows for p in parts) or 1),
        "overall_accuracy": overall and overall.model_dump(),
        "note": next((s.estimates.note for s in statuses if s.estimates.note), None),
        "bounds": sorted({bound for s in statuses for bound in s.bounds}),
        "warnings": sorted({warning for s in statuses for warning in s.warnings}),
        "classes": by_class(statuses),
        "champion": latest.champion,
        "promote": latest.promote,
        "challengers": challengers(statuses),
        "shifted": [shift.model_dump() for shift in shifts(parts)],
    }


def recent_accuracy(parts: Sequence[Part]) -> Estimate | None:
    figures = [None if part.is_old else part.status.estimates.recent_accuracy for part in parts]
    return pooled([(part.recent_rows, each) for part, each in zip(parts, figures, strict=True)])


def pooled(parts: Sequence[tuple[int, Estimate | None]]) -> Estimate | None:
    """The row-weighted mean of independent estimates, if they speak for most of the rows.

    The other rows may be all right or all wrong, and the interval allows for both.
    """
    if len(parts) == 1:
        return parts[0][1]
    total, known = sum(rows for rows, _ in parts), sum(rows for rows, part in parts if part)
    if 2 * known <= total:
        return None
    shares = [(rows / known, part) for rows, part in parts if part]
    value = sum(share * part.value for share, part in shares)
    low = value - math.hypot(*(share * (part.value - part.low) for share, part in shares))
    high = value + math.hypot(*(share * (part.high - part.value) for share, part in shares))
    covered = known / total
    return Estimate(value=value, low=low * covered, high=high * covered + 1 - covered)


def by_class(statuses: Sequence[Status]) -> list[dict[str, Any]]:
    """Each class's recall and precision over all the learner's rows."""
    counted = [status.estimates for status in statuses if status.rows]
    if len(counted) == 1:
        figures = counted[0].model_dump(include={"recall", "precision"})
    elif counted and all(each.strata for each in counted):
        # Only here, since it brings in the compiler.
        from driftloop.labelling.estimates import pooled_per_class

        figures = pooled_per_class([(each.strata, each.class_strata) for each in counted])
    else:
        return []
    return [
        {"name": name, "recall": recall, "precision": figures["precision"].get(name)}
        for name, recall in list(figures["recall"].items())[:MAX_CLASSES_SHOWN]
    ]


def challengers(statuses: Sequence[Status]) -> list[dict[str, Any]]:
    """Against the newest report's champion. A partition that has yet to switch is left out."""
    newest_first = sorted(statuses, key=lambda status: -status.time)
    return pairs.pooled(s.model_dump(include={"champion", "challengers"}) for s in newest_first)


def shifts(parts: Sequence[Part]) -> list[Shift]:
    """The largest change of each feature, on the partitions that rows are coming to."""
    found = [each for p in parts if p.recent_rows and not p.silent for each in p.status.shifted]
    largest: dict[str, Shift] = {}
    for shift in sorted(found, key=lambda shift: (shift.change != "missing", -shift.size)):
        largest.setdefault(shift.feature, shift)
    return list(largest.values())[:MAX_SHIFTS_SHOWN]


def _of_the_model(statuses: Sequence[Status], name: str) -> int:
    """Shards hold copies of one model, so their counts do not add up."""
    counts: list[int] = [getattr(status, name) for status in statuses]
    return max(counts) if statuses[0].models == "shared" else sum(counts)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None

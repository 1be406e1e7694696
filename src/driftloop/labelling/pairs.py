"""A challenger's accuracy less the champion's, from the sums in status records."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Z = 1.96
MIN_LABELS = 30
_SUMS = 7


def compared(name: str, kind: str, sums: Sequence[float], evidence: float) -> dict[str, Any]:
    """An entry of a status record's `challengers`. Figures are None with too few labels."""
    labels, weight, hits, gain, squared, squared_gain, squared_change = sums
    figures: dict[str, Any] = dict.fromkeys(("accuracy", "champion_accuracy", "difference"))
    if labels >= MIN_LABELS and weight > 0:
        mean = gain / weight
        spread = squared_change - 2 * mean * squared_gain + mean**2 * squared
        # As if each model had once more been alone in being right: agreeing so far is no proof.
        reach = Z * math.sqrt(max(spread, 0) + 2 * (squared / weight) ** 2) / weight
        difference = {"value": mean, "low": max(mean - reach, -1), "high": min(mean + reach, 1)}
        figures = {"accuracy": hits / weight, "champion_accuracy": (hits - gain) / weight}
        figures["difference"] = difference
    known = {"name": name, "kind": kind, "labels": round(labels)}
    return known | figures | {"evidence": evidence, "sums": list(sums)}


def pooled(statuses: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """One learner's `challengers` over its shards, of those that have the first one's champion."""
    statuses, by_name = list(statuses), dict[str, list[dict[str, Any]]]()
    for status in statuses:
        entries = status.get("challengers")
        if status.get("champion") == statuses[0].get("champion") and isinstance(entries, list):
            for entry in filter(_is_sound, entries):
                by_name.setdefault(entry["name"], []).append(entry)
    return [
        compared(
            name,
            entries[0]["kind"],
            [sum(column) for column in zip(*(each["sums"] for each in entries), strict=True)],
            entries[0]["evidence"],
        )
        for name, entries in by_name.items()
    ]


def _is_sound(entry: Any) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("sums"), list):
        return False
    numbers: list[Any] = [entry.get("evidence"), *entry["sums"]]
    named = isinstance(entry.get("name"), str) and isinstance(entry.get("kind"), str)
    in_range = all(type(each) in (int, float) and abs(each) < 1e30 for each in numbers)
    return named and in_range and len(entry["sums"]) == _SUMS

"""A learner's status record, in Prometheus's terms."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client import Metric

Sample = tuple[str, dict[str, str], float | None]
"""A name without its `driftloop_` prefix, its labels and its value. Counters end in `_total`."""

# An estimate is old once, for this long, rows have come that used to bring this many labels.
OLD_AFTER_SECONDS = 10.0
OLD_AFTER_LABELS = 20
# Of a shard that has stopped reporting, only these stay true.
_LASTING = ("_total", "last_report_timestamp_seconds", "label_budget_ratio")
# Name: the status's field, and the help text.
_FIELDS = {
    "rows_total": ("rows", "Rows predicted."),
    "label_requests_total": ("requests", "Labels asked for."),
    "label_requests_answered_total": ("answered", "Requests that were answered."),
    "label_requests_expired_total": ("expired", "Requests that expired unanswered."),
    "labels_learned_total": ("model_version", "Labels learned, which is the model version."),
    "dead_letters_total": ("dead_letters", "Records refused."),
    "drifts_total": ("drifts", "Drifts detected."),
    "label_requests_open": ("open_requests", "Requests waiting for an answer."),
    "label_budget_ratio": ("budget", "The share of rows that may be asked about."),
    "label_delay_seconds": ("label_delay", "Recent mean time from request to answer."),
    "lag_records": ("lag", "Input records not yet read."),
    "labels_overdue": ("labels_overdue", "1 if rows keep coming to the shard and labels do not."),
    "label_feed_stopped": ("labels_stopped", "1 if defaults wait because no labels come."),
    "misdated_rows_total": ("misdated", "Rows whose times were outvoted by their neighbours'."),
    "rows_in_doubt": ("in_doubt", "Rows that claim a leap that stream time has not followed."),
    "trim_failing": ("trim_failing", "1 if Kafka does not let the worker trim its state."),
    "model_size_bytes": ("model_bytes", "Size of the model."),
    "last_report_timestamp_seconds": ("time", "When the partition last reported."),
}
HELP = {name: text for name, (_, text) in _FIELDS.items()} | {
    "bounds_reached": "How many of the learner's limits have been reached.",
    "labels_without_row_total": "Labels whose row was gone. Each is a dead letter.",
    "labels_outdated_total": "Labels that were older than the one that their row had.",
    "estimated_accuracy_ratio": "Estimated accuracy; bound is value, low or high (95%).",
    "volatility": "VACS's measure of how often the stream drifts.",
    "volatility_threshold": "The volatility at which VACS switches.",
    "high_volatility_mode": "1 if VACS is in its high mode.",
    "feature_shift_ratio": "For a feature that has changed, the share of rows that differ.",
    "detours_total": "Instance records that were read by Python and not by the kernels, by cause.",
    "backfill_ratio": "How much of the history has been learned, while backfilling.",
    "learner_up": "1 if the partition reports and keeps reading its input.",
}


class LastLabel(NamedTuple):
    """A shard's counts when it last reported a further label."""

    time: float
    rows: int
    labels: int

    def is_overdue(self, rows: int, requests: int, now: float) -> bool:
        missed = (rows - self.rows) * self.labels / max(self.rows, 1) if self.labels else requests
        return missed >= OLD_AFTER_LABELS and now - self.time >= OLD_AFTER_SECONDS


def status_samples(
    status: Mapping[str, Any], labels: dict[str, str], silent: bool = False
) -> Iterator[Sample]:
    """What is no longer known has no sample. `silent` says that the shard has stopped reporting."""
    if status.get("labels_overdue"):
        status = {**status, "estimates": None, "label_delay": None}
    return (each for each in _samples(status, labels) if not silent or each[0].endswith(_LASTING))


def _samples(status: Mapping[str, Any], labels: dict[str, str]) -> Iterator[Sample]:
    for name, (field, _) in _FIELDS.items():
        yield name, labels, status.get(field)
    yield "bounds_reached", labels, len(status.get("bounds", ()))
    yield "labels_without_row_total", labels, status.get("labels", {}).get("unknown")
    yield "labels_outdated_total", labels, status.get("labels", {}).get("outdated")
    yield "backfill_ratio", labels, status.get("backfill")
    for cause, count in status.get("detours", {}).items():
        yield "detours_total", labels | {"cause": cause}, count
    for shift in status.get("shifted", ()):
        of_feature = labels | {"feature": shift["feature"], "change": shift["change"]}
        yield "feature_shift_ratio", of_feature, shift["size"]
    model, estimates = status.get("model") or {}, status.get("estimates") or {}
    if mode := model.get("mode"):
        yield "volatility", labels, model.get("volatility")
        yield "volatility_threshold", labels, model.get("threshold")
        yield "high_volatility_mode", labels, mode == "high"
    for window, field in (("all", "accuracy"), ("recent", "recent_accuracy")):
        for bound, value in (estimates.get(field) or {}).items():
            yield "estimated_accuracy_ratio", labels | {"window": window, "bound": bound}, value


def families(samples: Iterable[Sample], help_texts: Mapping[str, str] = HELP) -> list[Metric]:
    """Group the samples that have a value by name, for a collector to return."""
    metrics: dict[str, Metric] = {}
    for name, labels, value in samples:
        if value is None:
            continue
        if name not in metrics:
            kind = "counter" if name.endswith("_total") else "gauge"
            family = f"driftloop_{name.removesuffix('_total')}"
            metrics[name] = Metric(family, help_texts[name], kind)
        metrics[name].add_sample(f"driftloop_{name}", labels, value)
    return list(metrics.values())

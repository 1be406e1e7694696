"""How many of a sample's rows are handled alone, why, and what would spare them that."""

from collections import Counter

from driftloop.loop import Loop
from driftloop.reading.records import Record
from driftloop.settings import Settings
from driftloop.tools.doctor.findings import Finding

# Fewer records than this have not shown a loop their usual fields and categories.
FEWEST_RECORDS = 20
# A row that is handled alone takes ten times as long or more, so this share doubles the cost.
COSTLY_SHARE = 0.1
REMEDIES = {
    "format": "records that cannot be decoded, or are not in the envelope. They are dead letters.",
    "shape": "no id, or not the features object that the settings name. Check [instances].",
    "value": "a value that a feature's declared type refuses. They are dead letters.",
    "new_field": (
        "a field that had not had a value yet. "
        "If fields are named after ids or dates, ignore their object."
    ),
    "new_category": (
        "a category or tag that was new, or a value that does not fit its feature. New ones end "
        "once a feature is full; if its values never return, ignore it."
    ),
    "list": "a list of strings that is read by position. Declare it in tags, or ignore it.",
    "label": "a new class, an update's label, or a row whose label came first. Nothing is amiss.",
}


def take_sample(loop: Loop, topic: str, records: list[Record]) -> tuple[int, Counter[str]]:
    """Give a loop the records. Only the second half counts, since at first all is new."""
    half = len(records) // 2
    loop.instances(topic, records[:half])
    before, seen = Counter(loop.detours), loop.rows
    loop.instances(topic, records[half:])
    return max(loop.rows - seen, len(records) - half), Counter(loop.detours) - before


def speed_finding(settings: Settings, total: int, detours: Counter[str]) -> Finding | None:
    subject, left = "detours", detours.total()
    if total < FEWEST_RECORDS or (settings.learner and settings.learner_spec().needs_pickle):
        return None
    if not left:
        return Finding("ok", subject, f"none in the last {total:,} rows sampled")
    lines = [f"{left:,} of the last {total:,} sampled ({left / total:.0%}) are handled alone."]
    lines += [f"{count:,} {cause}: {REMEDIES[cause]}" for cause, count in detours.most_common()]
    return Finding("warning" if left >= COSTLY_SHARE * total else "ok", subject, "\n".join(lines))

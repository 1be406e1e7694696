"""How much of a sample leaves the compiled path, why, and what would keep it there."""

from collections import Counter

from driftloop.loop import Loop
from driftloop.reading.records import Record
from driftloop.settings import Settings
from driftloop.tools.doctor.findings import Finding

# Fewer records than this have not shown a loop their usual fields and categories.
FEWEST_RECORDS = 20
# Python takes ten times as long over a record or more, so this share doubles the cost of reading.
COSTLY_SHARE = 0.1
REMEDIES = {
    "settings": (
        "decode, transform, a where on a key or header, or a path with a number in it. "
        "Do that work before the topic, or use envelope, where and ignore instead."
    ),
    "format": (
        "Protobuf, a type that only Python converts, an Avro NaN, or damage. "
        "Send JSON or Avro, with null for what is missing."
    ),
    "shape": (
        "no id, a key sent twice, or not the envelope or features object that the settings name. "
        "Check [instances]."
    ),
    "size": "very large rows. Send less in each.",
    "new_field": (
        "a field that had not had a value yet, or an embedded text. "
        "If fields are named after ids or dates, ignore their object."
    ),
    "new_category": (
        "a category, tag or class that was new. That ends once a feature is full; "
        "if its values never return, ignore it."
    ),
    "list": "a list that is read by position. Declare it in vectors or tags, or ignore it.",
    "value": (
        "an unusual value, such as a time that is not ISO 8601 or an epoch, or an id or free text "
        "that is not plain ASCII. Send a plainer form, or ignore the field."
    ),
    "label": "an update that brings a label, or a row whose label came first. Nothing is amiss.",
    "neighbour": "usual records that came among those.",
}


def take_sample(loop: Loop, topic: str, records: list[Record]) -> tuple[int, Counter[str]]:
    """Give a loop the records. Only the second half counts, since at first all is new."""
    half = len(records) // 2
    loop.instances(topic, records[:half])
    before = Counter(loop.detours)
    loop.instances(topic, records[half:])
    return len(records) - half, Counter(loop.detours) - before


def speed_finding(settings: Settings, total: int, detours: Counter[str]) -> Finding | None:
    subject, left = "compiled path", detours.total()
    if settings.learner and settings.learner_spec().needs_pickle:
        return Finding("ok", subject, "not used: your own model is given Python objects")
    if total < FEWEST_RECORDS:
        return None
    if not left:
        return Finding("ok", subject, f"all of the last {total:,} sampled stay on it")
    lines = [f"{left:,} of the last {total:,} sampled ({left / total:.0%}) leave it for Python."]
    lines += [f"{count:,} {cause}: {REMEDIES[cause]}" for cause, count in detours.most_common()]
    return Finding("warning" if left >= COSTLY_SHARE * total else "ok", subject, "\n".join(lines))

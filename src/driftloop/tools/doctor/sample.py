"""Trying the latest records on a throwaway loop, to see what a worker would make of them."""

from collections.abc import Iterator
from typing import Any

import orjson

from driftloop.loop import Loop
from driftloop.reading.records import Record, decode
from driftloop.settings import Settings
from driftloop.storage import model_file
from driftloop.streaming.kafka.reader import TopicReader
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.doctor.findings import Finding

SAMPLE_BYTES = 64 << 20
REASONS_SHOWN = 5
NAMES_SHOWN = 20


def check_sample(settings: Settings, size: int, with_labels: bool) -> Iterator[Finding]:
    topics = Topics.of(settings)
    # Every learner accepts the same records, so the cheapest stands in for the chosen one.
    plain = {"learner": "vfdt", "budget": 1.0, "strategy": None, "options": {}, "partitions": 1}
    loop = Loop(settings.replace(**plain, batch_output=False).loop_config())
    instances = _latest(settings, topics.instances, size)
    if not instances:
        yield Finding("warning", "instances", f"{topics.instances} is empty: nothing to sample.")
        return
    loop.instances(topics.instances, instances)
    yield from _verdict("instances", loop.rows, _dead_letters(loop))
    yield from _features(loop)
    if with_labels and (labels := _latest(settings, topics.labels, size)):
        yield from _labels(loop, topics.labels, labels)
    yield from (Finding("warning", "sample", message) for message in loop.status()["warnings"])


def _latest(settings: Settings, topic: str, size: int) -> list[Record]:
    records, total = [], 0
    with TopicReader(settings, [topic], last=size) as reader:
        message: Any
        for message in reader.until_end():
            records.append(
                Record(message.partition(), message.offset(), message.key(), message.value())
            )
            if (total := total + len(message) + 100) > SAMPLE_BYTES:
                break
    return records


def _dead_letters(loop: Loop) -> list[dict[str, Any]]:
    return [orjson.loads(value) for _, value in loop.drain().dead_letters]


def _verdict(subject: str, accepted: int, letters: list[dict[str, Any]]) -> Iterator[Finding]:
    total = accepted + len(letters)
    if not letters:
        yield Finding("ok", subject, f"all {total:,} sampled would be accepted")
        return
    by_field: dict[str | None, list[dict[str, Any]]] = {}
    for letter in letters:
        by_field.setdefault(letter["field"], []).append(letter)
    lines = [f"{len(letters):,} of {total:,} sampled would be rejected."]
    for first, *rest in sorted(by_field.values(), key=len, reverse=True)[:REASONS_SHOWN]:
        where = f"partition {first['partition']}, offset {first['offset']}"
        lines.append(f"{len(rest) + 1:,} like the one at {where}: {first['error']}")
    yield Finding("problem" if len(letters) > accepted else "warning", subject, "\n".join(lines))


def _features(loop: Loop) -> Iterator[Finding]:
    encoder = model_file.load(loop.model_file()).features
    sizes = dict(zip(encoder.names, encoder.cardinalities, strict=True))
    if loop.rows and not sizes:
        yield Finding("problem", "features", "There are none. Check use and ignore in [instances].")
    for kind, nominal in (("numeric", False), ("nominal", True)):
        if names := [name for name, size in sizes.items() if bool(size) == nominal]:
            more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
            yield Finding("ok", f"{kind} features", ", ".join(names[:NAMES_SHOWN]) + more)


def _labels(loop: Loop, topic: str, records: list[Record]) -> Iterator[Finding]:
    loop.labels(topic, records)
    letters = _dead_letters(loop)
    total = sum(len(rows) if isinstance(rows, list) else 1 for rows in map(decode, records))
    accepted = total - len(letters)
    yield from _verdict("labels", accepted, letters)
    if accepted and loop.early_labels >= accepted:
        message = (
            "No sampled label has the id of a sampled instance. Late labels would explain it; "
            "if not, check id under [instances] and [labels]."
        )
        yield Finding("warning", "labels", message)

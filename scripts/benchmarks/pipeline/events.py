"""The events of the pipeline benchmark, and how each form writes them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import orjson

from driftloop.reading.protoc import compile_files
from driftloop.sources import open_source
from tests.support.arrow import of_rows
from tests.support.registry import avro_record, avro_writer, message_class, register

PAYMENT_MAPPING = """
[instances]
id = "payment_id"
label = "outcome.fraud"
times = ["created_at"]

[labels]
id = "payment_id"
label = "fraud"
"""
PAYMENT_SCHEMA = avro_record(
    "Payment",
    payment_id="string",
    created_at={"type": "long", "logicalType": "timestamp-millis"},
    amount=avro_record("Amount", value="double", currency="string"),
    card=avro_record("Card", country="string", age_days="int", present="boolean"),
    merchant=avro_record("Merchant", category="string", risk=["null", "double"]),
    device=avro_record("Device", os="string", score=["null", "double"]),
    outcome=["null", avro_record("Outcome", fraud="string")],
)
VERDICT_SCHEMA = avro_record("Verdict", payment_id="string", fraud="string")
_CATEGORIES = (
    ["EUR", "USD", "GBP"],
    ["DE", "FR", "US", "GB", "ES", "IT", "NL", "SE"],
    ["travel", "food", "games", "fuel", "books", "fashion"],
    ["ios", "android", "windows", "mac"],
)
_START = datetime(2026, 3, 1, tzinfo=UTC)
_ROWS_A_CONCEPT = 50_000
_CARDS, _MERCHANTS = 20_000, 1000


def payments(rows, entities=False):
    """Nested events with a time, categories and missing values. Each comes with its label."""
    random = np.random.default_rng(0)
    for first in range(0, rows, _ROWS_A_CONCEPT):
        count = min(_ROWS_A_CONCEPT, rows - first)
        numbers = random.random((4, count))
        codes = [random.integers(len(each), size=count) for each in _CATEGORIES]
        odds = random.normal(size=4) @ numbers + random.normal(0, 0.2, count)
        odds += sum(random.normal(0, 0.3, each.max() + 1)[each] for each in codes)
        frauds = odds > np.quantile(odds, 0.8)
        columns = *numbers, *codes, frauds, *(random.random((3, count)) < 0.2)
        for number, row in enumerate(zip(*(each.tolist() for each in columns), strict=True), first):
            amount, age, risk, score, *chosen, fraud, absent, no_risk, no_score = row
            currency, country, category, system = map(list.__getitem__, _CATEGORIES, chosen)
            event = {
                "payment_id": f"p-{number}",
                "created_at": _START + timedelta(milliseconds=1237 * number),
                "amount": {"value": round(500 * amount, 2), "currency": currency},
                "card": {"country": country, "age_days": int(3000 * age), "present": not absent},
                "merchant": {"category": category, "risk": None if no_risk else round(risk, 4)},
                "device": {"os": system, "score": None if no_score else round(score, 4)},
            }
            if entities:
                event["card"]["id"] = f"c-{random.integers(_CARDS)}"
                event["merchant"]["id"] = f"m-{random.integers(_MERCHANTS)}"
            yield event, "yes" if fraud else "no"


def flat_events(source, rows):
    """In driftloop's own form, with the label inline."""
    batches = open_source(source, rows=rows).batches()
    pairs = (pair for b in batches for pair in zip(b.dicts(), b.label_values(), strict=True))
    for number, (features, label) in enumerate(pairs):
        yield {"id": f"row-{number}", "features": features, "label": label}


def as_json(event):
    return orjson.dumps(event, option=orjson.OPT_UTC_Z)


def payment_writers(form, registry):
    """For events, and for labels."""
    if form == "json":
        return as_json, as_json
    return avro_writer(registry, PAYMENT_SCHEMA), avro_writer(registry, VERDICT_SCHEMA)


def protobuf_source(names):
    types = {"id": "string", **dict.fromkeys(names, "double"), "label": "string"}
    fields = (f"{kind} {name} = {n};" for n, (name, kind) in enumerate(types.items(), 1))
    return f'syntax = "proto3"; message Row {{ {" ".join(fields)} }}'


def protobuf_descriptor(names):
    return compile_files({"row.proto": protobuf_source(names)})[-1][1].hex()


def flat_writer(form, registry, names):
    """From an event, or for `arrays` and `arrow` from a list of them."""
    if form != "protobuf":
        return of_rows if form == "arrow" else as_json
    text = protobuf_source(names)
    frame, row = register(registry, text, "PROTOBUF")[0] + b"\0", message_class({"row": text})

    def write(event):
        message = row(id=event["id"], label=str(event["label"]), **event["features"])
        return frame + message.SerializeToString()

    return write

"""Nested, mapped and wrapped events: read by columns, they give what each gives alone."""

import json
import random

import numpy as np
import orjson
import pytest

from driftloop.loop.timeline.merge import Input
from driftloop.reading.records import Record
from tests.support.fuzzing import NOT_JSON, ODD_VALUES, mutated_bytes, mutated_json
from tests.support.payments import MAPPED, Twins, payment
from tests.support.reading import reader_for

ODD = [
    *ODD_VALUES,
    *NOT_JSON,
    *("yes", "EUR", " EUR", "1.0", 1.0, "TRUE", "u", "d", "😀", 'a"b', ["a", "b"], {"b.c": 1}),
    *("2026-03-01", "2026-02-30", 1_772_366_400.25, 1_772_366_400_123, 1_772_366_400_123_456_789),
]
KEYS = ["amount.value", "outcome.fraud", "card.country", "features", "data", "schema", "id", "0"]


def plain(event, _rng):
    return event


def change(event, rng):
    """Updates have no label."""
    operation = rng.choice("cccrud")
    row = event | {"outcome": {}} if operation == "u" else event
    source = {"ts_ms": 1_772_366_400_000 + rng.randrange(10**6), "table": "pay\nments"}
    return {"before": None, "after": None if operation == "d" else row, "source": source} | {
        "op": operation
    }


def cloud_event(event, _rng):
    return {"specversion": "1.0", "id": event["payment_id"], "type": "paid", "data": event}


def beside(event, _rng):
    features = {name: event.pop(name) for name in ("amount", "card", "merchant")}
    return event | {"features": features, "id": event["payment_id"]}


def label_within(event, rng):
    event = beside(event, rng)
    if rng.random() < 0.5:
        event["features"]["outcome"] = event.pop("outcome")
    return event


def dotted(event, _rng):
    objects = {name: event.pop(name) for name in ("amount", "outcome")}
    return event | {f"{a}.{b}": value for a, each in objects.items() for b, value in each.items()}


def with_lists(event, rng):
    extra = {"tags": rng.sample("abc", rng.randrange(3)), "v": [rng.random(), 1], "none": []}
    return event | extra | {"items": [{"sku": "é\\", "n": [1e400 > 0, -2.5e-3]}], "empty": ""}


CASES = {
    "whole event": (MAPPED | {"features_field": "."}, plain),
    "no root named": (MAPPED | {"ignore": ["device", "card.present"]}, plain),
    "use": (MAPPED | {"use": ["amount", "card.age_days"], "nominal": ["card.present"]}, plain),
    "where": (MAPPED | {"where": {"amount.currency": ["EUR", 1], "card.present": True}}, plain),
    "shown": (MAPPED | {"show": ["device"], "copy": ["amount.value"], "headers": ["h"]}, plain),
    "key": (MAPPED | {"id_field": "@key", "ignore": ["payment_id"]}, plain),
    "kafka time": (MAPPED | {"time_field": "@timestamp"}, plain),
    "dotted keys": (MAPPED, dotted),
    "lists": (MAPPED | {"vectors": ["v"], "ignore": ["items"]}, with_lists),
    "own form": ({"time_field": "created_at"}, beside),
    "root": (MAPPED | {"ignore": ["features.card.country"]}, beside),
    "label within": (MAPPED | {"features_field": "features"}, label_within),
    "debezium": (MAPPED | {"envelope": "debezium", "time_field": "@envelope.source.ts_ms"}, change),
    "connect": (
        MAPPED | {"envelope": "connect", "ignore": ["__deleted"]},
        lambda event, rng: event | {"__deleted": rng.choice(["false"] * 5 + ["true"])},
    ),
    "cloudevents": (
        {"envelope": "cloudevents", "label_field": "outcome.fraud", "ignore": ["payment_id"]}
        | {"where": {"@envelope.type": "paid"}},
        cloud_event,
    ),
}


def with_odd_key(rng, value):
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        if isinstance(value[key], dict) and rng.random() < 0.6:
            return value | {key: with_odd_key(rng, value[key])}
        return value | {rng.choice(KEYS): rng.choice([value[key], *ODD])}
    return value


def records(rng, wrap, start, count, damage=0.0):
    for number in range(start, start + count):
        value = wrap(payment(rng, number), rng)
        if rng.random() < damage:
            value = mutated_json(rng, value, ODD)
        if rng.random() < damage:
            value = rng.choice([with_odd_key(rng, value), [value, wrap(payment(rng, 0), rng)]])
        layout = rng.choice([{"separators": (",", ":")}, {}, {"indent": 1}])
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5, **layout)
        data = text.encode(errors="surrogatepass")
        if rng.random() < damage:
            data = mutated_bytes(rng, data) if rng.random() < 0.9 else None
        yield Record(number % 3, number, b"k%d" % number, data, 10**12 + number, [("h", b"1")])


@pytest.mark.parametrize("case", CASES)
def test_usual_events_take_no_detour_and_odd_ones_change_nothing(case):
    (fields, wrap), rng = CASES[case], random.Random(case)
    twins = Twins(fields, shared=True)
    twins.send(rng, list(records(rng, wrap, 0, 120)))
    before = twins.detours
    assert twins.send(rng, list(records(rng, wrap, 120, 80)))[0]
    assert twins.detours == before
    for start in range(200, 600, 40):
        twins.send(rng, list(records(rng, wrap, start, 40, damage=0.2)))
    twins.check_states()


def test_a_model_that_asks_about_earlier_rows_shows_the_same_of_them():
    rng, twins = random.Random(0), Twins(CASES["shown"][0] | {"label_field": "none"}, "onpeal")
    requests = [
        request
        for start in range(0, 1200, 300)
        for request in twins.send(rng, list(records(rng, plain, start, 300)))[1]
    ]
    assert requests
    assert all(b'"shown":{"device":{"os"' in value for _, value in requests)
    twins.check_states()


@pytest.mark.parametrize(
    ("cause", "edit"),
    [
        ("format", lambda event: json.dumps(event)[:-1]),
        ("shape", lambda event: {name: event[name] for name in list(event)[1:]}),
        ("new_field", lambda event: event | {"tip": 1}),
        ("new_category", lambda event: event | {"device": {"os": "beos"}}),
        ("label", lambda event: event | {"outcome": {"fraud": "maybe"}}),
        ("value", lambda event: event | {"card": {"age_days": "old"}}),
    ],
)
def test_only_the_odd_record_is_handled_alone_and_is_counted_by_its_cause(cause, edit):
    rng, twins = random.Random(0), Twins(MAPPED | {"numeric": ["card.age_days"]})
    twins.send(rng, list(records(rng, plain, 0, 100)))
    before, usual = twins.together.detours, list(records(rng, plain, 100, 30))
    value = edit(payment(rng, 130))
    data = (value if isinstance(value, str) else json.dumps(value)).encode()
    twins.together.instances("instances", [*usual, Record(0, 130, None, data)])
    assert twins.together.detours == before | {cause: before[cause] + 1}


def test_times_are_the_same_by_columns_as_one_by_one():
    rng, reader = random.Random(0), reader_for(label_time_field="created_at")
    for damage in (0, 0.3):
        labels = list(records(rng, plain, 0, 500, damage))
        singly = np.concatenate([reader.times([each], of_label=True) for each in labels])
        np.testing.assert_array_equal(reader.times(labels, of_label=True), singly)
    assert 0 < np.isnan(singly).sum() < 250


def test_a_record_is_decoded_once_although_its_time_is_read_first(monkeypatch):
    decoded, loads = [], orjson.loads
    twins = Twins(MAPPED | {"show": ["device"], "copy": ["amount.value"]}, shared=True)
    sent = list(records(random.Random(0), plain, 0, 100))
    monkeypatch.setattr(orjson, "loads", lambda text: decoded.append(text) or loads(text))
    twins.together.take([Input("instances", "instances", sent[each::3]) for each in range(3)])
    output = twins.together.drain()
    assert len(output.predictions) == 100 and output.requests and output.examples
    assert sorted(decoded) == sorted(record.value for record in sent)


def test_a_replay_counts_no_detour():
    rng, twins = random.Random(0), Twins(MAPPED)
    twins.together.muted = True
    twins.together.instances("instances", records(rng, plain, 0, 20))
    assert twins.together.rows == 20 and twins.detours == {}

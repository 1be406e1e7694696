import sys
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from driftloop.errors import SettingsError, StateError
from driftloop.reading.config import EventMapping
from driftloop.reading.mapping import Reader
from driftloop.reading.record_columns import Records
from driftloop.reading.records import FILTERED
from driftloop.settings import Settings
from tests.support.loops import Driver
from tests.support.reading import instance_of, reader_for, record_of, row_of

calls = []


def from_pipes(data):
    calls.append(data)
    if data.startswith(b"#"):
        return None
    identifier, amount = data.decode().split("|")
    return {"id": identifier, "amount": Decimal(amount), "at": datetime(1970, 1, 2, tzinfo=UTC)}


def with_ratio(row):
    outcomes = {"skip": None, "text": "no dict", "object": {"a": object()}, "half": {"a": "\ud800"}}
    if row["id"] == "exit":
        sys.exit(1)
    return outcomes.get(row["id"], row | {"ratio": np.float32(1 / row.get("n", 1))})


DECODE, TRANSFORM = f"{__name__}:from_pipes", f"{__name__}:with_ratio"


@pytest.mark.parametrize(
    ("row", "kept"),
    [
        ({"kind": "sale", "shop": {"n": 1.0, "open": True}}, True),
        ({"kind": "refund", "shop": {"n": "1", "open": "true"}}, True),
        ({"kind": "cafe\u0301", "shop": {"n": 1, "open": True}}, True),
        ({"kind": "test", "shop": {"n": 1, "open": True}}, False),
        ({"kind": "sale", "shop": {"n": True, "open": True}}, False),
        ({"kind": ["sale"]}, False),
        ({}, False),
    ],
)
def test_where_keeps_the_rows_in_which_every_path_has_an_allowed_value(row, kept):
    reader = reader_for(
        where={"kind": ["sale", "refund", "caf\xe9"], "shop.n": 1, "shop.open": True}
    )
    assert row_of(reader, row) == (row if kept else FILTERED)


def test_decode_reads_any_bytes_into_plain_values():
    reader = reader_for(decode=DECODE)
    features = {"amount": 2.5, "at": "1970-01-02T00:00:00+00:00"}
    assert instance_of(reader, b"a|2.50") == ("a", features, None)
    assert row_of(reader, b"# a comment") == FILTERED


def test_a_function_that_fails_costs_one_dead_letter():
    driver = Driver(mapping=EventMapping(transform=TRANSFORM))
    bad = [{"id": "zero", "n": 0}, *({"id": each} for each in ("exit", "text", "object", "half"))]
    driver.send([[{"id": "a", "n": 4}, *bad, {"id": "skip"}, {"id": "b", "n": 2}]])
    assert [request["features"]["ratio"] for request in driver.requests] == [0.25, 0.5]
    assert [letter["index"] for letter in driver.dead_letters] == [1, 2, 3, 4, 5]
    assert f"{TRANSFORM} failed with ZeroDivisionError" in driver.dead_letters[0]["error"]


def test_a_function_that_cannot_be_imported_is_named_at_the_start():
    with pytest.raises(SettingsError, match="Cannot import no_such_module:read"):
        Settings(instances={"decode": "no_such_module:read"}).mapping()


def test_stored_state_cannot_make_a_worker_import_a_function():
    reader = Reader(EventMapping.stored({"decode": "builtins:len"}), "tester")
    with pytest.raises(StateError, match="builtins:len, which the settings no longer name"):
        reader.rows(record_of(b"anything"))
    Settings(instances={"decode": DECODE}).mapping()
    assert row_of(Reader(EventMapping.stored({"decode": DECODE}), "tester"), b"#") == FILTERED


@pytest.mark.parametrize(
    "steps", [{"label_decode": DECODE}, {"label_envelope": "debezium"}, {"label_where": {"a": 1}}]
)
def test_an_answer_is_read_whatever_the_labels_topic_holds(steps):
    reader, record = reader_for(**steps), record_of({"id": 1, "label": "ok", "by": "ana"})
    label = reader.labels().label(*reader.rows(record, of_label=True), record)
    assert (label.id, label.label, label.by) == (1, "ok", "ana")


@pytest.mark.parametrize("fields", [{}, {"label_id_field": "ref", "label_constant": "fraud"}])
def test_a_retraction_needs_only_an_id(fields):
    label = reader_for(**fields).labels().label({"id": 4, "retract": True}, record_of(None))
    assert (label.id, label.label, label.retract) == (4, None, True)


@pytest.mark.parametrize(
    ("field", "key", "identifier"),
    [
        ("@key", b'{"id": 7}', 7),
        ("@key", b'{"schema": {"type": "struct", "fields": []}, "payload": {"id": 7}}', 7),
        ("@key", b'"abc"', "abc"),
        ("@key", b"abcdefgh", "abcdefgh"),
        ("@key", b"{abc", "{abc"),
        ("@key", (7).to_bytes(8), 7),
        ("@key", (-200).to_bytes(8, signed=True), -200),
        ("@key", (200).to_bytes(4), 200),
        ("@key", b'{"a": 1, "b": 2}', '{"a": 1, "b": 2}'),
        ("@key.order.n", b'{"order": {"n": "x"}, "shop": 2}', "x"),
    ],
)
def test_an_id_from_a_key_joins_a_labels_id(field, key, identifier):
    driver = Driver(mapping=EventMapping(id_field=field, label_id_field="ref"))
    assert driver.send([{"a": 1}], key=key)[0]["id"] == identifier
    driver.label({"ref": identifier, "label": "ok"})
    assert driver.version == 1


def test_the_id_is_no_feature_when_the_key_holds_it_too():
    found = instance_of(reader_for(id_field="@key.n"), {"n": 7, "a": 1}, key=b'{"n": 7}')
    assert found == (7, {"a": 1}, None)


def test_an_id_can_come_from_a_header():
    reader, headers = reader_for(id_field="@header.x-id"), [("x-id", b"old"), ("x-id", b"p1")]
    assert instance_of(reader, {"a": 1}, headers=headers)[0] == "p1"
    with pytest.raises(ValueError, match="no id in its header 'x-id'"):
        instance_of(reader, {"a": 1})


@pytest.mark.parametrize(
    ("path", "value", "seconds"),
    [
        ("at", {"at": "2026-03-01T00:00:00+01:00"}, 1_772_319_600),
        ("at", [{}, {"at": 1_772_319_600_500}], 1_772_319_600.5),
        ("at", {"at": "soon"}, None),
        ("at", b"{bad", None),
        ("at", None, None),
        ("@timestamp", b"{bad", 1.5),
        (None, {"at": 5}, None),
    ],
)
def test_a_records_time_is_in_seconds_or_unknown(path, value, seconds):
    times = reader_for(time_field=path).times([record_of(value, timestamp=1500)])
    np.testing.assert_equal(times, [np.nan if seconds is None else seconds])


def test_a_record_that_was_read_for_its_time_is_not_decoded_again():
    reader, records = reader_for(decode=DECODE, time_field="at"), Records.of([record_of(b"once|1")])
    assert reader.times(records)[0] == 86_400
    assert next(reader.read(records)).ids == ["once"]
    assert calls.count(b"once|1") == 1

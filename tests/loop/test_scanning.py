"""The compiled scanner against the general reader, and its numbers against Python's."""

import json
import random

import numpy as np
import pytest

from driftloop.encoding.features import ClassEncoder, FeatureEncoder
from driftloop.loop import Loop
from driftloop.loop.scanning import Scanner
from driftloop.reading.record_columns import Records
from tests.support.fuzzing import mutated_bytes, odd_record, saved
from tests.support.loops import Record, play
from tests.support.reading import reader_for


@pytest.fixture(scope="module")
def scan():
    features, classes = FeatureEncoder(), ClassEncoder()
    features.encode({"a": 1, "é": "雪", "flag": True})
    classes.code(7)
    scanner = Scanner(features, classes, reader_for())
    return lambda value: scanner.scan(Records.of([Record(0, 5, None, value)])).run


def test_ordinary_records_are_scanned_however_they_are_spaced(scan):
    rows = [
        {"id": "x", "features": {"a": -1.5e-7, "é": "雪", "flag": True}, "label": "7"},
        {"time": 12.5, "label": 7, "features": {"flag": "", "a": None}, "id": -3},
        {"features": {"a": 0}, "label": None, "note": "ignored"},
    ]
    for layout in ({"separators": (",", ":")}, {"indent": "\t"}):
        run = scan(json.dumps(rows, ensure_ascii=False, **layout).encode())
        assert (run.ids.values, run.codes.tolist()) == (["x", -3, "0-5-2"], [0, 0, -1])
        np.testing.assert_equal(run.rows, [[-1.5e-7, 0, 0], [np.nan] * 3, [0, np.nan, np.nan]])
        assert list(map(json.loads, run.features.cut())) == [row["features"] for row in rows]


def test_numbers_are_read_to_the_last_bit(scan):
    rng = random.Random(0)
    for _ in range(10):
        texts = [repr(rng.uniform(-1, 1) * 10.0 ** rng.randrange(-220, 15)) for _ in range(3000)]
        texts += [f"{rng.randrange(10**18)}E{rng.randrange(20, 80):+}" for _ in range(2000)]
        run = scan(b"[%b]" % b",".join(b'{"features":{"a":%b}}' % t.encode() for t in texts))
        assert run.rows[:, 0].tolist() == list(map(float, texts))


@pytest.mark.parametrize(
    "text",
    ["01", "1.", ".5", "-", "1e", "+1", "-0", "1e999", "NaN", "9007199254740993", "0." + "1" * 30],
)
def test_malformed_and_doubtful_numbers_are_left_to_the_general_reader(scan, text):
    assert scan(b'{"features":{"a":%b}}' % text.encode()) is None


def test_mutated_records_give_the_same_output_with_and_without_the_scanner():
    rng, snapshot = random.Random(0), saved("onpeal")[0]
    scanning, general = Loop.restore(snapshot), Loop.restore(snapshot)
    general._intake._scanner = None
    for offset in range(1500):
        steps = [("instances", Record(0, offset, None, odd_record(rng, "instances")))]
        assert play(scanning, steps) == play(general, steps)
    assert scanning.snapshot() == general.snapshot()


@pytest.mark.parametrize("digits", range(1, 19))
def test_fractions_of_every_length_are_read_up_to_the_next_byte(scan, digits):
    text = "0." + "987654321012345678"[:digits]
    assert scan(b'{"features":{"a":%b}}' % text.encode()).rows[0, 0] == float(text)
    for stray in b"/:\xb9":
        assert scan(b'{"features":{"a":%b%c}}' % (text.encode(), stray)) is None


def test_names_that_begin_alike_are_told_apart_in_any_order():
    rng, features = random.Random(0), FeatureEncoder()
    names = ["feature_of_row_17"[:length] for length in (1, 7, 8, 9, 16, 17)]
    features.encode(dict.fromkeys(names, 1))
    rows = [rng.sample(names, rng.randrange(1, 7)) for _ in range(300)]
    value = json.dumps([{"features": {name: len(name) for name in row}} for row in rows]).encode()
    scanner = Scanner(features, ClassEncoder(), reader_for())
    run = scanner.scan(Records.of([Record(0, 0, None, value)])).run
    expected = [[len(name) if name in row else np.nan for name in features.names] for row in rows]
    np.testing.assert_equal(run.rows, expected)


def test_what_is_passed_over_is_taken_just_if_it_is_json(scan):
    rng = random.Random(0)
    sample = {"é\n": [1.5e300, -0, {}, [[], None], {"k": True}], "s": "雪😀\\/" * 3, "t": "x" * 40}
    odd_bytes = [b"\xed\xa0\x80", b"\xe0\x9f\xbf", b"\xf4\x90\x80\x80", b"\xc1\xbf", b"\\udc00"]
    texts = [b'"%b"' % each for each in odd_bytes]
    for _ in range(4000):
        texts.append(
            mutated_bytes(rng, json.dumps(sample, ensure_ascii=rng.random() < 0.5).encode())
        )
    for text in texts:
        value = b'{"features":{"a":1},"other":[%b]}' % text
        try:
            row = json.loads(value.decode())
            is_json = len(row) == 2 and bool(json.dumps(row, ensure_ascii=False).encode())
        except ValueError:
            is_json = False
        assert (scan(value) is not None) == is_json, text


def test_epochs_in_every_unit_are_read_to_the_last_bit():
    rng, reader = random.Random(0), reader_for(time_field="at")
    reader.compile_times()
    epochs = [rng.randrange(10 ** rng.randrange(1, 19)) * rng.choice([1, 8]) for _ in range(2000)]
    epochs += [round(rng.random() * 10 ** rng.randrange(15), rng.randrange(9)) for _ in range(2000)]
    records = [Record(0, 0, None, json.dumps({"at": epoch}).encode()) for epoch in epochs]
    times = reader._scan_times[False](Records.of(records))
    taken = np.flatnonzero(np.isfinite(times))
    assert len(taken) > 3800
    assert times[taken].tolist() == [reader.time(records[at]) for at in taken]

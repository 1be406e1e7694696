"""Rows with every type of feature, and ways to compare what encoders make of them."""

import math

from hypothesis import strategies as st

from driftloop.encoding.features import FeatureEncoder

DECLARED = {"times": ["epoch"], "text": ["note"], "vectors": ["v"], "tags": ["ids"]}

_blank = st.sampled_from([None, "", "NaN", "n/a"])
_zones = st.sampled_from(["", "Z", "+05:30", "-11:00", "+0100", " UTC"])
_clocks = st.datetimes().map(lambda clock: clock.isoformat())
iso_times = st.builds(str.__add__, _clocks, _zones) | st.dates().map(str)
_words = st.lists(st.sampled_from(["Card", "lost", " ", "é", "x" * 130, "雪"]), max_size=7)
VALUES = {
    "amount": _blank | st.floats(-1e9, 1e9) | st.integers(-999, 999).map("{}.50".format),
    "code": _blank | st.sampled_from(["7", "12", "1.5", "2026-01-01"]),
    "at": _blank | iso_times,
    "epoch": st.none() | st.integers(-(10**9), 2 * 10**18) | st.floats(0, 2e12),
    "tags": st.none() | st.lists(st.sampled_from(["a", "b", "c", "é", ""]), max_size=3),
    "ids": st.none() | st.lists(st.integers(0, 3), max_size=3),
    "said": st.none() | _words.map(" ".join),
    "note": st.none() | _words.map(" ".join),
    "v": st.none() | st.lists(st.floats(-1, 1), min_size=3, max_size=3),
}
rich_rows = st.lists(st.fixed_dictionaries({}, optional=VALUES), min_size=1, max_size=12)


def declared_encoder(**more):
    encoder = FeatureEncoder()
    encoder.declare(**DECLARED | more)
    return encoder


def plain(row):
    return [None if math.isnan(value) else value for value in row]


def with_schemas(encoder, blocks):
    return [(plain(row), list(encoder.cardinalities)) for block in blocks for row in block]


def accuracy(model, rows):
    """Test, then train, on `(features, label)` pairs."""
    right = 0
    for features, label in rows:
        right += model.predict_one(features) == label
        model.learn_one(features, label)
    return right / len(rows)

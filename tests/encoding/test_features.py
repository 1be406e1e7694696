import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop.encoding.columns import Categories
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.table import RowTable
from driftloop.encoding.values import MAX_DEPTH, MAX_FEATURES
from driftloop.errors import InvalidValue
from tests.support.values import plain, with_schemas

numbers = st.one_of(st.none(), st.floats(allow_infinity=False), st.integers(-3, 3))
categories = st.sampled_from([None, "", "x", "y", "1", "true", True, False, "z" * 300])
rows = st.lists(
    st.fixed_dictionaries({"n": numbers, "m": numbers, "c": categories, "declared": numbers}),
    min_size=1,
    max_size=30,
)


def as_categories(values):
    distinct = list(dict.fromkeys(value for value in values if value is not None))[::-1]
    codes = [-1 if value is None else distinct.index(value) for value in values]
    return Categories(np.array(codes, np.int32), distinct)


def as_columns(dicts):
    columns = {name: np.array([x[name] for x in dicts], float) for name in ("n", "m", "declared")}
    return columns | {"c": as_categories([x["c"] for x in dicts])}


@given(rows, rows)
def test_dicts_columns_and_single_rows_give_the_same_rows_and_schemas(first, second):
    one, many, columnar = (FeatureEncoder(nominal=["declared"]) for _ in range(3))
    for dicts in (first, second, second[:1], first):
        expected = with_schemas(one, ([one.encode(x)] for x in dicts))
        assert with_schemas(many, many.encode_dicts(dicts)) == expected
        assert with_schemas(columnar, columnar.encode_columns(as_columns(dicts))) == expected
    assert one.export() == many.export() == columnar.export()


@given(rows, rows)
def test_reading_without_growing_leaves_the_schema_alone(first, second):
    encoder = FeatureEncoder(nominal=["declared"])
    list(encoder.encode_dicts(first))
    before = encoder.export()
    expected = with_schemas(encoder, ([encoder.encode(x, grow=False)] for x in second))
    assert with_schemas(encoder, encoder.encode_dicts(second, grow=False)) == expected
    assert with_schemas(encoder, encoder.encode_columns(as_columns(second), False)) == expected
    assert encoder.export() == before


@pytest.mark.parametrize(
    "bad", ["oops", "1_0", "inf", math.inf, 10**400, object()], ids=lambda v: type(v).__name__
)
def test_a_refused_row_names_the_field_and_adds_nothing(bad):
    encoder = FeatureEncoder(numeric=["z"] if isinstance(bad, str) else [])
    encoder.encode({"z": 1.0, "c": "x"})
    before = encoder.export()
    for features in ({"new": 1, "c": "y", "z": bad}, {"c": "x", "z": bad}):
        with pytest.raises(InvalidValue) as refusal:
            encoder.encode(features)
        assert refusal.value.field == "z"
        (result,) = encoder.encode_table(RowTable([features]))
        assert str(result) == str(refusal.value)
    assert encoder.export() == before


def test_declarations_override_the_first_value():
    encoder = FeatureEncoder(nominal=["zip"], numeric=["amount"])
    encoded = [plain(encoder.encode({"amount": "4.5", "zip": z})) for z in (7, 7.0, "7", 8)]
    assert encoded == [[4.5, 0], [4.5, 0], [4.5, 0], [4.5, 1]]


def test_huge_numbers_keep_their_order_and_can_be_squared():
    encoder = FeatureEncoder()
    encoded = [encoder.encode({"a": a})[0] for a in (-1e308, -1e200, 5, 1e100, 1e101, 1e308)]
    assert encoded == sorted(set(encoded))
    assert np.isfinite(np.square(encoded)).all()


def test_a_counter_does_not_make_up_absent_features():
    encoder = FeatureEncoder()
    encoder.encode(Counter(a=1, b=2))
    assert plain(encoder.encode(Counter(a=1, c=3))) == [1, None, 3]


def test_numbered_features_survive_restoring():
    encoder = FeatureEncoder()
    encoder.encode({1: "x", 0: 0.5})
    copy = FeatureEncoder()
    copy.restore(encoder.export())
    for a in (0.25, 0.75):
        assert copy.decode(copy.encode({0: a, 1: "x"})) == {"0": a, "1": "x"}


def test_features_past_the_limit_are_ignored_with_a_warning():
    encoder = FeatureEncoder()
    encoder.encode({f"f{i}": 1 for i in range(MAX_FEATURES)})
    assert encoder.decode(encoder.encode({"f0": 2, "late": 3})) == {"f0": 2}
    assert "'late'" in encoder.warnings()[0]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ({"v": [0] * (MAX_FEATURES + 1)}, "more than 2048 features"),
        (nested(MAX_DEPTH + 1), "nested"),
        ({"n" * 257: 1}, "longer than"),
        ({"a.b": 1, "a": {"b": 2}}, "both named"),
        ([1, 2], "map names to values"),
    ],
)
def test_a_row_past_a_limit_is_refused(features, cause):
    with pytest.raises(InvalidValue, match=cause):
        FeatureEncoder().encode(features)

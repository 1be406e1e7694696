from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd

from driftloop.learners.own_model.features import RawFeatures


def test_strings_stay_as_they_are_and_lists_go_by_position_unless_declared():
    features = RawFeatures()
    given = {"a": "1.50", "at": "2026-02-16", "tags": ["x"], "price": Decimal(2), "gap": pd.NA}
    expected = {"a": "1.50", "at": "2026-02-16", "tags.0": "x", "price": 2.0}
    assert features.decode(features.encode(given)) == expected
    features.declare(times=["at"])
    assert features.decode(features.encode(given))["at.weekday"] == 0


def test_times_and_declared_lists_come_in_parts_that_encode_to_the_same():
    features = RawFeatures()
    features.declare(times=["at"], tags=["tags"], vectors=["v"])
    given = {"at": "1970-01-05T01:30:00+02:00", "tags": ["x", 0], "v": [1, 2]}
    decoded = features.decode(features.encode(given | {"t": datetime.fromtimestamp(60, UTC)}))
    assert decoded == {
        "at": 343_800,
        "at.hour": 1.5,
        "at.weekday": 0,
        "t": 60,
        "t.hour": 1 / 60,
        "t.weekday": 3,
        "tags=0": 1,
        "tags=x": 1,
        "v.0": 1,
        "v.1": 2,
    }
    assert features.decode(features.encode(decoded)) == decoded

import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from driftloop.encoding.features import FeatureEncoder
from driftloop.loop.shift import ShiftWatch


def payments(count, seed=0, **changes):
    draw = random.Random(seed)
    for _ in range(count):
        row = {
            "amount": draw.gauss(50, 10),
            "country": draw.choice(["NZ", "NZ", "NZ", "FR"]),
            "card": f"card-{draw.randrange(200)}",
            "coupon": 5 if draw.random() < 0.15 else None,
            "note": "please send it to the back door",
        }
        yield row | {name: change(row.get(name)) for name, change in changes.items()}


def shifted(*parts):
    encoder, watch = FeatureEncoder(), ShiftWatch()
    for part in parts:
        for block in encoder.encode_dicts(part):
            watch.add(block)
    return {change.pop("feature"): change for change in watch.shifted(encoder)}


def test_a_steady_stream_has_no_shift():
    assert [shifted(payments(1024 + 700 * seed, seed)) for seed in range(6)] == [{}] * 6


def test_moved_numbers_and_categories_are_named_with_their_figures():
    later = payments(600, 1, amount=lambda x: 100 * x, country=lambda _: "BR")
    found = shifted(payments(5000), later)
    assert found.keys() == {"amount", "country"}
    assert 48 < found["amount"]["before"] < 52 and 4800 < found["amount"]["now"] < 5200
    assert (found["country"]["category"], found["country"]["now"]) == ("BR", 1.0)


def test_features_of_any_type_are_missed_even_rare_ones_and_new_ones_are_not():
    gone = dict.fromkeys(("amount", "coupon", "note"), lambda _: None)
    found = shifted(payments(5000), payments(600, 1, fresh=lambda _: 1, **gone))
    assert {name: change["change"] for name, change in found.items()} == dict.fromkeys(
        gone, "missing"
    )


@given(st.lists(st.integers(0, 6000), max_size=8))
def test_how_the_rows_are_cut_into_calls_changes_nothing(cuts):
    encoder, whole, pieces = FeatureEncoder(), ShiftWatch(), ShiftWatch()
    encoder.encode({"x": 1.0})
    rows = np.arange(6000.0)[:, np.newaxis]
    whole.add(rows)
    for piece in np.split(rows, sorted(cuts)):
        pieces.add(piece)
    assert pieces.shifted(encoder) == whole.shifted(encoder) != []

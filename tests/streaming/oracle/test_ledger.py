import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop.errors import StateError
from driftloop.streaming.oracle.ledger import METADATA_BYTES, Unanswered


def reopened(checkpoint, places):
    offset, metadata = checkpoint
    ledger = Unanswered(metadata)
    return [place for place in places if place[0] >= offset and ledger.admit(place)]


@given(st.lists(st.integers(1, 3), min_size=1, max_size=20), st.randoms(use_true_random=False))
def test_each_request_is_settled_once_across_any_restarts(sizes, rng):
    places = [(offset, index) for offset, size in enumerate(sizes) for index in range(size)]
    checkpoint, settled = (0, ""), []
    for _ in range(6):
        offset, ledger = checkpoint[0], Unanswered(checkpoint[1])
        position = rng.randint(offset, len(sizes))
        for place in [p for p in places if offset <= p[0] < position and ledger.admit(p)]:
            if rng.random() < 0.6:
                ledger.settle(place)
                settled.append(place)
        checkpoint = ledger.checkpoint(position)
    assert sorted(settled + reopened(checkpoint, places)) == places


def test_too_many_scattered_requests_are_repeated_rather_than_lost():
    rng, ledger = random.Random(0), Unanswered()
    places = [(offset, 0) for offset in range(50_000)]
    still_open = {place for place in places if rng.random() < 0.2}
    for place in still_open:
        ledger.admit(place)
    checkpoint = ledger.checkpoint(len(places))
    assert len(checkpoint[1]) <= METADATA_BYTES
    assert still_open < set(reopened(checkpoint, places))


def test_version_1_is_read_and_others_are_refused():
    saved = "driftloop-oracle/1:eJyLjjbWMYjViTYCkyB2LAAw5QTl"
    assert reopened((3, saved), [(offset, 0) for offset in range(9)]) == [(3, 0), (5, 0), (8, 0)]
    with pytest.raises(StateError, match="newer"):
        Unanswered(saved.replace("/1", "/2"))
    with pytest.raises(StateError, match="damaged"):
        Unanswered(saved[:-8])

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop.dashboard.inbox import LEASE_SECONDS, UNDO_SECONDS, Inbox, Refused
from tests.support.dashboard import request


def inbox_with(*ids, **options):
    inbox = Inbox(request_timeout=3600, **options)
    for id in ids:
        inbox.add_request(request(id), b"key", 0.0)
    return inbox


def next_for(inbox, session, now=0.0):
    inbox.lease(session, now)
    return inbox.view(session, now)["request"]


def answer(inbox, session, label, now=0.0):
    inbox.answer(session, next_for(inbox, session, now)["ticket"], label, session, now)


def sent_records(inbox, now):
    return [orjson.loads(value) for due in inbox.take_due(now) for _, value in due.records()]


def test_two_people_get_different_rows_oldest_first():
    inbox = inbox_with("a", "b")
    assert [next_for(inbox, who)["id"] for who in ("ana", "ben", "ana")] == ["a", "b", "a"]
    assert next_for(inbox, "cem") is None


def test_a_lapsed_lease_passes_on_and_its_old_holder_cannot_answer():
    inbox = inbox_with("a")
    ticket = next_for(inbox, "ana")["ticket"]
    assert next_for(inbox, "ben", LEASE_SECONDS)["id"] == "a"
    with pytest.raises(Refused):
        inbox.answer("ana", ticket, "yes", "ana", LEASE_SECONDS)


def test_a_repeated_key_press_does_not_answer_the_next_row():
    inbox = inbox_with("a", "b")
    ticket = next_for(inbox, "ana")["ticket"]
    inbox.answer("ana", ticket, "yes", "ana", 0.0)
    assert next_for(inbox, "ana")["id"] == "b"
    with pytest.raises(Refused):
        inbox.answer("ana", ticket, "yes", "ana", 0.0)


def test_a_skipped_row_goes_to_others_and_can_be_called_back():
    inbox = inbox_with("a")
    inbox.skip("ana", next_for(inbox, "ana")["ticket"])
    assert next_for(inbox, "ana") is None
    assert next_for(inbox, "ben")["id"] == "a"
    inbox.release("ben")
    inbox.unskip("ana")
    assert next_for(inbox, "ana")["id"] == "a"


def test_an_answer_can_be_undone_until_it_is_sent():
    inbox = inbox_with("a", "b")
    answer(inbox, "ana", "no")
    assert sent_records(inbox, UNDO_SECONDS - 0.1) == []
    inbox.undo("ana", 1.0)
    answer(inbox, "ana", "yes", 1.0)
    assert sent_records(inbox, 1 + UNDO_SECONDS) == [request("a", label="yes", by="ana")]
    with pytest.raises(Refused):
        inbox.undo("ana", 10.0)


def test_an_answer_that_kafka_refused_is_tried_again():
    inbox = inbox_with("a")
    answer(inbox, "ana", "yes")
    (due,) = inbox.take_due(10.0)
    inbox.not_sent(due, 10.0)
    assert inbox.view("ana", 10.0)["pending"][0]["state"] == "failed"
    assert inbox.take_due(20.0) == [due]


def test_a_row_that_two_learners_asked_about_is_shown_once_and_answers_both():
    inbox = inbox_with(2**62 + 1)
    inbox.add_request(request(2**62 + 1, "vacs"), None, 0.0)
    inbox.classes.add([True, False])
    assert len(inbox) == 1
    answer(inbox, "ana", "true")
    sent = [(r["id"], r["learner"], r["label"]) for r in sent_records(inbox, 10.0)]
    assert sent == [(2**62 + 1, "onpeal", True), (2**62 + 1, "vacs", True)]


@given(st.permutations(range(7)))
def test_the_order_in_which_the_topics_are_read_does_not_matter(order):
    inbox = inbox_with()
    steps = [
        lambda: inbox.add_request(request("a"), None, 0.0),
        lambda: inbox.add_request(request("a", "vacs"), None, 0.0),
        lambda: inbox.add_request(request(7), None, 0.0),
        lambda: inbox.add_request(request(7, "vacs"), None, 0.0),
        lambda: inbox.add_label({"id": "a", "learner": "vacs", "label": "no"}, 1.0),
        lambda: inbox.add_label({"id": "7", "label": "no"}, 1.0),
        lambda: inbox.add_label({"id": "other", "label": "no"}, 1.0),
    ]
    for index in order:
        steps[index]()
    shown = next_for(inbox, "ana", 100.0)
    assert len(inbox) == 1
    assert (shown["id"], [ask["learner"] for ask in shown["asked_by"]]) == ("a", ["onpeal"])


def test_people_are_not_handed_rows_that_the_oracle_is_about_to_answer():
    inbox = inbox_with("answered")
    inbox.add_request(request("left"), None, 19.0)
    inbox.add_label(request("answered", label="no", by="oracle"), 20.0)
    assert next_for(inbox, "ana", 21.0) is None
    assert next_for(inbox, "ana", 45.0)["id"] == "left"


def test_old_requests_expire_and_the_oldest_make_room():
    inbox = inbox_with("a", "b", "c", max_open=2)
    assert (next_for(inbox, "ana")["id"], inbox.dropped) == ("b", 1)
    inbox.expire(3600.0)
    assert next_for(inbox, "ana", 3600.0) is None


def test_number_keys_keep_their_classes_as_new_ones_appear():
    inbox = inbox_with("a")
    inbox.classes.add([10, 9, "b"])
    inbox.classes.add(["a", 9])
    answer(inbox, "ana", "brand new")
    assert inbox.view("ana", 0.0)["classes"] == ["9", "10", "b", "a", "brand new"]


def test_features_are_flattened_exact_and_bounded():
    inbox = inbox_with()
    features = {"card": {"number": 2**63 + 1, "tags": [True, None]}, "wide": list(range(1000))}
    inbox.add_request(request("a", features=features), None, 0.0)
    shown = next_for(inbox, "ana")
    assert shown["features"][:3] == [
        ("card.number", "9223372036854775809"),
        ("card.tags.0", "true"),
        ("card.tags.1", None),
    ]
    assert (len(shown["features"]), shown["hidden_features"]) == (500, 503)


def test_a_held_answer_that_an_oracle_overtakes_does_not_stay_pending():
    inbox = inbox_with("a")
    answer(inbox, "ana", "yes")
    inbox.add_label(request("a", label="no", by="oracle"), 1.0)
    assert sent_records(inbox, UNDO_SECONDS) == []
    assert inbox.view("ana", UNDO_SECONDS)["pending"] == []

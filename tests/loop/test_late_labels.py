"""Positives that come early, and default labels that come at the timeout, teach without bias."""

import pytest

from driftloop.errors import SettingsError
from driftloop.labelling.policy import Policy
from driftloop.learners.spec import LearnerSpec
from driftloop.loop import Loop
from driftloop.loop.config import LoopConfig
from tests.support.loops import Driver, stream


def is_fraud(features):
    return features["a"] > 0.95


def live(driver, labels_of, days=30):
    """A hundred rows a day. `labels_of(day, sent)` gives the labels that come on that day."""
    sent = []
    for day in range(days):
        driver.tick(day)
        driver.label(*({"id": row["id"], "label": row["label"]} for row in labels_of(day, sent)))
        sent.append(list(stream(100, day, 100 * day, rule=is_fraud)))
        driver.send({"id": row["id"], "features": row["features"]} for row in sent[-1])
    return [row["label"] for rows in sent for row in rows]


def chargebacks(day, sent):
    return [row for row in sent[day - 2] if row["label"]] if day >= 2 else []


def feed(**policy):
    return Driver("committee", 0, {"label_timeout": 10} | policy, default_label=False)


def test_nothing_is_concluded_from_positives_alone_during_the_first_timeout():
    driver = feed()
    live(driver, chargebacks, days=10)
    assert {each["prediction"] for each in driver.predictions} == {None}
    assert driver.loop.status()["estimates"]["labels"] == 0


@pytest.mark.parametrize("policy", [{}, {"window": 100, "hold": 12}], ids=["window", "hold"])
def test_a_feed_of_positives_teaches_what_both_classes_would_at_the_timeout(policy):
    one_sided, both = feed(**policy), Driver("committee", 0)
    for driver in (one_sided, both):  # Or they would hear of the classes on different days.
        driver.loop.state.learner.code(False), driver.loop.state.learner.code(True)
    truths = live(one_sided, chargebacks)
    live(both, lambda day, sent: sent[day - 10] if day >= 10 else [])
    said = [[each["prediction"] for each in driver.predictions] for driver in (one_sided, both)]
    assert said[0] == said[1] and 0.03 < said[0][1200:].count(True) / 1800 < 0.07
    caught = [guess is True for guess, fraud in zip(said[0], truths[:2000]) if fraud]  # noqa: B905
    recall = one_sided.loop.status()["estimates"]["recall"]["true"]["value"]
    assert recall == pytest.approx(sum(caught) / len(caught))


def test_a_label_withdrawn_before_the_timeout_is_never_learned_and_after_it_is_defaulted():
    driver = Driver(budget=0, policy={"label_timeout": 10}, default_label="ok", shared=True)
    driver.tick(0)
    driver.send({"id": name, "features": {"a": 1}} for name in "xy")
    driver.label(*({"id": name, "label": "fraud"} for name in "xy"), {"id": "x", "retract": True})
    driver.tick(10)
    driver.label({"id": "y", "retract": True}, {"id": "x", "retract": True})
    told = [(each["id"], each["label"]) for each in driver.examples]
    assert told == [("x", "ok"), ("y", "fraud"), ("y", "ok")]
    assert driver.counts == {"retracted": 2, "repeated": 1}


def test_the_estimates_follow_corrections_and_retractions():
    driver = Driver("committee")
    driver.send(rows := list(stream(300)))
    right = driver.loop.status()["estimates"]["accuracy"]["value"]
    driver.label(*({"id": row["id"], "label": not row["label"]} for row in rows))
    assert driver.loop.status()["estimates"]["accuracy"]["value"] == pytest.approx(
        1 - right, abs=0.01
    )
    driver.label(*({"id": row["id"], "retract": True} for row in rows[100:]))
    assert Loop.restore(driver.loop.snapshot()).status()["estimates"]["labels"] == 100


def test_a_retraction_leaves_a_request_open_and_a_row_can_be_answered_again():
    driver, own = Driver(), {"id": "r0", "learner": "tester", "partition": 0}
    driver.send(stream(1, labelled=False))
    driver.label(own | {"retract": True, "label_id": 0}, own | {"id": "gone", "retract": True})
    assert (driver.loop.open_requests, driver.dead_letters) == (1, [])
    for number, said in enumerate([{"label": 1}, {"retract": True}, {"label": 1}], 1):
        driver.label(own | said | {"label_id": number})
    status = driver.loop.status()
    assert (driver.version, status["answered"], status["expired"]) == (2, 1, 0)


def test_top_finds_more_of_a_rare_class_than_random_and_keeps_its_audit_and_budget():
    def found_by(strategy):
        spec = LearnerSpec("committee", 0.05, strategy=strategy)
        driver = Driver(loop=Loop(LoopConfig("tester", spec, Policy(0.05), positive_label=True)))
        for start in range(0, 8000, 100):
            answered = len(driver.requests)
            driver.send(stream(100, start, start, labelled=False))
            asked = driver.requests[answered:]
            driver.label(
                *({"id": each["id"], "label": is_fraud(each["features"])} for each in asked)
            )
            if start == 4000:
                driver.loop = Loop.restore(driver.loop.snapshot())
        return sum(is_fraud(each["features"]) for each in driver.requests), driver.requests

    (found, requests), (by_chance, _) = found_by("top"), found_by("random")
    assert found > 8 * by_chance and 380 <= len(requests) <= 420
    assert sum(each["reason"] == "audit" for each in requests) in range(75, 81)


def test_top_needs_a_positive_label():
    with pytest.raises(SettingsError, match="--positive-label"):
        LoopConfig("tester", LearnerSpec("committee", 0.1, strategy="top"), Policy(0.1))

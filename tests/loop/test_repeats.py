"""A label that is delivered again never undoes a later correction."""

import pytest

from driftloop.loop import Loop
from tests.support.loops import Driver, stream

ROW = {"id": "x", "features": {"a": 1.0}}


def versions(*extras):
    return [{"id": "x", "label": label} | extra for label, extra in zip("ABA", extras, strict=True)]


NUMBERED = versions({"label_id": 1}, {"label_id": 2}, {"label_id": 1})
ANSWERED = versions({"learner": "tester"}, {}, {"learner": "tester"})


@pytest.mark.parametrize("labels", [NUMBERED, ANSWERED])
@pytest.mark.parametrize("when", ["after its row", "before its row", "once its row has gone"])
def test_a_label_delivered_again_is_a_repeat(labels, when):
    driver = Driver("vfdt", 0, {"window": 5}, early_label_timeout=1)
    driver.tick(0)
    if when != "before its row":
        driver.send([ROW, *stream(9 * (when != "after its row"), labelled=False)])
    for label in labels:
        driver.label(label | {"features": ROW["features"]})
        driver.loop = Loop.restore(driver.loop.snapshot())
    driver.send([ROW] if when == "before its row" else [])
    driver.tick(5)
    assert (driver.version, driver.counts["repeated"]) == (2, 1)


@pytest.mark.parametrize("extras", [[{}] * 3, [{"label_id": n} for n in "pqr"]])
def test_a_label_may_be_corrected_back(extras):
    driver = Driver("vfdt")
    driver.send([ROW])
    driver.label(*versions(*extras))
    assert (driver.version, driver.counts) == (3, {"corrected": 2})


def test_the_same_answer_to_a_new_request_for_a_reused_id_is_learned():
    driver = Driver("vfdt")
    for _ in range(2):
        driver.send([ROW])
        driver.label(ANSWERED[0])
    assert (driver.version, driver.counts) == (2, {})

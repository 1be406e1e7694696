"""An answer shown as saved is in Kafka, for the row that was on screen, with the class meant."""

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import request, status
from tests.support.kafka import read, running, send

pytestmark = [pytest.mark.kafka, pytest.mark.browser]
PIPELINES = ("worker", "people", "history", "reply", "slips", "changes", "refused", "phone")
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def field(page, name, learner):
    return page.locator(f"[data-learner={learner}] [data-field={name}]")


@pytest.fixture
def opened(kafka, dashboard, pipelines, visit):
    """A pipeline with these requests, and a page that shows the first."""

    def open_inbox(use, requests, classes=("no", "yes"), **options):
        topics = pipelines[use]
        kafka.send(topics.metrics, [status(classes=classes)])
        kafka.send(topics.requests, [request(r) if isinstance(r, str) else r for r in requests])
        count = len(requests)
        dashboard.overview(topics.pipeline, lambda o: o["learners"] and o["inbox"]["open"] == count)
        page = visit(dashboard.url, topics, **options)
        expect(page.locator("#request")).to_be_visible()
        return topics, page

    return open_inbox


def shows(page, id):
    expect(page.locator("#request-id")).to_have_text(id)


def written(kafka, topics, count):
    return [(each["id"], each.get("label")) for each in kafka.read(topics.answers, count)]


def test_answering_by_keyboard_raises_the_model_version(broker, dashboard, pipelines, visit):
    topics = pipelines["worker"]
    kafka = ("--bootstrap", broker.bootstrap, "--pipeline", topics.pipeline)
    rows = [{"id": f"row-{n}", "features": {"amount": n}} for n in range(4)]
    send(broker.bootstrap, topics.instances, rows[:3])
    with running("worker", "--learner", "vfdt", *kafka):
        page = visit(dashboard.url, topics)
        expect(page.locator("#request-id")).to_have_text("row-0")
        expect(field(page, "model_version", "vfdt")).to_have_text("0")
        page.get_by_label("Answering as").fill("Ana")
        for key in ["Enter", "n", *"fraud", "Enter"]:
            page.keyboard.press(key)
        for shown, key in [("row-1", "s"), ("row-2", "1")]:
            expect(page.locator("#request-id")).to_have_text(shown)
            page.keyboard.press(key)
        expect(field(page, "model_version", "vfdt")).to_have_text("2")
        expect(page.locator("#recent")).to_contain_text("Ana answered fraud for row-2")

        send(broker.bootstrap, topics.instances, rows[3:])
        last = read(broker.bootstrap, topics.predictions, 4)[-1]
    assert (last["model_version"], last["prediction"]) == (2, "fraud")


def test_two_people_get_different_rows_and_undo_outlives_a_reload(dashboard, opened):
    topics, ana = opened("people", "abc", classes=[0, 2])
    assert dashboard.inbox(topics.pipeline, "next", session="ben")["request"]["id"] == "b"
    ana.keyboard.press("2")
    expect(ana.locator("#pending")).to_contain_text("2 for a will be sent")
    # On a slow machine the answer may be saved by then, and is taken back from the history.
    ana.reload()
    ana.get_by_text("Your answers").click()
    ana.get_by_role("button", name="Undo").or_(
        ana.get_by_role("button", name="Retract")
    ).first.click()
    dashboard.overview(topics.pipeline, lambda overview: overview["inbox"]["open"] == 3)
    expect(ana.locator("#pending")).to_be_hidden()


def test_a_saved_answer_can_be_corrected_and_retracted(kafka, opened):
    topics, page = opened("history", "a")
    page.keyboard.press("1")
    page.get_by_text("Your answers").click()
    expect(page.locator("#history")).to_contain_text("no for a saved")
    assert written(kafka, topics, 1) == [("a", "no")]

    page.get_by_role("button", name="Correct").click()
    expect(page.locator("#request h3")).to_have_text("Correcting: which class is a?")
    page.keyboard.press("2")
    expect(page.locator("#history")).to_contain_text("yes for a saved")
    page.get_by_role("button", name="Retract").click()
    expect(page.locator("#history")).to_contain_text("Retraction for a saved")
    shows(page, "a")
    records = kafka.read(topics.answers, 3)
    assert [(r.get("label"), r.get("retract")) for r in records] == [
        ("no", None),
        ("yes", None),
        (None, True),
    ]
    assert len({record["label_id"] for record in records}) == 3


def test_a_lost_reply_or_a_lost_call_labels_that_row_once_and_no_other(kafka, opened):
    topics, page = opened("reply", "abc")
    page.route("**/inbox/answer", lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("1")
    shows(page, "b")
    page.route("**/inbox/answer", lambda route: route.abort(), times=1)
    page.keyboard.press("2")
    shows(page, "c")
    expect(page.locator(".fate[data-state=saved]")).to_have_count(2)
    assert written(kafka, topics, 2) == [("a", "no"), ("b", "yes")]


def stop_time(page):
    """From here on the page's clock moves only when told to, so a slow machine changes nothing."""
    page.clock.install()
    page.reload()
    expect(page.locator("#request")).to_be_visible()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 30)


def test_slips_of_the_finger_label_nothing(kafka, opened):
    topics, page = opened("slips", "abc", classes=["fraud", "normal"])
    stop_time(page)
    first = page.locator("#request-id").inner_text()
    page.get_by_role("button", name="fraud").click()
    expect(page.locator("#request-id")).not_to_have_text(first)
    second = page.locator("#request-id").inner_text()
    page.get_by_role("button", name="fraud").click()

    typos = [
        ("unsure", "“unsure” is not a class."),
        ("suspect 1", "“suspect 1” is not a class."),
        ("fruad", "Did you mean “fraud”?"),
        ("nFraud", "Did you mean “fraud”?"),
        ("normal", "Did you mean “normal”?"),
    ]
    for keys, question in typos:
        page.keyboard.type(f"{keys}\n")
        expect(page.locator("#query")).to_contain_text(question)
        page.clock.run_for(500)
        shows(page, second)
    page.get_by_role("button", name="Use normal").click()
    assert written(kafka, topics, 2) == [(first, "fraud"), (second, "normal")]


def test_a_half_typed_class_does_not_go_to_the_next_row(kafka, dashboard, opened):
    topics, page = opened("changes", "ab")
    page.keyboard.type("nye")
    kafka.send(topics.labels, [{"id": "a", "label": "no", "by": "ben"}])
    shows(page, "b")
    page.keyboard.type("s\n")
    expect(page.locator("#inbox-message")).to_contain_text("row changed while you were typing")
    assert dashboard.overview(topics.pipeline)["inbox"]["open"] == 1


def test_a_label_that_the_worker_refuses_leaves_its_row(broker, kafka, dashboard, pipelines, visit):
    topics = pipelines["refused"]
    kafka.send(topics.instances, [{"id": "t1", "features": {"amount": 1}}])
    flags = ("--bootstrap", broker.bootstrap, "--pipeline", topics.pipeline)
    with running("worker", "--learner", "vfdt", *flags):
        page = visit(dashboard.url, topics)
        shows(page, "t1")
        kafka.send(topics.labels, [{"id": "t1", "label": 0.5}])
        expect(page.locator("#dead-letters code")).to_have_text("t1")
    assert dashboard.overview(topics.pipeline)["inbox"]["open"] == 1
    expect(page.locator("#request")).to_be_visible()


def test_long_rows_and_names_on_a_phone(opened):
    text = "word " * 1000 + "the end"
    rows = [request(id, features={"text": f"{id} {text}"}) for id in "ab"]
    _, page = opened("phone", rows, ["unauthorised", "misrepresentation", "ok"], **PHONE)
    features = page.locator("#features")
    expect(features).to_contain_text("the end")
    for name in page.locator("#classes span").all():
        assert name.bounding_box()["height"] < 30
    button = page.get_by_role("button", name="ok", exact=True)
    background = "button => getComputedStyle(button).backgroundColor"
    untouched = button.evaluate(background)

    features.evaluate("list => (list.scrollTop = 500)")
    button.tap()
    shows(page, "b")
    assert features.evaluate("list => list.scrollTop") == 0
    assert button.evaluate(background) == untouched
    assert page.evaluate("document.documentElement.scrollWidth") == 390

"""The page in Chromium, on a real broker."""

import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    chromium,
    create_topics,
    request,
    run_dashboard,
    status,
)
from tests.support.kafka import read, running, send, wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.browser]
expect.set_options(timeout=120_000)

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def pipelines(broker):
    suffix = uuid.uuid4().hex[:8]
    uses = ("empty", "charts", "worker", "markup", "people", "origin")
    return {use: create_topics(broker.bootstrap, f"{use}-{suffix}") for use in uses}


@pytest.fixture(scope="module")
def dashboard(broker, pipelines):
    names = ",".join(topics.pipeline for topics in pipelines.values())
    with run_dashboard(broker.bootstrap, names) as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens pages, and fails the test if one throws or is stopped by its own security policy."""
    context, errors = browser.new_context(), []
    context.set_default_timeout(120_000)
    context.on("weberror", lambda error: errors.append(error.error.stack))
    context.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))

    def open_page(url, topics=None):
        page = context.new_page()
        page.goto(f"{url}?pipeline={topics.pipeline}" if topics else url)
        return page

    yield open_page
    context.close()
    assert errors == []


def field(page, name, learner="onpeal"):
    return page.locator(f"[data-learner={learner}] [data-field={name}]")


def drawn(page, chart, trace):
    """The values of one line of a chart."""
    values = page.locator(f"[data-learner=vacs] [data-chart={chart}]").evaluate(
        "(chart, name) => chart.data?.find((trace) => trace.name === name).y ?? []", trace
    )
    return [value for value in values if value is not None]


def test_charts_follow_the_topic_and_survive_a_reload(broker, dashboard, pipelines, visit):
    topics, page = pipelines["charts"], visit(dashboard.url)
    expect(page.get_by_text("No learner has reported")).to_be_visible()
    page.get_by_role("button", name=topics.pipeline).click()

    model = {"mode": "low", "volatility": 9.0, "threshold": 5.0}
    first = status("vacs", 0.7, time=time.time() - 2, model=model)
    send(broker.bootstrap, topics.metrics, [first])
    expect(field(page, "accuracy", "vacs")).to_have_text("70.0%")
    expect(field(page, "mode", "vacs")).to_have_text("Low volatility")

    model |= {"mode": "high", "volatility": 2.0}
    send(broker.bootstrap, topics.metrics, [status("vacs", 0.9, model=model, drifts=1)])
    expect(field(page, "mode", "vacs")).to_have_text("High volatility")
    wait_until(lambda: drawn(page, "volatility", "Volatility") == [9, 2])
    page.reload()
    wait_until(lambda: drawn(page, "accuracy", "Estimated") == [0.7, 0.9])
    assert len(drawn(page, "accuracy", "Drifts")) == 1

    page.set_viewport_size({"width": 390, "height": 800})
    wait_until(lambda: page.evaluate("document.documentElement.scrollWidth") == 390)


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


def test_two_people_get_different_rows_and_undo_takes_one_back(broker, dashboard, pipelines, visit):
    topics = pipelines["people"]
    send(broker.bootstrap, topics.metrics, [status(classes=[0, 2])])
    send(broker.bootstrap, topics.requests, [request(id) for id in "abc"])
    dashboard.overview(topics.pipeline, lambda o: o["learners"] and o["inbox"]["open"] == 3)
    ana = visit(dashboard.url, topics)
    expect(ana.locator("#request-id")).to_have_text("a")
    assert dashboard.inbox(topics.pipeline, "next", session="ben")["request"]["id"] == "b"

    ana.keyboard.press("2")
    expect(ana.locator("#pending")).to_contain_text("2 for a")
    ana.keyboard.press("u")
    expect(ana.locator("#request-id")).to_have_text("a")
    expect(ana.locator("#pending")).to_be_hidden()


def test_markup_is_shown_as_text_everywhere(broker, dashboard, pipelines, visit):
    topics = pipelines["markup"]
    estimates = {"recall": {MARKUP: None}, "note": MARKUP}
    report = status(MARKUP, classes=[MARKUP], warnings=[MARKUP], estimates=estimates)
    warning = {"type": "warning", "time": time.time(), "learner": MARKUP, "message": MARKUP}
    send(broker.bootstrap, topics.metrics, [report, warning])
    texts = dict.fromkeys(("learner", "error", "field", "value", "reason", "prediction"), MARKUP)
    send(broker.bootstrap, topics.dead_letters, [texts])
    send(broker.bootstrap, topics.requests, [request(MARKUP, features={MARKUP: MARKUP}, **texts)])

    page = visit(dashboard.url, topics)
    expect(page.locator("#features dt, #features dd")).to_have_text([MARKUP, MARKUP])
    for part in ("#request-id", "#asked-by", "#classes", "#dead-letters", "#events", ".warnings"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_another_origins_page_cannot_write(broker, dashboard, pipelines, visit):
    topics = pipelines["origin"]
    send(broker.bootstrap, topics.requests, [request("a")])
    shown = wait_until(lambda: dashboard.inbox(topics.pipeline, "next")["request"])
    with HTTPServer(("127.0.0.1", 0), BlankPage) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        page = visit(f"http://127.0.0.1:{other.server_port}/")
    target = f"{dashboard.url}api/{topics.pipeline}/inbox/answer"
    body = {"session": "ana", "ticket": shown["ticket"], "label": "yes"}

    # A plain-text form needs no permission from the server to be sent, and can hold JSON.
    page.set_content(f"<form method=post enctype=text/plain action='{target}'><input><button>")
    name = '{{"session":"{session}","ticket":"{ticket}","label":"{label}","by":"'.format(**body)
    page.locator("input").evaluate("(input, name) => (input.name = name)", name)
    page.locator("input").fill('"}')
    with page.expect_response(target) as reply:
        page.get_by_role("button").click()

    assert reply.value.status == 403
    assert dashboard.inbox(topics.pipeline, "next")["pending"] == []
    assert dashboard.inbox(topics.pipeline, "answer", **body)["pending"] != []


def test_the_printed_address_unlocks_the_inbox_and_a_lost_server_shows(
    broker, pipeline, visit, tmp_path
):
    topics = create_topics(broker.bootstrap, pipeline)
    send(broker.bootstrap, topics.requests, [request("a")])
    with run_dashboard(broker.bootstrap, pipeline, "--token-file", tmp_path / "token") as locked:
        page = visit(locked.url)
        expect(page.get_by_text("Labelling needs the token")).to_be_visible()
        page.goto(locked.address)
        expect(page.locator("#request-id")).to_have_text("a")
        assert "token" not in page.url
    expect(page.locator("#connection")).to_have_text("Disconnected")

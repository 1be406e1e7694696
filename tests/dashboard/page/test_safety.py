"""Users' text stays text, and only the page's own origin with the token can write."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import (
    create_topics,
    request,
    run_dashboard,
    status,
)
from tests.support.kafka import send, wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.browser]
PIPELINES = ("markup", "origin")

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def test_markup_is_shown_as_text_everywhere(broker, dashboard, pipelines, visit):
    topics = pipelines["markup"]
    estimates = {"recall": {MARKUP: None}, "note": MARKUP}
    report = status(MARKUP, classes=[MARKUP], warnings=[MARKUP], estimates=estimates)
    change = {"change": "share", "size": 1, "before": 0, "now": 1}
    report["shifted"] = [{"feature": MARKUP, "category": MARKUP, **change}]
    report["time"] += 600  # A silent learner shows no shifts, and a browser can be slow to start.
    warning = {"type": "warning", "time": time.time(), "learner": MARKUP, "message": MARKUP}
    send(broker.bootstrap, topics.metrics, [report, warning])
    texts = dict.fromkeys(("learner", "error", "field", "value", "reason", "prediction"), MARKUP)
    texts |= {"shown": {MARKUP: MARKUP}, "reasons": [{"feature": MARKUP, "weight": 1}]}
    send(broker.bootstrap, topics.dead_letters, [texts])
    send(broker.bootstrap, topics.requests, [request(MARKUP, features={MARKUP: MARKUP}, **texts)])

    page = visit(dashboard.url, topics)
    expect(page.locator("#features dt, #features dd")).to_have_text([MARKUP, MARKUP])
    for part in ("#request-id", "#asked-by", "#classes", "#dead-letters", "#events", ".warnings"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    for part in ("#shown", ".reason", ".shifts"):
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
        page.goto(f"{locked.url}#token=a-token-of-some-other-dashboard")
        expect(page.locator("#inbox-message")).to_contain_text("not this dashboard's token")
        page.reload()
        expect(page.locator("#request-id")).to_have_text("a")
    expect(page.locator("#connection")).to_have_text("Disconnected")


def test_a_shift_is_shown_without_its_values_until_the_token_is_given(
    broker, pipeline, visit, tmp_path
):
    topics, change = create_topics(broker.bootstrap, pipeline), {"size": 1, "before": 0, "now": 1}
    shifted = [
        change | {"feature": "email", "change": "share", "category": "ana@example.com"},
        change | {"feature": "pay", "change": "median", "now": 900},
    ]
    send(broker.bootstrap, topics.metrics, [status(shifted=shifted, time=time.time() + 600)])
    with run_dashboard(broker.bootstrap, pipeline, "--token-file", tmp_path / "token") as locked:
        lines = ["email has one value in 100% of rows, was 0%", "pay has shifted"]
        expect(visit(locked.url).locator(".shifts li")).to_have_text(lines)
        lines = [
            "email is “ana@example.com” in 100% of rows, was 0%",
            "pay has a median of 900, was 0",
        ]
        expect(visit(locked.address).locator(".shifts li")).to_have_text(lines)

"""How the page does with a day of history and 10,000 open requests.

    python -m scripts.benchmarks dashboard [--bootstrap HOST:PORT] [--screenshots FOLDER]

The reports are made up; the broker, the dashboard process and Chromium are real.
"""

import argparse
import math
import random
import statistics
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import orjson
import psutil

from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.tools.broker.local import LocalBroker
from tests.support.dashboard import chromium, create_topics, request, run_dashboard, status

LEARNERS = ("committee", "onpeal", "vacs")

WATCH_TASKS = """() => {
    window.tasks = [];
    new PerformanceObserver((list) => tasks.push(...list.getEntries().map((e) => e.duration)))
        .observe({ type: "longtask" });
}"""
TIME_KEYS = """() => {
    window.waits = [];
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    new MutationObserver(() => waits.push(performance.now() - pressed))
        .observe(document.getElementById("request-id"), { childList: true });
}"""


def reports(seconds, end):
    for second in range(seconds):
        wave = math.sin(second / 2500) + 0.3 * math.sin(second / 40)
        volatile = {"mode": "high" if wave < 0 else "low", "volatility": 5 + 3 * wave}
        for rank, name in enumerate(LEARNERS):
            yield status(
                name,
                0.88 - 0.04 * rank + 0.05 * wave + random.gauss(0, 0.004),
                time=end - seconds + second,
                rows=1000 * second,
                requests=99 * second,
                model_version=98 * second,
                drifts=second // 700,
                model=volatile | {"threshold": 5} if name == "vacs" else {},
            )


def fill(bootstrap, pipeline, seconds, open_requests):
    topics = create_topics(bootstrap, pipeline)
    settings = Settings(bootstrap=bootstrap)
    producer = clients.producer(settings, queue_buffering_max_messages=0, compression_type="lz4")
    for number in range(open_requests):
        features = {f"feature_{i}": round(random.random(), 4) for i in range(20)}
        producer.produce(topics.requests, orjson.dumps(request(f"row-{number}", features=features)))
    for report in reports(seconds, time.time()):
        producer.produce(topics.metrics, orjson.dumps(report))
    assert producer.flush(120) == 0


def measure_page(browser, url):
    page = browser.new_page(viewport={"width": 1440, "height": 1000})
    started = time.monotonic()
    page.goto(f"{url}?span=86400")
    page.wait_for_selector("[data-learner=vacs] [data-chart=volatility] .trace", state="attached")
    yield "Opening the page, to all charts drawn", f"{time.monotonic() - started:.1f} s"
    page.wait_for_selector("#request")
    page.evaluate(WATCH_TASKS)
    page.evaluate(TIME_KEYS)
    for _ in range(100):
        shown = page.inner_text("#request-id")
        page.keyboard.press("1")
        page.locator("#request-id").get_by_text(shown, exact=True).wait_for(state="detached")
        page.wait_for_timeout(random.uniform(450, 600))
    waits, tasks = page.evaluate("[waits, tasks]")
    yield "Key press to next request, median of 100", f"{statistics.median(waits):.0f} ms"
    yield "The same, slowest", f"{max(waits):.0f} ms"
    longest = f"{max(tasks):.0f} ms" if tasks else "under 50 ms"
    yield "Longest time that the page was busy meanwhile", longest
    page.close()


def measure_server(dashboard, pipeline):
    times = []
    for _ in range(20):
        started = time.monotonic()
        _, body = dashboard.fetch(f"api/{pipeline}/overview?span=86400")
        times.append(time.monotonic() - started)
    took = f"{1000 * statistics.median(times):.0f} ms, {len(body) / 1000:.0f} kB"
    yield "One refresh of the day's charts, at the server", took
    memory = psutil.Process(dashboard.process.pid).memory_info().rss
    yield "The dashboard's memory", f"{memory / 1e6:.0f} MB"


def take_screenshots(browser, url, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for width in (1440, 390):
        for theme in ("light", "dark"):
            page = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=theme)
            page.goto(f"{url}?span=86400")
            page.wait_for_selector("[data-chart=volatility] .trace", state="attached")
            page.screenshot(path=folder / f"{width}-{theme}.png", full_page=True)
            page.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bootstrap", help="use this broker instead of starting one")
    parser.add_argument("--seconds", type=int, default=86_400, help="of history")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--screenshots", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    pipeline = f"benchmark-{uuid.uuid4().hex[:8]}"
    with ExitStack() as stack:
        bootstrap = options.bootstrap or stack.enter_context(LocalBroker()).bootstrap
        fill(bootstrap, pipeline, options.seconds, options.requests)
        browser = stack.enter_context(chromium())
        started = time.monotonic()
        dashboard = stack.enter_context(run_dashboard(bootstrap, pipeline))
        dashboard.overview(pipeline, lambda shown: shown["inbox"]["open"] == options.requests)
        what = f"{len(LEARNERS) * options.seconds:,} reports and {options.requests:,} requests"
        rows = [(f"Starting, and rereading {what}", f"{time.monotonic() - started:.1f} s")]
        rows += [*measure_page(browser, dashboard.url), *measure_server(dashboard, pipeline)]
        if options.screenshots:
            take_screenshots(browser, dashboard.url, options.screenshots)
    print("| Measure | Result |\n|---|---|")
    for name, result in rows:
        print(f"| {name} | {result} |")


if __name__ == "__main__":
    main()

"""The latency of `driftloop serve` at a steady rate, while its model goes on learning.

    python -m scripts.benchmarks serve [--bootstrap HOST:PORT] [--rate 500] [--seconds 20]

Requests leave on a schedule, and each is timed from when it was due, so a stall counts against
every request that it delays. The peer is the same HTTP server answering with a constant.
"""

import argparse
import asyncio
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import aiohttp
import numpy as np
import orjson

from driftloop.sources import open_source
from driftloop.tools.broker.local import LocalBroker, free_ports
from driftloop.tools.tether import start_tethered
from tests.support.kafka import read, running

BARE_SERVER = """
import sys
from aiohttp import web
async def answer(request):
    await request.read()
    return web.json_response({"model_version": 0, "model_age": 0})
app = web.Application()
app.add_routes([web.post("/predict", answer)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=lambda _: print(flush=True))
"""


async def load(url, events, rate):
    """Each request's milliseconds, and its reply."""

    async def one(session, body, due):
        async with session.post(url, data=body) as response:
            response.raise_for_status()
            reply = await response.read()
        return 1000 * (time.perf_counter() - due), reply

    async with aiohttp.ClientSession() as session:
        calls, start = [], time.perf_counter()
        for number, body in enumerate(events):
            due = start + number / rate
            await asyncio.sleep(due - time.perf_counter())
            calls.append(asyncio.create_task(one(session, body, due)))
        return await asyncio.gather(*calls)


def report(name, url, events, rate):
    times, replies = zip(*asyncio.run(load(url, events, rate)), strict=True)
    replies = list(map(orjson.loads, replies))
    figures = [f"{each:.1f}" for each in np.percentile(times, [50, 99, 100])]
    versions = len({each["model_version"] for each in replies})
    oldest = max(each["model_age"] for each in replies)
    print(f"| {name} | {' | '.join(figures)} | {versions} | {oldest:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bootstrap", help="use this broker instead of starting one")
    parser.add_argument("--learner", default="committee")
    parser.add_argument("--rate", type=int, default=500, help="requests a second")
    parser.add_argument("--seconds", type=int, default=20)
    options = parser.parse_args()
    source = open_source("payments", rows=options.rate * options.seconds, seed=1)
    events = [orjson.dumps({"features": x}) for batch in source.batches() for x in batch.dicts()]
    pipeline, (port,) = f"benchmark-{uuid.uuid4().hex[:8]}", free_ports(1)
    with ExitStack() as stack:
        bootstrap = options.bootstrap or stack.enter_context(LocalBroker()).bootstrap

        def start(*arguments, **more):
            kafka = ("--bootstrap", bootstrap, "--pipeline", pipeline)
            return stack.enter_context(running(*arguments, *kafka, **more))

        start("produce", "payments", "--rows", 5000, "--inline-labels", stdout=sys.stderr).wait()
        start("worker", "--learner", options.learner, "--commit-interval", 0.1)
        read(bootstrap, f"{pipeline}.predictions", 5000, timeout=600)
        start("produce", "payments", "--resume", "--inline-labels", "--rate", 50, stdout=sys.stderr)
        url = start("serve", "--port", 0, stdout=subprocess.PIPE).stdout.readline().split()[-1]
        bare = start_tethered(
            [sys.executable, "-c", BARE_SERVER, str(port)], stdout=subprocess.PIPE
        )
        stack.callback(bare.communicate)
        bare.stdout.readline()
        print("| Server | Median, ms | 99th percentile | Slowest | Models seen | Oldest copy, s |")
        print("|---|--:|--:|--:|--:|--:|")
        report(f"`serve`, `{options.learner}`", url.decode(), events, options.rate)
        report("aiohttp, with no model", f"http://127.0.0.1:{port}/predict", events, options.rate)


if __name__ == "__main__":
    main()

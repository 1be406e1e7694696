#!/usr/bin/env python
"""A worker's memory, state and recovery time after a short stream and one ten times as long.

Each stream is a backlog when its worker starts. Exits with 1 if anything grows by over 20%.
"""

import signal
import statistics
import time
from contextlib import ExitStack

import click

from driftloop.sources import open_source
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import TopicReader
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.state.follower import saved_loop
from driftloop.tools.broker.local import LocalBroker
from driftloop.tools.replay.producer import Replay
from scripts.benchmarks.pipeline.rig import Bench, commits

ARRAY_ROWS = 500
TOLERANCE = 1.2


def serve(bench, settings, rows, flags, clean):
    """Add rows, run a worker until it has read them, and return its greatest resident memory."""
    source = open_source(bench.source, rows=rows)
    Replay(settings, source, batch=ARRAY_ROWS, inline_labels=True).run()
    end, peak = Catalog(settings).end((Topics.of(settings).instances, 0)), 0
    with bench.start(settings.learner, settings, "--batch-output", *flags) as worker:
        for offset, *_ in commits(settings, settings.learner_group, worker):
            peak = max(peak, worker.memory_info().rss)
            if offset >= end:
                break
        if clean:
            worker.send_signal(signal.SIGTERM)
            worker.wait(60)
    return peak


def measure(bench, learner, rows, tail, flags):
    settings = bench.pipeline().replace(learner=learner)
    memory = serve(bench, settings, rows, flags, clean=True)
    # A recovery's time depends on how long ago the last snapshot was, so both get the same.
    serve(bench, settings, tail, flags, clean=False)
    seconds = []
    for _ in range(9):
        started = time.perf_counter()
        saved = saved_loop(settings, 0)
        seconds.append(time.perf_counter() - started)
    status = saved.loop.status()
    if "tree_bytes" not in status["bounds"] or status["rows"] != rows + tail:
        raise click.ClickException(f"The model is not at its size bound, or lacks rows: {status}")
    with TopicReader(settings, [Topics.of(settings).state(learner)]) as reader:
        state = sum(map(len, reader.until_end()))
    return {
        "Worker's peak memory, MB": memory / 1e6,
        f"Recovery with {tail:,} rows to replay, s": statistics.median(seconds),
        "State topic, MB": state / 1e6,
        "Model, MB": status["model_bytes"] / 1e6,
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--bootstrap", help="A broker to use instead of starting one.")
@click.option("--source", default="tree:features=3,noise=0.05")
@click.option("--learner", default="vfdt")
@click.option("--max-bytes", default=100_000, help="Small enough for the short stream to reach.")
@click.option("--rows", default=1_000_000, help="In the short stream.")
def main(bootstrap, source, learner, max_bytes, rows):
    with ExitStack() as stack:
        bootstrap = bootstrap or stack.enter_context(LocalBroker()).bootstrap
        bench, flags = Bench(bootstrap, source, 0.02), ["--set", f"max_bytes={max_bytes}"]
        short, long = (
            measure(bench, learner, count, rows // 10, flags) for count in (rows, 10 * rows)
        )
    print(f"| | After {rows:,} rows | After {10 * rows:,} | Ratio |\n|---|--:|--:|--:|")
    for name in short:
        print(f"| {name} | {short[name]:.2f} | {long[name]:.2f} | {long[name] / short[name]:.2f} |")
    if any(long[name] > TOLERANCE * short[name] for name in list(short)[:2]):
        raise SystemExit(1)


if __name__ == "__main__":
    main()

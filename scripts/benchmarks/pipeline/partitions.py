#!/usr/bin/env python
"""What more partitions do to accuracy and to one worker's throughput, with inline labels."""

from contextlib import ExitStack

import click

from driftloop.sources import open_source
from driftloop.streaming.kafka.reader import TopicReader, objects
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.broker.local import LocalBroker
from driftloop.tools.replay.producer import Replay
from scripts.benchmarks.pipeline.speed import Bench, commits


def measure(bench, learner, rows, partitions):
    settings, source = bench.pipeline(partitions=partitions), open_source(bench.source, rows=rows)
    truth = [label for batch in source.batches() for label in batch.label_values()]
    replay = Replay(settings, source, inline_labels=True)
    # A fixed prefix gives the same keys, and so the same shards, in every run.
    replay.prefix = "row"
    replay.run()
    with bench.start(learner, settings) as worker:
        samples = []
        for sample in commits(settings, f"{settings.pipeline}.{learner}", worker, partitions):
            samples.append(sample)
            if sample[0] >= len(truth):
                break
    with TopicReader(settings, [Topics.of(settings).predictions]) as reader:
        predictions = [each for message in reader.until_end() for each in objects(message.value())]
    right = sum(each["prediction"] == truth[int(each["id"][4:])] for each in predictions)
    # By the first quarter, every partition has started.
    first = next(each for each in samples if each[0] > len(truth) / 4)
    return right / len(truth), (samples[-1][0] - first[0]) / (samples[-1][1] - first[1])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--bootstrap", help="A broker to use instead of starting one.")
@click.option("--sources", default="electricity,covtype")
@click.option("--learner", default="vacs")
@click.option("--rows", default=200_000, help="At most, of each source.")
def main(bootstrap, sources, learner, rows):
    print("| Stream | Partitions | Accuracy | Rows per CPU-second |\n|---|--:|--:|--:|")
    with ExitStack() as stack:
        bootstrap = bootstrap or stack.enter_context(LocalBroker()).bootstrap
        for source in sources.split(","):
            for count in (1, 2, 4):
                accuracy, rate = measure(Bench(bootstrap, source, 0.1, None), learner, rows, count)
                print(f"| {source} | {count} | {accuracy:.1%} | {rate:,.0f} |", flush=True)


if __name__ == "__main__":
    main()

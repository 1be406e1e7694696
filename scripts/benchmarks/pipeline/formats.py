"""Rows per CPU-second on Avro and Protobuf from a real registry: driftloop and Quix Streams."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass

import click
import numpy as np
import orjson

from driftloop.reading.protoc import compile_files
from driftloop.sources import open_source
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.broker.local import LocalBroker
from scripts.benchmarks.pipeline.speed import LOG, PEERS, Bench, install_quix, running, throughput
from tests.support.registry import (
    avro_record,
    avro_writer,
    message_class,
    register,
    running_registry,
)

FORMATS = ("avro", "protobuf", "json")


@dataclass
class FormatBench(Bench):
    registry: str = ""
    form: str = "json"
    descriptor: str = ""
    tree: str | None = None
    """Another release's `src`, to run in place of this one."""

    def start(self, contender, settings, *flags):
        topics, framed = Topics.of(settings), self.form != "json"
        if contender == "quix":
            names = [f"{settings.pipeline}.quix", topics.instances, topics.predictions]
            reading = [self.form, self.registry, self.descriptor] if framed else []
            arguments = [self.bootstrap, *names, str(self.interval), *reading]
            return running([self.quix_python, PEERS, "quix", *arguments])
        variables = [f"PYTHONPATH={self.tree}"] if self.tree else []
        if framed:
            variables += [f"DRIFTLOOP_SCHEMA_REGISTRY__URL={self.registry}"]
            variables += ["DRIFTLOOP_INSTANCES__FEATURES=."]
        options = ["--bootstrap", self.bootstrap, "--pipeline", settings.pipeline]
        options += ["--instances-topic", topics.instances, "--commit-interval", str(self.interval)]
        worker = [sys.executable, "-m", "driftloop", "worker", "--learner", contender]
        return running(["env", *variables, *worker, *options])

    def load_events(self, events):
        settings, write = self.pipeline(), self._writer([*events[0][0]])
        topic, producer = Topics.of(settings).instances, clients.producer(settings, linger_ms=50)
        for number, (features, label) in enumerate(events):
            producer.produce(topic, write(f"r{number}", features, label), f"r{number}")
            if number % 10_000 == 0:
                producer.flush()
        producer.flush()
        return topic, len(events)

    def _writer(self, names):
        """Avro and Protobuf rows are flat, as a table's are. JSON is in driftloop's own form."""
        if self.form == "json":
            return lambda id, x, y: orjson.dumps({"id": id, "features": x, "label": y})
        types = {"id": "string", **dict.fromkeys(names, "double"), "label": "string"}
        if self.form == "avro":
            write = avro_writer(self.registry, avro_record("Row", **types))
            return lambda id, x, y: write({"id": id, **x, "label": y})
        fields = (f"{kind} {name} = {n};" for n, (name, kind) in enumerate(types.items(), 1))
        text = f'syntax = "proto3"; message Row {{ {" ".join(fields)} }}'
        self.descriptor = compile_files({"row.proto": text})[-1][1].hex()
        frame, row = register(self.registry, text, "PROTOBUF")[0], message_class({"row": text})
        return lambda id, x, y: frame + b"\0" + row(id=id, **x, label=y).SerializeToString()


def numeric_events(source, rows):
    """Only numbers, since with nothing else river runs its tree in Rust."""
    events = []
    for batch in open_source(source, rows=rows).batches():
        for features, label in zip(batch.dicts(), batch.label_values(), strict=True):
            numbers = [value for value in features.values() if not isinstance(value, str)]
            events.append(({f"x{n}": float(value) for n, value in enumerate(numbers)}, str(label)))
    return events


def report(bench, events, learner, before, seconds, rounds):
    """Contenders take turns, so that a machine whose speed wanders treats them alike."""
    backlog = bench.load_events(events)
    cases = [(learner, None), ("quix", None)]
    cases += [(learner, before)] if before and bench.form == "json" else []

    def rate(contender, tree):
        bench.tree = tree
        return throughput(bench, contender, backlog, seconds)[0]

    ours, quix, *older = np.median([[rate(*case) for case in cases] for _ in range(rounds)], axis=0)
    earlier = f"{ours / older[0]:.2f}×" if older else ""
    print(
        f"| {bench.form} | {ours:,.0f} | {quix:,.0f} | {ours / quix:.1f}× | {earlier} |", flush=True
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--bootstrap", help="A broker to use instead of starting one.")
@click.option("--source", default="tree")
@click.option("--rows", default=200_000, help="In each backlog.")
@click.option("--seconds", default=4.0, help="The longest that each contender is timed.")
@click.option("--rounds", default=3, help="Each figure is the median of this many turns.")
@click.option("--learner", default="vacs")
@click.option("--before", metavar="SRC", help="Another release's src folder, to compare on JSON.")
@click.option("--only", type=click.Choice(FORMATS), multiple=True)
def main(bootstrap, source, rows, learner, before, seconds, rounds, only):
    quix_python, events = install_quix(), numeric_events(source, rows)
    LOG.write_text("")
    with ExitStack() as stack:
        registry = stack.enter_context(running_registry())
        if bootstrap is None:
            broker = LocalBroker(java_options=["-XX:TieredStopAtLevel=4"])
            bootstrap = stack.enter_context(broker).bootstrap
        print(f"| Format | driftloop `{learner}` | Quix Streams | Ratio | Against --before |")
        print("|---|--:|--:|--:|--:|")
        for form in only or FORMATS:
            bench = FormatBench(bootstrap, source, 0.1, quix_python, registry, form)
            report(bench, events, learner, before, seconds, rounds)


if __name__ == "__main__":
    main()

"""How long do predictions pause when a worker is killed? Default settings, one broker.

    python -m scripts.benchmarks resume

VACS's worker is killed with a transaction open, which is the worst moment. OnPEAL's lives on.
"""

import argparse
import signal
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from confluent_kafka import OFFSET_END, TopicPartition
from orjson import loads

from driftloop.settings import Settings
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from driftloop.tools.broker.local import LocalBroker
from tests.faults.processes import Process
from tests.faults.topics import open_consumer
from tests.faults.traffic import Traffic

PATIENCE = 120


class Trial:
    def __init__(self, settings: Settings, stack: ExitStack, logs: Path) -> None:
        self._settings, self._stack, self._logs = settings, stack, logs
        ensure_topics(settings)
        self._topic = Topics.of(settings).predictions
        self._readers = {}
        for isolation in ("read_committed", "read_uncommitted"):
            reader, _ = open_consumer(settings.bootstrap, [self._topic], isolation, OFFSET_END)
            self._readers[isolation] = stack.enter_context(closing(reader))
        self._traffic = stack.enter_context(
            closing(Traffic(settings, 500, 0, repeat_answers=False))
        )
        self._traffic.start()

    def start(self, learner: str) -> Process:
        flags = ["--bootstrap", self._settings.bootstrap, "--learner", learner]
        worker = Process(["worker", *flags], self._logs / f"{time.time_ns()}.log")
        self._stack.callback(worker.kill)
        return worker

    def kill_in_transaction(self, worker: Process) -> None:
        """Freeze it again and again, until readers turn out to be held up."""
        for _ in range(PATIENCE):
            self.await_fresh("vacs")
            worker.signal(signal.SIGSTOP)
            stable = self._end("read_committed", after=0.5)
            if stable == self._end("read_committed", after=0.5) < self._end("read_uncommitted"):
                worker.kill()
                return
            worker.signal(signal.SIGCONT)
        raise TimeoutError("the worker was never caught in a transaction")

    def _end(self, isolation: str, after: float = 0.0) -> int:
        time.sleep(after)
        return self._readers[isolation].get_watermark_offsets(TopicPartition(self._topic, 0), 30)[1]

    def await_fresh(self, learner: str) -> float:
        """The seconds until `learner`'s prediction of a row that is yet to be sent can be read."""
        started, row = time.monotonic(), self._traffic.sent
        while time.monotonic() - started < PATIENCE:
            for message in self._readers["read_committed"].consume(10_000, 0.05):
                value = {} if message.error() else loads(message.value())
                if value.get("learner") == learner and int(value["id"].split("-")[-1]) >= row:
                    return time.monotonic() - started
        raise TimeoutError(f"no prediction from {learner}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=3)
    replaced, abandoned = [], []
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as logs, ExitStack() as stack:
        trial = Trial(Settings(bootstrap=broker.bootstrap), stack, Path(logs))
        trial.start("onpeal")
        vacs = trial.start("vacs")
        trial.await_fresh("onpeal")
        for _ in range(parser.parse_args().trials):
            trial.kill_in_transaction(vacs)
            vacs = trial.start("vacs")
            replaced.append(trial.await_fresh("vacs"))
            trial.kill_in_transaction(vacs)
            # The worker was frozen a second before it was killed.
            abandoned.append(1 + trial.await_fresh("onpeal"))
            vacs = trial.start("vacs")
    print("| Pause | Seconds, in each trial |\n|---|---|")
    for name, times in (
        ("From launching a replacement to its prediction of a new row", replaced),
        ("With no replacement, until another learner's predictions can be read", abandoned),
    ):
        print(f"| {name} | {', '.join(f'{seconds:.1f}' for seconds in times)} |")


if __name__ == "__main__":
    main()

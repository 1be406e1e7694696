"""Runs two learners over several partitions, breaks things at seeded moments, then audits."""

import random
import shutil
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import count

from confluent_kafka.admin import NewPartitions

from driftloop.settings import Settings
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.topics import Topics, ensure_topics
from tests.faults.auditor import audit
from tests.faults.processes import Process
from tests.faults.topics import JournalCopy, end_offsets, scan
from tests.faults.traffic import Traffic
from tests.support.kafka import wait_until

KINDS = ("vacs", "onpeal")
MOST_WORKERS = 3
PATIENCE = 240
# Each fault, and its weight in a random run.
FAULTS = {
    "kill_in_batch": 22,
    "kill_in_snapshot": 14,
    "kill_in_recovery": 12,
    "freeze": 12,
    "join_or_leave": 18,
    "kill_oracle": 12,
    "kill_leader": 40,
    "kill_brokers": 3,
    "add_partition": 3,
}


class Harness:
    """Use as a context manager: `inject` faults, then `finish` for the audit."""

    def __init__(
        self,
        broker,
        pipeline,
        logs,
        *,
        rate,
        seed=0,
        workers=2,
        module="driftloop.cli",
        partitions=4,
        shards=None,
        hold=None,
    ):
        """Without `shards`, each partition has its own model. With `hold`, rows go to disk."""
        self.broker, self.injected = broker, Counter()
        # Frequent snapshots, so that faults fall in them and the state topic is trimmed; and
        # fewer commits, so that all the models and their brokers fit on two cores.
        chosen = {"snapshot_interval": 10, "commit_interval": 0.25}
        chosen |= {"models": "shared", "shards": shards} if shards else {"models": "per-partition"}
        chosen |= {"hold": hold, "window": 50} if hold else {}
        self._config = logs / "driftloop.toml"
        self._config.write_text("".join(f"{k} = {v!r}\n" for k, v in chosen.items()))
        self._partitions, self._shards = partitions, shards or partitions
        common = Settings(
            bootstrap=broker.bootstrap, pipeline=pipeline, partitions=partitions, **chosen
        )
        self._learners = [common.replace(learner=kind) for kind in KINDS]
        self._topics, self._random = Topics.of(common), random.Random(seed)
        self._flags = ["--bootstrap", broker.bootstrap, "--pipeline", pipeline]
        self._logs, self._log_numbers, self._module = logs, count(), module
        self._rate, self._seed, self._first_workers = rate, seed, workers
        self._stack, self._started, self._workers = ExitStack(), [], []

    def __enter__(self):
        with ExitStack() as stack:
            for settings in self._learners:
                ensure_topics(settings, settings.learner_name)
            states = [self._topics.state(kind) for kind in KINDS]
            self._journal = stack.enter_context(closing(JournalCopy(self.broker.bootstrap, states)))
            self._journal.start()
            stack.callback(lambda: [process.kill() for process in self._started])
            self._oracle = self._start("oracle")
            self._workers = [self._start_worker() for _ in range(self._first_workers)]
            wait_until(lambda: all(self._journal.records.values()), "the workers", PATIENCE)
            self.traffic = Traffic(self._learners[0], self._rate, self._seed, self._shards)
            self.traffic.start()
            stack.callback(self.traffic.close)
            self._await_progress()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def _start(self, command, *arguments, **options):
        log = self._logs / f"{next(self._log_numbers):03}-{command}.log"
        self._started.append(Process([command, *self._flags, *arguments], log, **options))
        return self._started[-1]

    def _start_worker(self, kill_at=None):
        arguments = ["--learner", ",".join(KINDS), "--config", self._config]
        # Two workers never share a folder. One in three starts without the disk of one that died.
        taken = {each.folder for each in self._started if each.running}
        folder = next(f for n in count() if (f := self._logs / f"state-{n}") not in taken)
        if self._random.random() < 1 / 3:
            shutil.rmtree(folder, ignore_errors=True)
        arguments += ["--state-dir", folder]
        worker = self._start("worker", *arguments, module=self._module, kill_at=kill_at)
        worker.folder = folder
        return worker

    def _rows(self):
        return {
            source: entry.rows if entry else 0 for source, entry in self._journal.latest.items()
        }

    def _crashes(self):
        crashed = (each for each in self._started if not (each.running or each.ended_on_purpose))
        return [f"a process ended by itself: see {each.log}" for each in crashed]

    def _supervise(self):
        """Replace what ended by itself, so that the run goes on. The audit will report it."""
        for worker in [each for each in self._workers if not each.running]:
            self._replace(worker)
        if not self._oracle.running:
            self._oracle = self._start("oracle")

    def _await_progress(self):
        """Wait until every partition of every learner has committed new rows."""
        before = self._rows()

        def moved():
            self._supervise()
            return all(rows > before[source] for source, rows in self._rows().items())

        wait_until(moved, f"progress after {dict(self.injected)}", PATIENCE)

    def inject(self, fault, settle=True):
        """Without `settle`, the next fault may strike while the pipeline is still recovering."""
        time.sleep(self._random.uniform(0, 0.5))
        getattr(self, f"_{fault}")()
        self.injected[fault] += 1
        if settle:
            self._await_progress()

    def inject_at_random(self, faults):
        """Yields each fault's name once it has been injected."""
        plan = random.Random(self._seed)
        weights = FAULTS | ({"kill_leader": 0} if self.broker.nodes == 1 else {})
        # The journal is copied from the state topic's first partitions, which only shards keep.
        weights |= {} if self._learners[0].models == "shared" else {"add_partition": 0}
        for fault in plan.choices(list(weights), list(weights.values()), k=faults):
            self.inject(fault, settle=plan.random() < 0.25)
            yield fault

    def _victim(self):
        def holders():
            self._supervise()
            return [each for each in self._workers if each.assigned.is_set()]

        return self._random.choice(wait_until(holders, "a worker with a partition", PATIENCE))

    def _replace(self, worker):
        worker.kill()
        self._workers.remove(worker)
        self._workers.append(self._start_worker())

    def _kill_in_batch(self):
        self._replace(self._victim())

    def _kill_in_snapshot(self):
        victim = self._victim()
        victim.kill_at(b"snapshot begins")
        wait_until(lambda: not victim.running, "a snapshot", PATIENCE)
        self._replace(victim)

    def _kill_in_recovery(self):
        # A spare would have nothing to recover.
        if len(self._workers) >= self._shards:
            self._leave()
        doomed = self._start_worker(kill_at=b"recovery begins")
        wait_until(lambda: not doomed.running, "a recovery", PATIENCE)

    def _freeze(self):
        """The worker sleeps past its session, and wakes thinking that it owns its partitions."""
        victim = self._victim()
        victim.signal(signal.SIGSTOP)
        if len(self._workers) == 1:
            self._workers.append(self._start_worker())
        self._await_progress()
        time.sleep(self._random.uniform(0, 2))
        victim.signal(signal.SIGCONT)

    def _join_or_leave(self):
        if len(self._workers) < self._random.randint(2, MOST_WORKERS):
            self._workers.append(self._start_worker())
            assert self._workers[-1].joined.wait(PATIENCE)
            return
        self._leave()

    def _leave(self):
        leaver = self._victim()
        self._workers.remove(leaver)
        leaver.signal(signal.SIGTERM)
        wait_until(lambda: not leaver.running, "a worker to leave", PATIENCE)

    def _kill_oracle(self):
        self._oracle.kill()
        self._oracle = self._start("oracle")
        time.sleep(self._random.uniform(0, 2))

    def _add_partition(self):
        topic, admin = self._topics.instances, clients.admin(self._learners[0])
        self._partitions += 1
        admin.create_partitions([NewPartitions(topic, self._partitions)])[topic].result()

    def _await_starts(self):
        """A process that finds no Kafka as it starts exits with a message, as it should."""
        for process in (self._oracle, *self._workers[: self._shards]):
            assert process.assigned.wait(PATIENCE), f"no partition came: see {process.log}"

    def _kill_leader(self):
        self._await_starts()
        topic = self._random.choice([self._topics.predictions, self._topics.state(KINDS[0])])
        partition = self._random.randrange(self._shards)
        admin = clients.admin(self._learners[0])

        def replicated_leader():
            partitions = admin.list_topics(timeout=30).topics[topic].partitions
            in_sync = all(len(each.isrs) == self.broker.nodes for each in partitions.values())
            return in_sync and [partitions[partition].leader]

        (leader,) = wait_until(replicated_leader, "all replicas", PATIENCE)
        self.broker.kill(leader)
        self._await_progress()
        self.broker.start()

    def _kill_brokers(self):
        self._await_starts()
        for node in range(self.broker.nodes):
            self.broker.kill(node)
        self.broker.start()

    def finish(self):
        """Let the pipeline drain, stop it cleanly, and audit it."""
        self.traffic.close()
        drained = self._drain()
        for process in (self._oracle, *self._workers):
            process.signal(signal.SIGTERM)
        wait_until(lambda: not any(each.running for each in self._started), "all to stop", PATIENCE)
        ends = end_offsets(self.broker.bootstrap, map(self._topics.state, KINDS))
        wait_until(lambda: self._journal.has_read(ends), "the journal's end", PATIENCE)
        result = audit(self._learners, self._journal)
        result.problems += self._crashes() + [f"not sent: {e}" for e in self.traffic.failures]
        result.problems += [] if drained else ["the pipeline did not drain"]
        return result

    def _drain(self):
        """Wait until each request has an answer, and every learner has read all its input."""
        bootstrap, topics = self.broker.bootstrap, self._topics
        inputs = [topics.instances, topics.labels, *map(topics.routed, KINDS)]
        inputs += map(topics.examples, KINDS if self._learners[0].shards > 1 else ())
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            ends = end_offsets(bootstrap, inputs)
            read = [pair for each in self._journal.offsets.values() for pair in each.copy().items()]
            # A transaction's marker takes the last offset, and is not always passed.
            done = all(at >= ends[source] - (source[0] != topics.instances) for source, at in read)
            if done and {source for source, _ in read} >= ends.keys():
                requests = sum(1 for _ in scan(bootstrap, topics.requests))
                answers = sum(b'"by"' in each.value for each in scan(bootstrap, topics.labels))
                if answers >= requests and ends == end_offsets(bootstrap, inputs):
                    return True
            time.sleep(0.5)
        return False

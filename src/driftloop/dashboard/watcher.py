"""The thread that keeps a Pipeline up to date from its topics, and sends its answers."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from math import inf

from confluent_kafka import KafkaException

from driftloop.dashboard.history import DAY
from driftloop.dashboard.inbox import CLOCK_SKEW_SECONDS
from driftloop.dashboard.outbox import Sender
from driftloop.dashboard.pipeline import Pipeline
from driftloop.dashboard.reports import Score, Status
from driftloop.errors import ClusterError
from driftloop.streaming.kafka.reader import TopicReader, objects, time_of
from driftloop.streaming.kafka.topics import Topics
from driftloop.tools.replay.scoring import TopicScorer

log = logging.getLogger(__name__)

# Records reread from each partition at start.
LAST_METRICS = 1_000_000
LAST_REQUESTS = 200_000
LAST_PREDICTIONS = 100_000
LAST_DEAD_LETTERS = 200
# Once loaded, a pipeline takes at most this share of a core, however fast its topics grow.
CPU_SHARE = 0.25
MAX_LOADING_SECONDS = 60.0
REFRESH_SECONDS = 1.0
SAVE_SCORE_SECONDS = 5.0
MIN_SCORED_ROWS = 100


class Watcher(threading.Thread):
    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(name=f"watcher-{pipeline.name}", daemon=True)
        self._pipeline = pipeline
        self._stopping = threading.Event()
        self._clients = ExitStack()
        settings, now = pipeline.settings, time.time()
        topics = Topics.of(settings)

        def follow(topic: str, since: float | None, last: int) -> TopicReader:
            return self._clients.enter_context(TopicReader(settings, [topic], last, since, True))

        self._metrics = follow(topics.metrics, now - DAY, LAST_METRICS)
        self._dead_letters = follow(topics.dead_letters, now - DAY, LAST_DEAD_LETTERS)
        self._requests = follow(
            topics.requests, max(0.0, now - pipeline.inbox.request_timeout), LAST_REQUESTS
        )
        self._labels = follow(topics.labels, None, 0)
        self._scorer = self._clients.enter_context(closing(TopicScorer(settings, LAST_PREDICTIONS)))
        self._outbox = Sender(pipeline)
        self._labels_from: float | None = None
        self._labels_placed = False
        self._score_saved: dict[str, float] = {}
        self._scored: dict[str, int] = {}
        self._next_refresh = 0.0
        self._loading_until = inf

    def stop(self) -> None:
        """Ask the thread to send the answers that it holds, and end."""
        self._stopping.set()

    def run(self) -> None:
        with self._clients, closing(self._outbox):
            pause = 0.0
            while not self._stopping.wait(pause):
                started = time.thread_time()
                try:
                    worked = self._pass()
                except (ClusterError, KafkaException) as error:
                    self._report(error)
                    worked = False
                except Exception:
                    # One odd record must not end the page's updates, or strand people's answers.
                    log.exception("Pipeline %s: some records were skipped", self._pipeline.name)
                    self._stopping.wait(REFRESH_SECONDS)
                    continue
                rest = (time.thread_time() - started) * (1 / CPU_SHARE - 1)
                # Even the shortest pause lets the server's thread take the lock.
                pause = 0.001 if self._pipeline.loading else rest
                pause = pause if worked else max(pause, 0.1)
                self._pipeline.last_pass = time.monotonic()

    def _pass(self) -> bool:
        self._outbox.send_due(time.time())
        if time.monotonic() >= self._next_refresh:
            self._refresh()
        steps: list[Callable[[], bool]] = [self._read_metrics, self._read_dead_letters]
        if self._pipeline.has_inbox:
            steps += [self._read_requests, self._read_labels]
        if not self._pipeline.loading:
            steps.append(lambda: self._scorer.step(self._note_scores))
        worked = [step() for step in steps]
        caught_up = all(each.at_end for each in (self._metrics, self._requests, self._labels))
        if caught_up or time.monotonic() > self._loading_until:
            self._pipeline.loading = False
        return any(worked)

    def _refresh(self) -> None:
        self._outbox.ping()
        for each in (self._metrics, self._dead_letters, self._scorer):
            each.refresh()
        if self._pipeline.has_inbox:
            self._requests.refresh()
            self._labels.refresh()
        if self._dead_letters.behind() > 100 * LAST_DEAD_LETTERS:
            self._dead_letters.restart(last=LAST_DEAD_LETTERS)
        if not self._pipeline.loading and self._requests.behind() > 2 * LAST_REQUESTS:
            with self._pipeline.lock:
                self._pipeline.inbox.forget_requests()
            self._labels_from, self._labels_placed = None, False
            self._requests.restart(last=0)
        self._pipeline.kafka_error = None
        self._next_refresh = time.monotonic() + REFRESH_SECONDS
        self._loading_until = min(self._loading_until, time.monotonic() + MAX_LOADING_SECONDS)

    def _report(self, error: Exception) -> None:
        reason = error.args[0].str() if isinstance(error, KafkaException) else error
        message = f"{reason}. Trying again; `driftloop doctor` can say more."
        if self._pipeline.kafka_error is None:
            log.warning("Pipeline %s: %s", self._pipeline.name, message)
        self._pipeline.kafka_error = message
        self._next_refresh = 0.0

    def _read_metrics(self) -> bool:
        records, pipeline = self._metrics.poll(limit=1_000), self._pipeline
        with pipeline.lock:
            for record in records:
                report = pipeline.history.add_record(record.value() or b"")
                if isinstance(report, Status):
                    pipeline.inbox.classes.add(report.classes)
                elif isinstance(report, Score):
                    saved = self._score_saved.get(report.learner, 0.0)
                    self._score_saved[report.learner] = max(saved, report.time)
        return bool(records)

    def _read_dead_letters(self) -> bool:
        records = self._dead_letters.poll()
        with self._pipeline.lock:
            for record in records:
                for letter in objects(record.value()):
                    self._pipeline.dead_letters.add(letter, time_of(record))
        return bool(records)

    def _read_requests(self) -> bool:
        # The two topics are read in step, or answered requests would crowd out open ones.
        ahead = self._labels_placed and not self._labels.at_end and self._is_ahead(self._requests)
        records = [] if ahead else self._requests.poll()
        with self._pipeline.lock:
            for record in records:
                for request in objects(record.value()):
                    self._pipeline.inbox.add_request(request, record.key(), time_of(record))
            self._pipeline.inbox.expire(time.time())
        if records and self._labels_from is None:
            self._labels_from = max(0.0, min(map(time_of, records)) - CLOCK_SKEW_SECONDS)
        return bool(records)

    def _read_labels(self) -> bool:
        if self._labels_from is not None and not self._labels_placed:
            self._labels.restart(since=self._labels_from)
            self._labels_placed = True
        ahead = not self._requests.at_end and self._is_ahead(self._labels)
        records = [] if ahead else self._labels.poll()
        with self._pipeline.lock:
            for record in records:
                for label in objects(record.value()):
                    self._pipeline.inbox.add_label(label, time_of(record))
        return bool(records)

    def _is_ahead(self, follower: TopicReader) -> bool:
        return follower.time > min(self._requests.time, self._labels.time)

    def _note_scores(self, moment: float) -> None:
        for name, tally in self._scorer.scorer.tallies.items():
            accuracy = tally.recent_accuracy
            unchanged = tally.scored == self._scored.get(name)
            if accuracy is None or tally.scored < MIN_SCORED_ROWS or unchanged:
                continue
            self._scored[name] = tally.scored
            score = Score(time=moment, learner=name, accuracy=accuracy)
            with self._pipeline.lock:
                self._pipeline.history.learner(name, moment).add_score(score)
            if moment >= self._score_saved.get(name, 0.0) + SAVE_SCORE_SECONDS:
                self._score_saved[name] = moment
                self._outbox.save_score(score)

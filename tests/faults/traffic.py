"""A steady stream with some invalid rows, and some answers sent again to the wrong partition."""

import random
import threading
import time

from confluent_kafka import Producer
from orjson import dumps, loads

from driftloop.sources import open_source
from driftloop.streaming.kafka.topics import Topics
from tests.faults.topics import open_consumer

INVALID_PREFIX = "bad-"
INVALID_SHARE = 0.005
REPEATED_SHARE = 0.02
_STEP_SECONDS = 0.1


class Traffic(threading.Thread):
    def __init__(self, settings, rate, seed, label_partitions=1, repeat_answers=True):
        super().__init__(daemon=True)
        self.sent = self.valid = 0
        self.failures = []
        self._topics, self._partitions = Topics.of(settings), label_partitions
        self._rate, self._seed, self._random = rate, seed, random.Random(seed)
        self._producer = Producer(
            {
                "bootstrap.servers": settings.bootstrap,
                "enable.idempotence": True,
                "linger.ms": 50,
                "queue.buffering.max.messages": 0,
                "reconnect.backoff.max.ms": 500,
                "log_level": 0,
                "topic.metadata.refresh.interval.ms": 2000,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self.failures.append(error),
            }
        )
        labels = [self._topics.labels] if repeat_answers else []
        self._answers, _ = open_consumer(settings.bootstrap, labels)
        self._stopping = threading.Event()

    def run(self):
        started = time.monotonic()
        for batch in open_source("synthetic", seed=self._seed).batches():
            for features, label in zip(batch.dicts(), batch.label_values(), strict=True):
                while self.sent > (time.monotonic() - started) * self._rate:
                    self._repeat_answers()
                    self._stopping.wait(_STEP_SECONDS)
                if self._stopping.is_set():
                    return
                self._send(features, label)

    def _send(self, features, label):
        name = f"row-{self.sent}"
        if self._random.random() < INVALID_SHARE:
            name, features = INVALID_PREFIX + name, "not an object"
        else:
            self._producer.produce(self._topics.truth, dumps({"id": name, "label": label}), name)
            self.valid += 1
        instance = dumps({"id": name, "features": features})
        self._producer.produce(self._topics.instances, instance, name)
        self.sent += 1

    def _repeat_answers(self):
        self._producer.poll(0)
        for message in self._answers.consume(10_000, 0):
            if message.error() or self._random.random() >= REPEATED_SHARE:
                continue
            answer = loads(message.value())
            repeat = dumps({key: answer[key] for key in ("id", "label", "learner")})
            partition = self._random.randrange(self._partitions)
            self._producer.produce(self._topics.labels, repeat, partition=partition)

    def close(self):
        if not self._stopping.is_set():
            self._stopping.set()
            self.join()
            self._answers.close()
            self._producer.flush(120)

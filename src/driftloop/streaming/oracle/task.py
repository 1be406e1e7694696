"""Reading requests, and committing their answers together with the progress made."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Protocol

from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.inputs import InputReader
from driftloop.streaming.kafka.reader import Source, name_of
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.streaming.oracle.ledger import Unanswered
from driftloop.streaming.oracle.requests import (
    LabelRequest,
    Outcome,
    dead_letter,
    label_record,
    unpack,
)
from driftloop.streaming.runtime.feed import in_partition_thread
from driftloop.streaming.runtime.task_health import TaskHealth

logger = logging.getLogger(__name__)

IDLE_SECONDS = 0.5
BUSY_SECONDS = 0.02
NOT_A_REQUEST = "This is not a label request: that is a JSON object with an id."


class Answerer(Protocol):
    """Finds labels for requests, in any order and in its own time."""

    @property
    def appetite(self) -> int:
        """About how many bytes of new requests it can take now."""

    @property
    def busy(self) -> bool:
        """Whether `advance` may have outcomes even with no new request."""

    async def advance(self, requests: list[LabelRequest]) -> list[Outcome]:
        """Take new requests, and return soon with whatever has finished."""

    def offsets(self) -> Mapping[Source, int]:
        """Positions of its own to commit."""

    def close(self) -> None: ...


class OracleTask:
    """Serves some partitions of the requests topic under one transactional id.

    Args:
        by: The oracle's name, in its answers and its consumer group.
        delay: Seconds for which a request is left unread.
    """

    def __init__(
        self,
        settings: Settings,
        by: str,
        partitions: Sequence[int],
        counts: Mapping[str, int],
        health: TaskHealth,
        open_answerer: Callable[[], Answerer],
        delay: float = 0.0,
    ) -> None:
        self._topics = Topics.of(settings)
        self._label_partitions = counts[self._topics.answers]
        self._by = by
        self._delay = delay
        self._health = health
        self._ledgers: dict[int, Unanswered] = {}
        group = oracle_group(settings, by)
        with ExitStack() as stack:
            # Fence first: until then a former owner could still commit.
            transactions = Transactions(settings, f"{group}.{partitions[0]}")
            self._transactions = stack.enter_context(closing(transactions))
            self._reader = stack.enter_context(closing(InputReader(settings, group, {})))
            self._resume(settings, group, partitions)
            self._answerer = stack.enter_context(closing(open_answerer()))
            if settings.start_from == "latest":
                self._commit([])  # Or a crash before the first answer would move "latest" on.
            self._resources = stack.pop_all()

    def fetch(self) -> list[LabelRequest] | None:
        self._health.note_progress()
        self._health.ready = True
        busy, appetite = self._answerer.busy, self._answerer.appetite
        requests = self._take(appetite, BUSY_SECONDS if busy else IDLE_SECONDS) if appetite else []
        return requests if requests or busy else None

    async def process(self, batch: list[LabelRequest]) -> None:
        outcomes = [Outcome(each, error=NOT_A_REQUEST) for each in batch if not each.usable]
        outcomes += await self._answerer.advance([each for each in batch if each.usable])
        if outcomes:
            await in_partition_thread(self._commit, outcomes)

    def close(self, clean: bool) -> None:
        self._resources.close()

    def _resume(self, settings: Settings, group: str, partitions: Sequence[int]) -> None:
        catalog = Catalog(settings)
        sources = [(self._topics.requests, each) for each in partitions]
        commits = catalog.commits(group, sources)
        for source in sources:
            start, ledger = catalog.start(source), Unanswered()
            if saved := commits.get(source):
                if saved.offset < start:
                    lost = (name_of(source), saved.offset, start - 1)
                    logger.warning("%s: offsets %d to %d expired before being answered.", *lost)
                start, ledger = max(saved.offset, start), Unanswered(saved.metadata)
                ledger.forget_before(start)
            elif settings.start_from == "latest":
                start = catalog.end(source)
            self._ledgers[source[1]] = ledger
            self._reader.add({source: start})

    def _take(self, max_bytes: int, timeout: float) -> list[LabelRequest]:
        due = (time.time() - self._delay) * 1000
        runs = self._reader.take(max_bytes, timeout, due if self._delay else None)
        if self._delay and not runs:
            time.sleep(BUSY_SECONDS)
        requests = (each for run in runs for record in run.records for each in unpack(record))
        return [each for each in requests if self._ledgers[each.partition].admit(each.place)]

    def _commit(self, outcomes: list[Outcome]) -> None:
        answers: dict[int | None, list[tuple[bytes | None, bytes]]] = {}
        failures = []
        for outcome in outcomes:
            request = outcome.request
            self._ledgers[request.partition].settle(request.place)
            if outcome.error is not None:
                failures.append((request.key, dead_letter(outcome, self._topics.requests)))
            elif outcome.label is not None:
                record = (request.key, label_record(outcome, self._by))
                answers.setdefault(self._home_of(request), []).append(record)
        outgoing = [Outgoing(self._topics.answers, *each) for each in answers.items()]
        outgoing.append(Outgoing(self._topics.dead_letters, None, failures))
        offsets: dict[Source, int | tuple[int, str]] = dict(self._answerer.offsets())
        for source, position in self._reader.positions.items():
            offsets[source] = self._ledgers[source[1]].checkpoint(position)
        self._transactions.commit(outgoing, offsets, self._reader.group_metadata)
        if failures:
            reason = next(each.error for each in outcomes if each.error is not None)
            where = self._topics.dead_letters
            logger.warning("%d request(s) went to %s: %.300r", len(failures), where, reason)

    def _home_of(self, request: LabelRequest) -> int | None:
        """The partition that the asking model reads, which saves it a detour."""
        partition = request.body.get("partition")
        return partition % self._label_partitions if isinstance(partition, int) else None


def oracle_group(settings: Settings, by: str) -> str:
    return f"{settings.pipeline}.{by}"

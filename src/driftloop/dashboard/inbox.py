"""Open label requests, and the people who answer them. No I/O: time is an argument."""

import itertools
import secrets
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from math import inf
from typing import Any

import orjson

from driftloop.dashboard.questions import Answer, Classes, Item
from driftloop.dashboard.text import as_text

LEASE_SECONDS = 30.0
UNDO_SECONDS = 5.0
CLOCK_SKEW_SECONDS = 60.0
MAX_OPEN = 50_000
MAX_BYTES = 64 * 2**20
MAX_SESSIONS = 1_000
_MAX_SKIPS = 1_000
_RECENT = 5


class Refused(Exception):
    """The request is no longer this person's to act on."""


@dataclass(slots=True)
class Session:
    """One open page."""

    item: Item | None = None
    # Names the lease, so that a late or repeated key press cannot answer the next row.
    ticket: str = ""
    skipped: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_SKIPS))


class Inbox:
    """Hands out the oldest open request that nobody else is looking at."""

    def __init__(self, request_timeout: float, max_open: int = MAX_OPEN) -> None:
        self.request_timeout = request_timeout
        self.max_open = max_open
        self.dropped = 0
        self._open: OrderedDict[str, Item] = OrderedDict()
        self._bytes = 0
        self._oracle_seen, self._oracle_delay = -inf, 0.0
        # Topics have no common order, so an answer may be read before its request.
        self._early: OrderedDict[tuple[str, str | None], float] = OrderedDict()
        self._sessions: OrderedDict[str, Session] = OrderedDict()
        self._answers: dict[str, Answer] = {}
        self.classes = Classes()
        self._recent: OrderedDict[str, dict[str, Any]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._open) - sum(id_ in self._open for id_ in self._answers)

    def add_request(self, request: dict[str, Any], key: bytes | None, time: float) -> None:
        id_, learner = as_text(request.get("id")), as_text(request.get("learner"))
        if request.get("id") is None or self._answered_early(id_, learner, time):
            return
        item = self._open.get(id_)
        if item is None:
            item = self._open[id_] = Item(id_, time)
        self._drop_request(item, learner)
        # orjson over-allocates its result, so keep an exact copy.
        value = bytes(memoryview(orjson.dumps(request)))
        item.requests[learner] = (key, value)
        self._bytes += len(value)
        while len(self._open) > self.max_open or self._bytes > MAX_BYTES:
            self._close(next(iter(self._open.values())))
            self.dropped += 1

    def add_label(self, label: dict[str, Any], time: float) -> None:
        id_, learner, by = as_text(label.get("id")), label.get("learner"), label.get("by")
        learner = None if learner is None else as_text(learner)
        item = self._open.get(id_)
        if item is None or learner not in item.requests:
            self._early[id_, learner] = time
            if len(self._early) > self.max_open:
                self._early.popitem(last=False)
        if item is not None:
            if learner is not None:
                self._drop_request(item, learner)
            if learner is None or not item.requests:
                self._close(item)
        if by is not None and by != "oracle":
            self._remember(id_, label.get("label"), by, time)
        elif item is not None:
            self._oracle_seen, self._oracle_delay = time, time - item.time

    def expire(self, now: float) -> None:
        while self._open:
            oldest = next(iter(self._open.values()))
            if now - oldest.time < self.request_timeout:
                break
            self._close(oldest)

    def forget_requests(self) -> None:
        self.dropped += len(self._open)
        self.expire(inf)

    def lease(self, name: str, now: float) -> None:
        """Renew this session's lease, or give it the next request."""
        session = self._session(name)
        item = session.item
        if item is not None and item.holder == name and self._open.get(item.id) is item:
            item.held_until = now + LEASE_SECONDS
            return
        skipped = set(session.skipped)
        # While an oracle is at work, people get only what it has had the time to answer.
        newest = now - self._oracle_delay - 3 if now - self._oracle_seen < 10 else inf
        free = (
            item
            for item in itertools.takewhile(lambda item: item.time <= newest, self._open.values())
            if item.held_until <= now and item.id not in skipped and item.id not in self._answers
        )
        self._hand(name, next(free, None), now)

    def release(self, name: str) -> None:
        self._hand(name, None, 0.0)

    def skip(self, name: str, ticket: str) -> None:
        self._session(name).skipped.append(self._held(name, ticket).id)
        self.release(name)

    def unskip(self, name: str) -> None:
        self._session(name).skipped.clear()

    def answer(self, name: str, ticket: str, label: str, by: str, now: float) -> None:
        """Hold the answer for a few seconds: once a model has learned it, it cannot be undone."""
        item = self._held(name, ticket)
        self.release(name)
        value = self.classes.value(label)
        self._answers[item.id] = Answer(item, value, by, name, now + UNDO_SECONDS)

    def undo(self, name: str, now: float) -> None:
        mine = [answer for answer in self._answers.values() if answer.session == name]
        if not mine or mine[-1].state == "sending":
            raise Refused("Nothing to undo: your answers have been sent.")
        item = self._answers.pop(mine[-1].item.id).item
        self._hand(name, item if self._open.get(item.id) is item else None, now)

    def take_due(self, now: float) -> list[Answer]:
        # If others have meanwhile answered every learner that asked, there is nothing to send.
        self._answers = {id_: a for id_, a in self._answers.items() if a.item.requests}
        due = [a for a in self._answers.values() if a.state != "sending" and a.due <= now]
        for answer in due:
            answer.state = "sending"
        return due

    def sent(self, answer: Answer, now: float) -> None:
        self._answers.pop(answer.item.id, None)
        self._close(answer.item)
        self.classes.add([answer.label])
        self._remember(answer.item.id, answer.label, answer.by, now)

    def not_sent(self, answer: Answer, now: float) -> None:
        answer.state, answer.due = "failed", now + UNDO_SECONDS

    def view(self, name: str, now: float) -> dict[str, Any]:
        session = self._session(name)
        mine = [answer for answer in self._answers.values() if answer.session == name]
        unsent = (as_text(answer.label) for answer in mine)
        return {
            "open": len(self),
            "dropped": self.dropped,
            "skipped": sum(id_ in self._open for id_ in session.skipped),
            "classes": list(dict.fromkeys([*self.classes.names(), *unsent])),
            "request": session.item and session.item.describe(now) | {"ticket": session.ticket},
            "pending": [
                {"id": a.item.id, "label": as_text(a.label), "state": a.state, "in": a.due - now}
                for a in mine
            ],
            "recent": list(reversed(self._recent.values())),
        }

    def _answered_early(self, id_: str, learner: str, time: float) -> bool:
        if not self._early:
            return False
        # A label from well before the request was for an earlier row with the same id.
        labelled = max(self._early.pop((id_, learner), -inf), self._early.get((id_, None), -inf))
        return labelled >= time - CLOCK_SKEW_SECONDS

    def _session(self, name: str) -> Session:
        session = self._sessions[name] = self._sessions.pop(name, Session())
        if len(self._sessions) > MAX_SESSIONS:
            self._sessions.popitem(last=False)
        return session

    def _hand(self, name: str, item: Item | None, now: float) -> None:
        session = self._session(name)
        if session.item is not None and session.item.holder == name:
            session.item.holder, session.item.held_until = None, 0.0
        session.item, session.ticket = item, secrets.token_hex(8)
        if item is not None:
            item.holder, item.held_until = name, now + LEASE_SECONDS

    def _held(self, name: str, ticket: str) -> Item:
        session = self._session(name)
        item = session.item
        if item is None or session.ticket != ticket or item.holder != name:
            raise Refused("That request is no longer yours, so nothing was sent.")
        if self._open.get(item.id) is not item:
            raise Refused("That request was answered elsewhere or expired, so nothing was sent.")
        return item

    def _drop_request(self, item: Item, learner: str) -> None:
        if learner in item.requests:
            self._bytes -= len(item.requests.pop(learner)[1])

    def _close(self, item: Item) -> None:
        if self._open.get(item.id) is item:
            del self._open[item.id]
            self._bytes -= sum(len(value) for _, value in item.requests.values())

    def _remember(self, id_: str, label: Any, by: Any, time: float) -> None:
        self._recent.pop(id_, None)
        shown = {"id": id_, "label": as_text(label), "by": as_text(by)}
        self._recent[id_] = {name: text[:100] for name, text in shown.items()} | {"time": time}
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)

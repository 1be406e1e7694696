"""Answering with a user's function, however slow or faulty it is."""

import asyncio
import copy
import inspect
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from driftloop.encoding.classes import read_label
from driftloop.errors import InvalidValue, SettingsError
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.oracle.requests import LabelRequest, Outcome

logger = logging.getLogger(__name__)

Function = Callable[[dict[str, Any]], Any]

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30.0
# A thread cannot be stopped, so a plain call that timed out keeps one until it returns.
THREADS_PER_SLOT = 4
REQUEST_BYTES = 256


class Caller:
    """Calls one function for all partitions, with limits on concurrency and time."""

    def __init__(self, function: Function, concurrency: int, timeout: float, retries: int) -> None:
        if not callable(function):
            raise SettingsError(f"The oracle must be a function, not {type(function).__name__}.")
        if concurrency < 1 or retries < 0 or not timeout > 0:
            raise SettingsError(
                "An oracle needs concurrency of 1 or more, a timeout above 0 and retries of 0 or "
                f"more, but has {concurrency}, {timeout} and {retries}."
            )
        self.concurrency = concurrency
        self._function = function
        self._timeout = timeout
        self._retries = retries
        self._slots = asyncio.Semaphore(concurrency)
        self._threads = threading.BoundedSemaphore(concurrency * THREADS_PER_SLOT)

    async def answer(self, request: LabelRequest) -> Outcome:
        for attempt in range(self._retries + 1):
            if attempt:
                pause = FIRST_PAUSE_SECONDS * 2 ** min(attempt - 1, 16)
                await asyncio.sleep(min(pause, LONGEST_PAUSE_SECONDS))
            async with self._slots:
                limit = asyncio.timeout(self._timeout)
                try:
                    async with limit:
                        return _outcome(request, await self._call(copy.deepcopy(request.body)))
                except (Exception, SystemExit) as error:
                    raised = f"it raised {type(error).__name__}: {error}"
                    failure = f"it took over {self._timeout:g} s" if limit.expired() else raised
                    logger.debug("The oracle failed", exc_info=True)
        attempts = self._retries + 1
        return Outcome(request, error=f"The oracle failed {attempts} time(s); last, {failure}")

    async def _call(self, body: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(body)
        if not self._threads.acquire(blocking=False):
            raise RuntimeError("too many earlier calls have never returned")
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        # A daemon, so that a call that hangs does not keep the process from ending.
        threading.Thread(target=self._call_in_thread, args=(body, future), daemon=True).start()
        result = await asyncio.wrap_future(future)
        return await result if inspect.isawaitable(result) else result

    def _call_in_thread(self, body: dict[str, Any], future: Future[Any]) -> None:
        try:
            future.set_result(self._function(body))
        except StopIteration:  # asyncio cannot carry this one.
            future.set_exception(RuntimeError("StopIteration"))
        except (Exception, SystemExit) as error:
            future.set_exception(error)
        finally:
            self._threads.release()


def _outcome(request: LabelRequest, label: Any) -> Outcome:
    if getattr(label, "shape", None) == ():
        label = label.item()  # A NumPy scalar.
    # Text with a lone surrogate cannot be encoded, and so cannot be published.
    with suppress(InvalidValue, UnicodeEncodeError):
        if not isinstance(label, str) or label.encode():
            return Outcome(request, None if label is None else read_label(label))
    error = f"The oracle returned {label!r:.80}, but a label is a short string, integer or boolean."
    return Outcome(request, error=error)


class FunctionAnswerer:
    """One partition's calls. It reads only a little ahead; the rest wait in Kafka."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._calls: dict[asyncio.Task[Outcome], LabelRequest] = {}

    @property
    def appetite(self) -> int:
        room = max(4 * self._caller.concurrency, 128) - len(self._calls)
        return max(room, 0) * REQUEST_BYTES

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    async def advance(self, requests: list[LabelRequest]) -> list[Outcome]:
        for request in requests:
            self._calls[asyncio.create_task(self._caller.answer(request))] = request
        if not self._calls:
            return []
        done, _ = await asyncio.wait(self._calls, timeout=0.02)
        return [self._collect(call) for call in list(self._calls) if call in done]

    def offsets(self) -> Mapping[Source, int]:
        return {}

    def close(self) -> None:
        for call in self._calls:
            call.get_loop().call_soon_threadsafe(call.cancel)

    def _collect(self, call: asyncio.Task[Outcome]) -> Outcome:
        request = self._calls.pop(call)
        if call.cancelled():
            return Outcome(request, error="The oracle raised CancelledError.")
        return call.result()

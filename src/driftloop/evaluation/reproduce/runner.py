"""Spreading trials over processes."""

import multiprocessing
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from driftloop.errors import DriftloopError
from driftloop.evaluation.reproduce.journal import Journal
from driftloop.evaluation.reproduce.measure import measure
from driftloop.evaluation.reproduce.plan import Advance, Outcome, PaperRun
from driftloop.learners.registry import build

_POLL_SECONDS = 0.5
# In a worker process: the rows done by all, and the parent's request to stop.
_shared: dict[str, Any] = {}


def run_trials(trials: Sequence[PaperRun], journal: Journal, jobs: int, advance: Advance) -> None:
    """Run the trials, saving those of each stream and seed as soon as they end."""
    groups = _sharing_a_reading(trials)
    if min(jobs, len(groups)) <= 1:
        for group in groups:
            _save(journal, group, measure(group, advance))
        return
    # Compiled once here, the kernels come from the cache in every worker.
    for spec in {(t.spec.kind, t.spec.strategy): t.spec for t in trials}.values():
        build(spec)
    try:
        _run_in_processes(groups, journal, min(jobs, len(groups)), advance)
    except BrokenProcessPool:
        raise DriftloopError(
            "A process was killed, perhaps for want of memory. Run again with fewer --jobs: "
            "what has finished is kept."
        ) from None


def _sharing_a_reading(trials: Iterable[PaperRun]) -> list[list[PaperRun]]:
    groups = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.spec.seed):
        groups[trial.stream, trial.spec.seed, trial.look_ahead].append(trial)
    return list(groups.values())


def _save(journal: Journal, group: Sequence[PaperRun], outcomes: Sequence[Outcome]) -> None:
    for trial, outcome in zip(group, outcomes, strict=True):
        journal.save(trial, outcome)


def _run_in_processes(
    groups: Sequence[Sequence[PaperRun]], journal: Journal, jobs: int, advance: Advance
) -> None:
    context = multiprocessing.get_context("spawn")
    rows, stop, shown = context.Value("q", 0), context.Event(), 0
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (rows, stop))
    try:
        pending = {pool.submit(measure, group, _count): group for group in groups}
        while pending:
            for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                _save(journal, pending.pop(future), future.result())
            # Without the lock, which a killed worker may have taken with it.
            done = rows.get_obj().value
            advance(done - shown)
            shown = done
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _start_worker(rows: Any, stop: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _shared.update(rows=rows, stop=stop)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _count(rows: int) -> None:
    if _shared["stop"].is_set():
        raise InterruptedError
    with _shared["rows"].get_lock():
        _shared["rows"].value += rows

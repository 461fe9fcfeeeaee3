"""When to refit, and the low-priority subprocess that does it."""

import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from simfuse.errors import SimfuseError
from simfuse.methods import registry
from simfuse.model.model import Model
from simfuse.runtime.executor import using
from simfuse.serve.live import Live, View, warm
from simfuse.serve.state import State, refitted

PROCESSES = multiprocessing.get_context("spawn")  # a fork would not bring Polars' and Numba's threads along

_NEW_ITEM_WAIT = 30.0  # seconds
_ANY_EVENT_WAIT = 600.0
_REST = 5  # times as long as the last refit took, before one that nobody asked for
_FIRST_RETRY, _LAST_RETRY = 15.0, 3600.0
_REDO_WITHIN = 10.0
_RATINGS_THAT_FIX_THE_SCALE = 1000
_NICENESS = 5


class Job(NamedTuple):
    folder: Path
    own_method: str | None  # the operator's --model, which every process has to import for itself
    threads: int
    refit_after: int


class Refitter:
    """Runs in the first worker. `step` is called a few times a second."""

    def __init__(self, job: Job, live: Live) -> None:
        self._job, self._live, self._state = job, live, State(job.folder)
        self._running: tuple[multiprocessing.process.BaseProcess, Connection, int] | None = None
        self._started = self._rested = self._retry_at = 0.0
        self._retry_after = _FIRST_RETRY
        self._waiting_since: float | None = None
        self._tried = -1  # the last request that a refit failed on

    def step(self) -> None:
        now = time.monotonic()
        if self._running:
            if self._running[0].is_alive():
                return
            self._finish(now)
        view = self._live.catch_up()
        wanted = view.head.wanted
        if wanted > view.head.served:
            if wanted > self._tried or now >= self._retry_at:
                self._start(wanted, now)
        elif self._due(view, now):
            self._live.request_refit()

    def _due(self, view: View, now: float) -> bool:
        if not view.pending or not self._job.refit_after:
            return False
        if view.pending >= self._job.refit_after:
            return True
        self._waiting_since = self._waiting_since or now
        if view.pending >= len(view.model.ratings):  # the data has doubled, as it does after an empty start
            return True
        waited = now - self._waiting_since
        if now < self._rested or waited < _NEW_ITEM_WAIT:
            return False
        if waited < _ANY_EVENT_WAIT and not _has_new_items(view.model):
            self._rested = now + _NEW_ITEM_WAIT / 2
            return False
        return True

    def _start(self, wanted: int, now: float) -> None:
        reasons, complaints = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=_refit_process, args=(self._job, complaints), daemon=True)
        process.start()
        self._running, self._started, self._waiting_since = (process, reasons, wanted), now, None

    def _finish(self, now: float) -> None:
        assert self._running
        (process, reasons, wanted), self._running = self._running, None
        self._rested = now + _REST * (now - self._started)
        if process.exitcode == 0:
            self._retry_after = _FIRST_RETRY
            return
        self._tried, self._retry_at = wanted, now + self._retry_after
        self._retry_after = min(2 * self._retry_after, _LAST_RETRY)
        reason = f"Its process ended with code {process.exitcode}."
        with suppress(EOFError):
            reason = reasons.recv()
        print(f"The refit failed, and the old model stays in use. {reason}", file=sys.stderr)
        self._state.tidy()
        with self._state.log.writing():
            self._state.log.set(failed=wanted, error=reason)


def _has_new_items(model: Model) -> bool:
    items = {event.item for events in list(model.recent.events.values()) for event in events}
    return any(model.ratings.items.find(item) < 0 for item in items)


def start_child(job: Job) -> None:
    """What every subprocess does first. It ends with the server, even if that is killed."""

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the first stops the rest
    registry.resolve(job.own_method)


def _refit_process(job: Job, complaints: Connection) -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    start_child(job)
    try:
        with using(job.threads):
            refit(State(job.folder))
    except (SimfuseError, OSError, MemoryError, sqlite3.Error) as error:
        complaints.send(str(error)[:1000] or "Out of memory.")
        sys.exit(1)


def refit(state: State) -> None:
    started = time.monotonic()
    while True:
        head, served, last = state.snapshot()
        fresh = refitted(served)
        warm(fresh)  # a model that cannot answer fails here, and the workers find its kernels compiled
        # While fits are quick, one that a request overtook is redone, so the next generation meets them both.
        if state.log.head().wanted == head.wanted or time.monotonic() > started + _REDO_WITHIN:
            break
    scale = head.scale
    if scale is None and isinstance(fresh, Model) and fresh.ratings.explicit:
        enough = len(fresh.ratings.rated.values) >= _RATINGS_THAT_FIX_THE_SCALE
        scale = [fresh.scorer.summary.low, fresh.scorer.summary.high] if enough else None
    state.publish(fresh, head, last, scale=scale)

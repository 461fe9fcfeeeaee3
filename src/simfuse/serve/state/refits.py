"""When to refit or reload, and the low-priority subprocess that does it."""

import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from simfuse.errors import SimfuseError, naming_flags
from simfuse.methods import registry
from simfuse.model.model import Model
from simfuse.runtime.executor import using
from simfuse.serve.live import Live, View
from simfuse.serve.state.folder import State
from simfuse.serve.state.log import Head
from simfuse.serve.state.served import refitted, warm

PROCESSES = multiprocessing.get_context("spawn")  # a fork would not bring Polars' and Numba's threads along

_NEW_ITEM_WAIT = 30.0  # seconds
_ANY_EVENT_WAIT = 600.0
_REST = 5  # times as long as the last refit took, before one that nobody asked for
_FIRST_RETRY, _LAST_RETRY = 15.0, 3600.0
_REDO_WITHIN = 10.0
_RATINGS_THAT_FIX_THE_SCALE = 1000
_NICENESS = 5
_LONGEST_REASON = 1000  # characters; a longer one could fill the pipe


class Job(NamedTuple):
    folder: Path
    # Takes up SOURCE again. It lives only in memory, since it may hold a password.
    reload: Callable[[State], None]
    own_method: str | None  # the operator's --model, which every process has to import for itself
    threads: int
    refit_after: int


class _Running(NamedTuple):
    process: BaseProcess
    reasons: Connection  # where it says why it failed
    head: Head  # as it was at the start
    started: float


class Refitter:
    """Runs in the first worker. `step` is called a few times a second."""

    def __init__(self, job: Job, live: Live) -> None:
        self._job, self._live, self._state = job, live, State(job.folder)
        self._running: _Running | None = None
        self._rested = self._retry_at = 0.0
        self._retry_after = _FIRST_RETRY
        self._waiting_since: float | None = None
        self._tried = -1  # the last request that a refit failed on

    def step(self) -> None:
        now = time.monotonic()
        if self._running:
            if self._running.process.is_alive():
                return
            ended, self._running = self._running, None
            self._finish(ended, now)
        view = self._live.catch_up()
        head = view.head
        if head.swept < head.files:
            self._state.sweep()
        if head.reloads > head.reloaded:
            self._start(self._job.reload, head, now)
        elif head.wanted > head.served:
            if head.wanted > self._tried or now >= self._retry_at:
                self._start(refit, head, now)
        elif self._due(view, now):
            self._live.request_refit()

    def _due(self, view: View, now: float) -> bool:
        pending = view.pending - view.head.undos  # an undo waits for a refit that has another cause
        if not pending or not self._job.refit_after:
            return False
        if pending >= self._job.refit_after:
            return True
        self._waiting_since = self._waiting_since or now
        if pending >= len(view.model.ratings):  # the data has doubled, as it does after an empty start
            return True
        waited = now - self._waiting_since
        if now < self._rested or waited < _NEW_ITEM_WAIT:
            return False
        return waited >= _ANY_EVENT_WAIT or bool(view.model.recent.new_items)

    def _start(self, work: Callable[[State], None], head: Head, now: float) -> None:
        reasons, complaints = PROCESSES.Pipe(duplex=False)
        process = PROCESSES.Process(target=_in_subprocess, args=(work, self._job, complaints), daemon=True)
        process.start()
        self._running, self._waiting_since = _Running(process, reasons, head, now), None

    def _finish(self, ended: _Running, now: float) -> None:
        head, reason = ended.head, None
        self._rested = now + _REST * (now - ended.started)
        if ended.process.exitcode != 0:
            reason = f"Its process ended with code {ended.process.exitcode}."
            with suppress(EOFError):
                reason = ended.reasons.recv()
        reloading = head.reloads > head.reloaded
        if reason:
            work = "reload" if reloading else "refit"
            print(f"The {work} failed, and the old model stays in use. {reason}", file=sys.stderr)
        if reason and not reloading:
            self._tried, self._retry_at = head.wanted, now + self._retry_after
            self._retry_after = min(2 * self._retry_after, _LAST_RETRY)
        elif not reason:
            self._retry_after = _FIRST_RETRY
        self._live.catch_up()  # which lets go of the old model
        self._state.sweep()
        with self._state.log.writing():
            if reloading:
                self._state.log.set(reloaded=head.reloads, reload_error=reason)
            elif reason:
                self._state.log.set(failed=head.wanted, error=reason)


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


def _in_subprocess(work: Callable[[State], None], job: Job, complaints: Connection) -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    start_child(job)
    try:
        with using(job.threads), naming_flags():  # what can go wrong here is in the server's command line
            work(State(job.folder))
    except (SimfuseError, OSError, MemoryError, sqlite3.Error) as error:
        complaints.send(str(error)[:_LONGEST_REASON] or "Out of memory.")
        sys.exit(1)


def refit(state: State) -> None:
    started = time.monotonic()
    while True:
        snapshot = state.snapshot()
        fresh = refitted(snapshot.served)
        warm(fresh)  # a model that cannot answer fails here, and the workers find its kernels compiled
        # While fits are quick, one that a request overtook is redone, so the next generation meets them both.
        if state.log.head().wanted == snapshot.head.wanted or time.monotonic() > started + _REDO_WITHIN:
            break
    scale = snapshot.head.scale
    if scale is None and isinstance(fresh, Model) and fresh.ratings.explicit:
        enough = len(fresh.ratings.rated.values) >= _RATINGS_THAT_FIX_THE_SCALE
        scale = [fresh.scorer.summary.low, fresh.scorer.summary.high] if enough else None
    state.publish(fresh, state.archive(snapshot), snapshot, scale=scale)

"""The processes: the first holds the lock and the socket, serves, and keeps other workers and refits going."""

import gc
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

import uvicorn
from threadpoolctl import threadpool_limits

from simfuse.errors import SimfuseError, naming_flags
from simfuse.serve.app import create_app
from simfuse.serve.guard import is_loopback
from simfuse.serve.live import Live
from simfuse.serve.prometheus import NUMBERS_PER_WORKER, Metrics
from simfuse.serve.state.refits import PROCESSES, Job, Refitter, start_child

KEY_VARIABLE = "SIMFUSE_API_KEY"

_TICK = 0.1  # seconds
_BACKLOG = 2048


def api_key() -> str | None:
    return os.environ.get(KEY_VARIABLE, "").strip() or None


def bind(host: str, port: int) -> socket.socket:
    """Takes the port, so that a busy one is found before a long fit. Connections are refused until `run`."""
    if not is_loopback(host) and not api_key():
        raise SimfuseError(
            f"Others can reach the address {host!r}: set {KEY_VARIABLE} to a long secret first."
        )
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # a restart must not wait for the last server's connections to time out
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise SimfuseError(
            f"Cannot listen on {host} port {port} ({error.strerror}): choose another --port or --host."
        ) from error
    return listener


def run(job: Job, listener: socket.socket, workers: int) -> None:
    counts = PROCESSES.RawArray("d", workers * NUMBERS_PER_WORKER)
    live = Live(job.folder, Metrics(counts, 0))  # first, so that the others find the kernels compiled
    refitter = Refitter(job, live)
    others: dict[int, BaseProcess] = {}
    stopping = threading.Event()

    def keep_going() -> None:
        for number in range(1, workers):
            if not stopping.is_set() and (number not in others or not others[number].is_alive()):
                process = PROCESSES.Process(
                    target=_other_worker, args=(job, listener, counts, number), daemon=True
                )
                process.start()
                others[number] = process  # only now can it be told to stop
        refitter.step()

    _repeat(keep_going, _TICK)
    listener.listen(_BACKLOG)
    host, port = listener.getsockname()[:2]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        server = _server(live)
        print(
            f"Serving on http://{address}, with its state in {job.folder}. Stop with Ctrl-C.", file=sys.stderr
        )
        with naming_flags(False):
            server.run([listener])
    finally:
        stopping.set()
        for process in list(others.values()):
            process.terminate()  # which lets it finish its requests
        for process in list(others.values()):
            process.join()


def _other_worker(job: Job, listener: socket.socket, counts: Any, number: int) -> None:
    start_child(job)
    live = Live(job.folder, Metrics(counts, number))
    _repeat(live.catch_up, 10 * _TICK)  # so that an idle worker lets go of an old generation
    _server(live).run([listener])


def _server(live: Live) -> uvicorn.Server:
    """Makes this process ready to answer. From here on, a signal stops it cleanly."""
    threadpool_limits(1)  # a request is too small to share out, and idle BLAS threads spin
    sys.setswitchinterval(0.001)  # how long a slow request's thread can keep the event loop waiting
    config = uvicorn.Config(
        create_app(live, api_key()),
        log_level="warning",
        access_log=False,  # it would keep the ids of deleted users
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
    )
    server = uvicorn.Server(config)
    gc.collect()
    gc.freeze()  # or each full collection would walk all that the imports made, while requests wait
    # For a signal that comes before Uvicorn listens for it. Uvicorn also raises it again after its shutdown.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    return server


def _repeat(step: Callable[[], object], seconds: float) -> None:
    def loop() -> None:
        while True:
            try:
                step()
            except Exception:  # a full disk, say, which may pass
                traceback.print_exc(limit=0)
                time.sleep(5)
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()

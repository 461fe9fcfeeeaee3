"""Polars' threads do not survive a fork, and a child that waited for them would hang for ever."""

import os

from simfuse.errors import SimfuseError

_first_process: int | None = None


def refuse_if_forked() -> None:
    """Call it before work that needs Polars. The first call notes the process that has the threads."""
    global _first_process
    if _first_process is None:
        _first_process = os.getpid()
    elif _first_process != os.getpid():
        raise SimfuseError(
            "This process was forked from one that had used simfuse, and would hang. Load the model after the "
            'fork: use multiprocessing.get_context("spawn"), leave out gunicorn\'s --preload, or load it in '
            "Celery's worker_process_init. Processes that load one file share its memory."
        )

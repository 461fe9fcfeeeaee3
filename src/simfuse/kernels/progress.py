"""A progress bar on standard error, for work that a person at a terminal is waiting on."""

import sys
import time
from collections.abc import Iterator
from typing import TypeVar

Step = TypeVar("Step")

_QUIET_SECONDS = 0.5


def track(steps: Iterator[Step], total: int, label: str) -> Iterator[Step]:
    """Pass the steps through. Quick work shows nothing, and does not pay for importing Rich."""
    watched = sys.stderr is not None and sys.stderr.isatty()
    started = time.monotonic()
    done = 0
    for step in steps:
        yield step
        done += 1
        if watched and time.monotonic() - started > _QUIET_SECONDS:
            break
    else:
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(steps, total, completed=done, description=label)

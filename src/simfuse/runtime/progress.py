"""What a waiting person sees on standard error: progress bars, and that the first run is compiling."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

_QUIET_SECONDS = 0.5
_OBJECTS_PER_COLLECTION = (
    200_000  # the compiler makes so many that collecting as usual takes a tenth of its time
)


def track[Step](steps: Iterator[Step], total: int, label: str) -> Iterator[Step]:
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


def announce_compiling() -> AbstractContextManager[Any]:
    """Say once that kernels are being compiled, if any is not in the cache."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                gc.set_threshold(_OBJECTS_PER_COLLECTION)
                print(
                    "Compiling this step for this machine. It takes some seconds, the first time only.",
                    file=sys.stderr,
                )

        def on_end(self, _: Any) -> None:
            """Numba requires it."""

    listening: AbstractContextManager[Any] = event.install_listener("numba:compile", Announcer())
    return listening

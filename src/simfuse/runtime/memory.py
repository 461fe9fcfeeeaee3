"""Refuses a job that cannot fit, before it starts."""

from contextlib import suppress
from pathlib import Path

from simfuse.errors import SimfuseError

_ALWAYS_FITS = 100e6
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def require_memory(needed: float, job: str) -> None:
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise SimfuseError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free: "
            "use less data, smaller settings or a larger machine."
        )


def available_memory() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # not in a container, or one with no limit
        return min(free, int(_CONTAINER_LIMIT.read_text()) - int(psutil.Process().memory_info().rss))
    return free

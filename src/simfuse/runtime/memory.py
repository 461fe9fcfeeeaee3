"""Refuses a job that cannot fit, before it starts."""

from simfuse.errors import SimfuseError
from simfuse.runtime.machine import available_memory

_ALWAYS_FITS = 100e6


def require_memory(needed: float, job: str) -> None:
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise SimfuseError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free: "
            "use less data, smaller settings or a larger machine."
        )

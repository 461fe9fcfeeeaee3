"""The cores and the memory that this process may use, within any container's limits.

The libraries that read Linux's control groups look only at the top one, and so miss a systemd service's limits.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def core_count() -> int:
    return min(visible_cores(), _core_quota())


def visible_cores() -> int:
    return os.process_cpu_count() or 1


def available_memory() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    used: int = psutil.Process().memory_info().rss
    limits = [
        _numbers(group, name)
        for group in _groups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    ]
    return min([free, *(limit[0] - used for limit in limits if limit)])


@cache
def _core_quota() -> int:
    cores = [os.cpu_count() or 1]
    for group in _groups("cpu"):
        allowance = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if allowance and allowance[0] > 0:
            quota, period = allowance
            cores.append(math.ceil(quota / period))
    return min(cores)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in version 1 or 2."""
    with suppress(OSError):  # not Linux
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
                own = PurePosixPath(path.lstrip("/"))
                yield from (mount / group for group in (own, *own.parents))


def _numbers(group: Path, *files: str) -> list[int]:
    """Empty if a file is missing, or says that there is no limit."""
    try:
        return [int(word) for name in files for word in (group / name).read_text().split()]
    except OSError, ValueError:
        return []

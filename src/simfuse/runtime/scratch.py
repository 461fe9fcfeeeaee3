"""What keeps a kernel's fixed costs low: memory that is reused, and helpers that only kernels call."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

_thread = threading.local()


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Part of a kernel. It cannot allocate, so it counts no references, and compiles in half the time."""
    return register_jitable(_nrt=False, error_model="numpy")(function)


def zeros(size: int, dtype: type = np.float32) -> NDArray[Any]:
    """At least `size` zeros, which are this thread's own. The kernel that gets them must leave them zero.

    Fresh zeros for a large catalogue would take longer than one request's work.
    """
    kept: dict[Any, NDArray[Any]] = _thread.__dict__
    if dtype not in kept or len(kept[dtype]) < size:
        kept[dtype] = np.zeros(size, dtype)
    return kept[dtype]

"""The decorator that compiles a kernel, and the array types that kernels take.

Each kernel compiles once only if its arguments are always writable, contiguous and of the same dtypes.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from simfuse.runtime.compile_cache import KernelCache

Offsets = NDArray[np.int64]
Indices = NDArray[np.uint32]
Positions = NDArray[np.int32]  # like Indices, with -1 for "none"
Values = NDArray[np.float32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Whole = int | np.integer[Any]  # kernels widen an index, or make it unsigned, to get better machine code


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    return _compile(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose sums the compiler may reorder, which lets it vectorise a dot product."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable, so every run compiles
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)

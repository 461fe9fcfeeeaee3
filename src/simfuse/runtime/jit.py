"""The decorator that compiles a kernel, and the array types that kernels take.

Each kernel compiles once only if its arguments are always writable, contiguous and of the same dtypes.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

Offsets = NDArray[np.int64]
Indices = NDArray[np.uint32]
Positions = NDArray[np.int32]  # like Indices, with -1 for "none"
Values = NDArray[np.float32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Whole = int | np.integer[Any]  # kernels widen an index, or make it unsigned, to get better machine code

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums the compiler may reorder, which lets it vectorise a dot product."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile(function: Function, **options: Any) -> Function:
    # Numba's cache misses an edit to a helper in another file, so the helpers' text goes into its key.
    helpers = {
        f"{helper.py_func.__qualname__}{_checksum(helper.py_func.__code__.co_filename)}"
        for helper in function.__globals__.values()
        if is_jitted(helper) and helper.py_func.__module__ != function.__module__
    }
    function.__qualname__ += f"_{zlib.crc32(' '.join(sorted(helpers)).encode()):x}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder is writable, so every run compiles
        compiled.enable_caching()
    return cast(Function, compiled)


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())

"""Keeps BLAS to one thread for small work, where its idle threads would only spin on the cores that kernels need."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

# The limit holds for the whole process, and threadpoolctl lets only the thread that set it lift it.
_limiting = Lock()


@contextmanager
def one_thread() -> Iterator[None]:
    """A caller who comes while another holds the limit leaves it to that one."""
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries().limit(limits=1))
        yield


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

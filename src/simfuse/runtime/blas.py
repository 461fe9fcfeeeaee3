"""Keeps BLAS to one thread for small work, where its idle threads would only spin on the cores that kernels need."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

# The limit holds for the whole process, so the first caller in sets it and the last one out lifts it.
_lock, _limit, _callers = Lock(), ExitStack(), set[object]()


@contextmanager
def one_thread() -> Iterator[None]:
    with _lock:
        if not _callers:
            _limit.enter_context(_libraries().limit(limits=1))
        _callers.add(caller := object())
    try:
        yield
    finally:
        with _lock:
            _callers.remove(caller)
            if not _callers:
                _limit.close()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  # it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

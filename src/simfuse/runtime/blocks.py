"""What every executor does with blocks: runs one, and collects their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from operator import methodcaller
from typing import Any

inside_block: ContextVar[bool] = ContextVar("inside_block", default=False)


def run_block[Shared, Block, Result](
    task: Callable[[Shared, Block], Result], shared: Shared, block: Block
) -> Result:
    token = inside_block.set(True)
    try:
        return task(shared, block)
    finally:
        inside_block.reset(token)


def in_order(
    futures: Iterable[Any], ahead: int, wait: Callable[[Any], Any] = methodcaller("result")
) -> Iterator[Any]:
    """The futures' results, with only `ahead` submitted early, so that memory stays bounded."""
    pending: deque[Any] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) > ahead:
                yield wait(pending.popleft())
        while pending:
            yield wait(pending.popleft())
    finally:
        for future in pending:
            future.cancel()

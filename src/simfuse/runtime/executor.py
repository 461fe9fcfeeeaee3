"""Runs a task over blocks, on threads or on a Dask cluster, and streams the results in order.

A task is a module-level function `task(shared, block)` that returns arrays and writes nothing shared.
Blocks never depend on the thread count, so neither do results.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from threading import Event
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from simfuse.errors import SimfuseError, option
from simfuse.runtime.blocks import in_order, inside_block, run_block
from simfuse.runtime.machine import core_count as core_count
from simfuse.runtime.machine import visible_cores
from simfuse.runtime.progress import track


class Executor(Protocol):
    def map[Shared, Block, Result](
        self, task: Callable[[Shared, Block], Result], shared: Shared, blocks: Sequence[Block]
    ) -> Iterator[Result]: ...


@dataclass(frozen=True)
class Threads:
    count: int

    def map[Shared, Block, Result](
        self, task: Callable[[Shared, Block], Result], shared: Shared, blocks: Sequence[Block]
    ) -> Iterator[Result]:
        pool = _pool(self.count)
        return in_order((pool.submit(run_block, task, shared, block) for block in blocks), 4 * self.count)


_chosen: ContextVar[Executor | None] = ContextVar("executor", default=None)
# Set in the second job of `together`.
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def map_blocks[Shared, Block, Result](
    task: Callable[[Shared, Block], Result],
    shared: Shared,
    blocks: Sequence[Block],
    label: str = "Working",
) -> Iterator[Result]:
    """`task(shared, block)` for each block, in order. Inside another task it is a plain loop."""
    if len(blocks) <= 1 or inside_block.get():
        return (task(shared, block) for block in blocks)
    executor = _chosen.get() or Threads(core_count())
    results, abandoned = executor.map(task, shared, blocks), _abandoned.get()
    return track(results, len(blocks), label) if abandoned is None else _until(abandoned, results)


def together[First, Second](first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Two jobs at once, so that one's blocks fill the cores that the other's serial steps leave idle."""
    executor = _chosen.get() or Threads(core_count())
    if not isinstance(executor, Threads) or executor.count == 1 or inside_block.get():
        return first(), second()
    context, abandoned = copy_context(), Event()
    context.run(_abandoned.set, abandoned)
    with ThreadPoolExecutor(1) as aside:
        future = aside.submit(context.run, second)
        try:
            return first(), future.result()
        finally:
            abandoned.set()  # after Ctrl-C or an error, the second job stops at its next block


def _until[Result](abandoned: Event, results: Iterator[Result]) -> Iterator[Result]:
    for result in results:
        if abandoned.is_set():
            raise CancelledError
        yield result


def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


def blocks_of(count: int, size: int) -> list[slice]:
    """`count` rows in blocks of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def blocks_by_cost(costs: NDArray[Any], budget: float) -> list[slice]:
    """Consecutive rows in blocks that each cost about `budget`."""
    if len(costs) == 0:
        return []
    spent = np.cumsum(costs, dtype=np.float64) - costs
    edges = [0, *(np.flatnonzero(np.diff(spent // budget)) + 1).tolist(), len(costs)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


@contextmanager
def using(threads: int | None = None, cluster: Any = None) -> Iterator[None]:
    """Run the enclosed work on this many threads, or on a Dask client or scheduler address."""
    if threads is None and _chosen.get() is None and core_count() < visible_cores():
        threads = core_count()  # BLAS knows nothing of a container's quota
    with ExitStack() as stack:
        if threads is not None:
            import scipy.linalg  # noqa: F401  # a library that loads later would escape the limit
            from threadpoolctl import threadpool_limits

            if not isinstance(threads, int) or threads < 1:
                raise SimfuseError(f"{option('threads')} must be a whole number from 1, not {threads!r}.")
            stack.enter_context(threadpool_limits(threads))
            stack.callback(_chosen.reset, _chosen.set(Threads(threads)))
        if cluster is not None:
            from simfuse.runtime.cluster import connect

            stack.callback(_chosen.reset, _chosen.set(stack.enter_context(connect(cluster))))
        yield


def thread_count() -> int:
    """How many threads work on this machine may use."""
    executor = _chosen.get()
    return executor.count if isinstance(executor, Threads) else core_count()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="simfuse")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a pool's threads do not survive a fork

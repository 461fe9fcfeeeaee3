"""Questions are answered in threads, so that a slow one does not stall the quick ones."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from simfuse.serve.live import Live

Ask = Callable[..., Awaitable[Any]]  # takes a function of a `View`, and its other arguments

_QUERY_THREADS = 8


def asker(live: Live) -> Ask:
    threads = ThreadPoolExecutor(_QUERY_THREADS, "query")

    async def ask(answer: Callable[..., Any], *arguments: Any) -> Any:
        view = await live.view()
        return await asyncio.get_running_loop().run_in_executor(threads, answer, view, *arguments)

    return ask

"""The executor that runs blocks on Dask workers.

Shared arrays travel as worker plugins, named by their content. The scheduler hands a plugin once to every worker,
also to one that joins later, so killing a worker loses nothing but its unfinished blocks.
"""

import io
import pickle
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from simfuse.errors import SimfuseError, require_extra
from simfuse.runtime.executor import Block, Result, Shared, in_order, run_block

require_extra("cluster", "distributed")

import cloudpickle  # noqa: E402
from distributed import Client, WorkerPlugin, get_worker  # noqa: E402

_OWN_PARCEL_BYTES = 2**18  # a smaller array is not worth a message of its own
_CONNECT_SECONDS = 10


class _Parcel(WorkerPlugin):
    def __init__(self, contents: Any) -> None:
        self.contents = contents

    @cached_property
    def job(self) -> Any:
        """On a worker: the pickled task and shared value, with their arrays put back."""
        unpickler = _Unpickler(io.BytesIO(self.contents))
        return unpickler.load()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return _parcel(name).contents


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._prefix = f"simfuse-{uuid.uuid4().hex}"
        self._sent: dict[str, weakref.ref[Any]] = {}

    def map(
        self, task: Callable[[Shared, Block], Result], shared: Shared, blocks: Sequence[Block]
    ) -> Iterator[Result]:
        job = f"{self._prefix}-{uuid.uuid4().hex}"
        self.client.register_plugin(
            _Parcel(pickled := np.frombuffer(self._pickled((task, shared)), np.uint8)), job
        )
        self._sent[job] = weakref.ref(pickled)
        self.release([name for name, array in self._sent.items() if array() is None])
        futures = (self.client.submit(_run, job, block, pure=False) for block in blocks)
        yield from in_order(futures, 8 * max(1, sum(self.client.nthreads().values())))

    def release(self, names: list[str] | None = None) -> None:
        """Free these parcels on the workers, or all of them."""
        for name in list(self._sent) if names is None else names:
            self.client.unregister_worker_plugin(name)
            del self._sent[name]

    def _pickled(self, value: Any) -> bytes:
        send = self._send

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> str | None:
                large = type(part) is np.ndarray and part.dtype != object and part.nbytes >= _OWN_PARCEL_BYTES
                return send(part) if large else None

        Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def _send(self, array: Any) -> str:
        packed = np.ascontiguousarray(array)
        name = f"{self._prefix}-{array.dtype}{array.shape}-{xxhash.xxh3_128_hexdigest(packed.data)}"
        if name not in self._sent:
            self.client.register_plugin(_Parcel(packed), name)
        self._sent[name] = weakref.ref(array)
        return name


@contextmanager
def connect(cluster: Any) -> Iterator[Cluster]:
    """From a Dask client, which is left open, or from a scheduler's address."""
    with ExitStack() as stack:
        client = cluster
        if not isinstance(client, Client):
            try:
                client = stack.enter_context(Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError, TypeError) as error:
                raise SimfuseError(
                    f"No Dask scheduler answers at {cluster}: start one with `dask scheduler`."
                ) from error
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise SimfuseError(
                "The Dask cluster has no workers: start one with `dask worker ADDRESS`."
            ) from error
        executor = Cluster(client)
        stack.callback(executor.release)
        yield executor


def _parcel(name: str) -> Any:
    return get_worker().plugins[name]


def _run(job: str, block: Any) -> Any:
    task, shared = _parcel(job).job
    return run_block(task, shared, block)

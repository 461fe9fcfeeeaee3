"""The executor that runs blocks on Dask workers.

An array of a model file is mapped by the workers, if they all see that file. Any other large array travels in
parcels: worker plugins, named by their content. The scheduler hands a plugin once to every worker, also to one that
joins later, so killing a worker loses nothing but its unfinished blocks.
"""

import asyncio
import io
import pickle
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from simfuse.errors import SimfuseError, require_extra
from simfuse.runtime.blocks import in_order, run_block

require_extra("cluster", "distributed")

import cloudpickle  # noqa: E402
from distributed import Client, Future, SchedulerPlugin, WorkerPlugin, get_worker  # noqa: E402

_SMALL_ARRAY_BYTES = 2**18  # not worth a message of its own
_PARCEL_BYTES = 2**28  # one of Dask's messages holds at most 4 GiB
_FILE_START_BYTES = 2**20  # a model file starts with the checksums of all its arrays
_WAIT_SECONDS = 10
_BLOCKS_AHEAD_PER_THREAD = 8

_joining = Lock()  # a worker has several threads


class _Mapped(NamedTuple):
    """Where a worker finds an array in a file."""

    path: str
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def array(self) -> NDArray[Any]:
        return np.memmap(self.path, self.dtype, "c", self.offset, self.shape).view(np.ndarray)


class _Sent(NamedTuple):
    """Where a worker finds an array among its parcels."""

    parcels: list[str]
    dtype: str
    shape: tuple[int, ...]

    def array(self) -> NDArray[Any]:
        parcels = [_plugin(name) for name in self.parcels]
        with _joining:
            if parcels[0].whole is None:
                whole = np.concatenate([parcel.contents for parcel in parcels])
                parcels[0].whole = whole.view(self.dtype).reshape(self.shape)
                for parcel in parcels:  # so that the bytes are held once
                    parcel.contents = None
        array: NDArray[Any] = parcels[0].whole
        return array


class _Parcel(WorkerPlugin):
    def __init__(self, contents: NDArray[np.uint8]) -> None:
        self.contents = contents
        self.whole: NDArray[Any] | None = None  # on a worker: the array that this is the first part of


class _Job(WorkerPlugin):
    def __init__(self, pickled: _Sent) -> None:
        self.pickled = pickled

    @cached_property
    def task_and_shared(self) -> Any:
        return _Unpickler(io.BytesIO(self.pickled.array().data)).load()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, place: _Mapped | _Sent) -> NDArray[Any]:
        return place.array()


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._prefix = f"simfuse-{uuid.uuid4().hex}"
        self._plugins: dict[
            str, weakref.ref[Any]
        ] = {}  # each stays on the workers while its array lives here
        self._seen_by_workers: dict[tuple[str, str], bool] = {}
        client.register_plugin(_cleaner(client.id, self._prefix), self._prefix)

    def map[Shared, Block, Result](
        self, task: Callable[[Shared, Block], Result], shared: Shared, blocks: Sequence[Block]
    ) -> Iterator[Result]:
        pickled = np.frombuffer(self._pickled((task, shared)), np.uint8)
        job = f"{self._prefix}-{uuid.uuid4().hex}"
        self.client.register_plugin(_Job(self._send(pickled)), job)
        self._plugins[job] = weakref.ref(pickled)
        self._release([name for name, array in self._plugins.items() if array() is None])
        futures = (self.client.submit(_run, job, block, pure=False) for block in blocks)
        threads = max(1, sum(self.client.nthreads().values()))
        yield from in_order(futures, _BLOCKS_AHEAD_PER_THREAD * threads, self._result)

    def close(self) -> None:
        self._release(list(self._plugins))
        self.client.unregister_scheduler_plugin(self._prefix)

    def _result[Result](self, future: Future[Result]) -> Result:
        while not future.done():
            try:
                future.exception(_WAIT_SECONDS)
            except TimeoutError:
                require_workers(self.client)
        return future.result()

    def _release(self, names: list[str]) -> None:
        for name in names:
            self.client.unregister_worker_plugin(name)
            del self._plugins[name]

    def _pickled(self, value: Any) -> bytes:
        cluster = self

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> _Mapped | _Sent | None:
                if type(part) is not np.ndarray or part.dtype == object or part.nbytes < _SMALL_ARRAY_BYTES:
                    return None
                return cluster._in_shared_file(part) or cluster._send(part)

        Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()

    def _in_shared_file(self, array: NDArray[Any]) -> _Mapped | None:
        mapping: Any = array
        while isinstance(mapping.base, np.ndarray):
            mapping = mapping.base
        if not (isinstance(mapping, np.memmap) and mapping.offset == 0 and array.flags.c_contiguous):
            return None
        file = str(mapping.filename), xxhash.xxh3_128_hexdigest(mapping[:_FILE_START_BYTES].data)
        if file not in self._seen_by_workers:
            self._seen_by_workers[file] = all(self.client.run(_sees_file, *file).values())
        offset = array.ctypes.data - mapping.ctypes.data
        return _Mapped(file[0], offset, array.dtype.str, array.shape) if self._seen_by_workers[file] else None

    def _send(self, array: NDArray[Any]) -> _Sent:
        contents = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        label = f"{self._prefix}-{array.dtype}{array.shape}-{xxhash.xxh3_128_hexdigest(contents.data)}"
        names = []
        for start in range(0, len(contents), _PARCEL_BYTES):
            names.append(name := f"{label}-{start}")
            if name not in self._plugins:
                self.client.register_plugin(_Parcel(contents[start : start + _PARCEL_BYTES]), name)
            self._plugins[name] = weakref.ref(array)
        return _Sent(names, array.dtype.str, array.shape)


@contextmanager
def connect(cluster: Any) -> Iterator[Cluster]:
    """From a Dask client, which is left open, or from a scheduler's address."""
    with ExitStack() as stack:
        client = cluster
        if not isinstance(client, Client):
            try:
                client = stack.enter_context(Client(cluster, timeout=_WAIT_SECONDS, set_as_default=False))
            except (OSError, ValueError, TypeError) as error:
                raise SimfuseError(
                    f"No Dask scheduler answers at {cluster}: start one with `dask scheduler`."
                ) from error
        require_workers(client)
        executor = Cluster(client)
        stack.callback(executor.close)
        yield executor


def require_workers(client: Client) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError as error:
        raise SimfuseError(
            "The Dask cluster has no workers: start one with `dask worker ADDRESS`."
        ) from error


def _cleaner(owner: str, prefix: str) -> SchedulerPlugin:
    """Takes a client's plugins off the workers if it dies, since they would outlive it."""

    class Cleaner(SchedulerPlugin):  # local, so that it is sent whole to a scheduler that lacks simfuse
        def remove_client(self, scheduler: Any, client: str) -> None:
            if client == owner:
                names = [name for name in scheduler.worker_plugins if name.startswith(prefix)]
                self.removals = asyncio.gather(
                    *(scheduler.unregister_worker_plugin(None, name) for name in names)
                )
                scheduler.remove_plugin(prefix)

    return Cleaner()


def _sees_file(path: str, digest: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            return xxhash.xxh3_128_hexdigest(file.read(_FILE_START_BYTES)) == digest
    except OSError:
        return False


def _plugin(name: str) -> Any:
    return get_worker().plugins[name]


def _run(job: str, block: Any) -> Any:
    task, shared = _plugin(job).task_and_shared
    return run_block(task, shared, block)

"""How time and memory grow, on simulated data: `python -m benchmarks.size [TABLE ...]`.

SIMFUSE_SIZES lists the sizes. 100M takes some minutes, 8 GB of memory and 6 GB of disk.
"""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.generate import cached, count_of
from benchmarks.markdown import Rows, print_tables, seconds
from benchmarks.processes import Cost, simfuse

SIZES = os.environ.get("SIMFUSE_SIZES", "1M 10M").split()
CLASSICAL_SIZES = {"item-knn": ["1M", "10M"], "user-knn": ["300K", "3M"], "sf2": ["100K", "1M"]}
WARM_UP = "1M"  # a first run compiles


def growth() -> Rows:
    """`fit` from a CSV file and `recommend --all` to a CSV file, with the default model, as whole processes."""
    _fit_and_list(WARM_UP)
    for size in SIZES:
        yield {"ratings": size} | _fit_and_list(size)


def timed() -> Rows:
    """The same for clicks with times."""
    _fit_and_list(WARM_UP, timed=True)
    for size in SIZES:
        yield {"events": size} | _fit_and_list(size, timed=True)


def classical() -> Rows:
    """The same for the neighbour models."""
    for model, sizes in CLASSICAL_SIZES.items():
        _fit_and_list(sizes[0], "--model", model)
        for size in sizes:
            yield {"model": f"`{model}`", "ratings": size} | _fit_and_list(size, "--model", model)


def cluster() -> Rows:
    """Lists for everyone as a folder of Parquet parts: on threads, and on one-thread Dask workers on the same cores."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.simfuse")
        simfuse("fit", cached(count_of(SIZES[-1])), "-o", model)

        def lists(*running: object) -> str:
            output = tempfile.mkdtemp(dir=folder)
            return seconds(simfuse("recommend", model, "--all", "-o", output, *running).seconds)

        for count in 1, 2:
            with _workers(count) as address:
                simfuse("recommend", model, "--all", "-n", 1, "--cluster", address)  # they load their kernels
                on_workers = lists("--cluster", address)
            yield {
                "ratings": SIZES[-1],
                "count": count,
                "threads": lists("--threads", count),
                "workers": on_workers,
            }


@contextmanager
def _workers(count: int) -> Iterator[str]:
    """The address of a scheduler on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", Path(sys.executable).with_name("dask")
    on_loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker = ["worker", address, "--nthreads=1", "--no-nanny", "--memory-limit=0"]
    with ExitStack() as stack:
        for arguments in [["scheduler", f"--port={port}"], *[worker] * count]:
            process = stack.enter_context(
                subprocess.Popen([dask, *arguments, *on_loopback], stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        yield address


def _fit_and_list(size: str, *options: str, timed: bool = False) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.simfuse")
        fitted = simfuse("fit", cached(count_of(size), timed=timed), "-o", model, *options)
        listed = simfuse("recommend", model, "--all", "-o", Path(folder, "lists.csv"))
        return {
            "fit": _cost(fitted),
            "model file": f"{model.stat().st_size / 1e6:,.0f} MB",
            "lists": _cost(listed),
        }


def _cost(cost: Cost) -> str:
    return f"{seconds(cost.seconds)}, {cost.gigabytes:.2f} GB"


if __name__ == "__main__":
    print_tables(growth, timed, classical, cluster)

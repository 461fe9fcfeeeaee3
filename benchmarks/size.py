"""How time and memory grow, on simulated ratings: `python -m benchmarks.size [TABLE ...]`.

SIMFUSE_SIZES lists the sizes. 100M takes seven minutes, 8 GB of memory and 6 GB of disk.
"""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.generate import cached, count_of
from benchmarks.markdown import Rows, print_tables, seconds
from benchmarks.processes import Cost, simfuse

SIZES = os.environ.get("SIMFUSE_SIZES", "1M 10M").split()


def growth() -> Rows:
    """`fit` from a CSV file and `recommend --all` to a CSV file, with the default model, as whole processes."""
    _fit_and_list("1M")  # compiles
    for size in SIZES:
        yield {"ratings": size} | _fit_and_list(size)


def classical() -> Rows:
    """The same for the neighbour models."""
    for model, sizes in {
        "item-knn": ["1M", "10M"],
        "user-knn": ["300K", "3M"],
        "sf2": ["100K", "1M"],
    }.items():
        _fit_and_list("100K", "--model", model)
        for size in sizes:
            yield {"model": f"`{model}`", "ratings": size} | _fit_and_list(size, "--model", model)


def cluster() -> Rows:
    """Two local threads, and two one-thread Dask workers on the same cores. Memory is the client's."""
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
        spare.close()
        address, dask = f"tcp://127.0.0.1:{port}", Path(sys.executable).with_name("dask")
        worker = ["worker", address, "--nthreads=1", "--no-nanny", "--host=127.0.0.1"]
        for arguments in ["scheduler", "--host=127.0.0.1", f"--port={port}"], worker, worker:
            process = stack.enter_context(
                subprocess.Popen([dask, *arguments, "--no-dashboard"], stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        _fit_and_list("1M", running=["--cluster", address])
        for size in "1M", "10M":
            for where, running in ("threads", []), ("cluster", ["--cluster", address]):
                yield {"ratings": size, "on": where} | _fit_and_list(size, running=running)


def _fit_and_list(size: str, *options: str, running=()) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.simfuse")
        fitted = simfuse("fit", cached(count_of(size)), "-o", model, *options, *running)
        listed = simfuse("recommend", model, "--all", "-o", Path(folder, "lists.csv"), *running)
        return {
            "fit": _cost(fitted),
            "model file": f"{model.stat().st_size / 1e6:,.0f} MB",
            "lists": _cost(listed),
        }


def _cost(cost: Cost) -> str:
    return f"{seconds(cost.seconds)}, {cost.gigabytes:.2f} GB"


if __name__ == "__main__":
    print_tables(growth, classical, cluster)

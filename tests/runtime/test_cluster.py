"""Against a real scheduler and two workers on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import simfuse as sf
from simfuse.runtime.executor import map_blocks, using

distributed = pytest.importorskip("distributed")

DASK = [sys.executable, "-m", "dask"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def running(*command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    address = ["--scheduler-file", str(folder / "scheduler.json")]
    worker = [
        *DASK,
        "worker",
        *address,
        *ON_LOOPBACK,
        "--nthreads",
        "1",
        "--no-nanny",
        "--local-directory",
        str(folder),
    ]
    with (
        running(*DASK, "scheduler", *address, *ON_LOOPBACK, "--port", "0"),
        running(*worker) as first,
        running(*worker),
        distributed.Client(scheduler_file=address[1], timeout=120, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        yield client, first


@pytest.fixture(scope="module")
def ratings():
    random = np.random.default_rng(0)
    users, items = random.integers(0, 3000, 200_000), (400 * random.random(200_000) ** 2).astype(int)
    return sf.read(pl.DataFrame({"user": users, "item": items, "rating": (users * items % 7 % 5) + 1}))


def same(left, right):
    assert_frame_equal(left, right, rel_tol=1e-4, abs_tol=1e-5)


@pytest.mark.parametrize("model", ["learned-fusion", "item-knn"])
def test_fit_and_lists_equal_the_local_ones(cluster, ratings, model):
    client, _ = cluster
    same(
        sf.fit(ratings, model, cluster=client).recommend_all(cluster=client),
        sf.fit(ratings, model).recommend_all(),
    )
    assert not any(
        "simfuse" in name
        for names in client.run(lambda dask_worker: list(dask_worker.plugins)).values()
        for name in names
    )


def test_tune_equals_the_local_one(cluster, ratings):
    remote, local = (
        sf.tune(sf.ItemKNN(), ratings, trials=3, cluster=chosen) for chosen in (cluster[0], None)
    )
    same(pl.DataFrame(remote), pl.DataFrame(local))


def test_the_command_line_takes_an_address(cluster, ratings, run, tmp_path):
    sf.fit(ratings, "item-knn").save(tmp_path / "model")
    command = "recommend", tmp_path / "model", "--all", "--format", "json"
    remote = run(*command, "--cluster", cluster[0].scheduler.address)
    assert json.loads(remote.out) == json.loads(run(*command).out)


def test_an_array_goes_to_each_worker_once(cluster):
    def where_it_is(shared, _):
        time.sleep(0.02)
        return os.getpid(), id(shared["matrix"]), shared["matrix"].flags.writeable

    matrix = np.arange(1e6)
    with using(cluster=cluster[0]):
        copies = {
            copy
            for step in range(3)
            for copy in map_blocks(where_it_is, {"matrix": matrix, "step": step}, range(20))
        }
    assert len(copies) == len({process for process, *_ in copies} - {os.getpid()}) == 2
    assert all(writable for *_, writable in copies)


def test_a_worker_killed_midway_loses_nothing(cluster, ratings, monkeypatch):
    client, worker = cluster
    monkeypatch.setattr(sf.ItemKNN, "lists_per_block", 50)
    model = sf.fit(ratings, "item-knn")
    with using(cluster=client):
        batches = model.stream_lists()
        first = next(batches)
        worker.kill()
        same(pl.concat([first, *batches]), model.recommend_all(threads=1))
    assert len(client.nthreads()) == 1

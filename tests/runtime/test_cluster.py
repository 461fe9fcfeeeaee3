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
    assert plugins_of_simfuse(client) == []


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


def plugins_of_simfuse(client):
    found = client.run(lambda dask_worker: list(dask_worker.plugins))
    return [name for names in found.values() for name in names if "simfuse" in name]


def test_an_array_larger_than_a_message_arrives_whole(cluster, monkeypatch):
    monkeypatch.setattr("simfuse.runtime.cluster._PARCEL_BYTES", 300_001)
    matrix = np.arange(200_000.0).reshape(4, -1)
    with using(cluster=cluster[0]):
        rows = list(map_blocks(lambda shared, row: shared[row], matrix, range(4)))
    assert np.array_equal(rows, matrix)


def test_workers_map_a_file_that_they_see_and_are_sent_one_that_has_changed(cluster, tmp_path):
    def total(shared, _):
        return shared.sum(), isinstance(shared.base, np.memmap)

    np.arange(100_000).tofile(path := tmp_path / "arrays")
    mapped = np.memmap(path, np.uint8, "c").view(np.ndarray)[80:].view(np.int64)
    with using(cluster=cluster[0]):
        assert set(map_blocks(total, mapped, range(4))) == {(mapped.sum(), True)}
    path.unlink()
    np.zeros(100_000).tofile(path)
    with using(cluster=cluster[0]):
        assert set(map_blocks(total, mapped, range(4))) == {(mapped.sum(), False)}


def test_a_dead_client_leaves_nothing_on_the_workers(cluster):
    client = cluster[0]
    script = """
import sys, time, numpy
from simfuse.runtime.executor import map_blocks, using
with using(cluster=sys.argv[1]):
    for _ in map_blocks(lambda *_: 0, numpy.ones(100_000), range(4)):
        print(flush=True), time.sleep(600)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script, client.scheduler.address], stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        held = plugins_of_simfuse(client)
        other.kill()
    deadline = time.monotonic() + 60
    while plugins_of_simfuse(client) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert held
    assert plugins_of_simfuse(client) == []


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


def test_losing_every_worker_is_an_error_and_no_hang(cluster, monkeypatch):
    monkeypatch.setattr("simfuse.runtime.cluster._WAIT_SECONDS", 0.5)
    with pytest.raises(sf.SimfuseError, match="no workers"), using(cluster=cluster[0]):
        list(map_blocks(lambda *_: os._exit(1), None, range(2)))
    with pytest.raises(sf.SimfuseError, match="no workers"), using(cluster=cluster[0]):
        pass

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from simfuse import SimfuseError
from simfuse.runtime import blas, progress
from simfuse.runtime.executor import blocks_by_cost, map_blocks, together, using


def _slower_when_earlier(_, block):
    time.sleep(0.002 * (8 - block))
    return block, threading.get_ident()


def test_results_stream_in_order_on_the_threads_asked_for():
    for threads in (1, 3):
        with using(threads):
            blocks, workers = zip(*map_blocks(_slower_when_earlier, None, range(8)), strict=True)
        assert blocks == tuple(range(8))
        assert len(set(workers)) <= threads


def test_stopping_early_leaves_the_rest_undone():
    started = []
    with using(2):
        results = map_blocks(lambda _, block: started.append(block), None, range(10_000))
        next(results)
        results.close()
    assert len(started) < 20


def test_a_task_may_map_blocks_itself():
    def outer(_, block):
        return sum(map_blocks(lambda factor, inner: factor * inner, block, range(4)))

    with using(1):
        assert list(map_blocks(outer, None, range(3))) == [0, 6, 12]


def test_blocks_by_cost_cover_every_row_once():
    blocks = blocks_by_cost(np.array([1, 1, 50, 1, 1, 9, 1]), 10)
    assert [(block.start, block.stop) for block in blocks] == [(0, 3), (3, 6), (6, 7)]


def test_bad_thread_count():
    with pytest.raises(SimfuseError, match="threads"), using(0):
        pass


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_in_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    assert list(progress.track(iter(range(5)), 5, "Counting")) == list(range(5))
    assert ("Counting" in screen.getvalue()) == terminal


def _blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_follows_the_threads_and_is_given_back():
    with using(2):
        with blas.one_thread(), blas.one_thread():
            assert _blas_threads() == {1}
        assert _blas_threads() == {2}


@pytest.mark.parametrize("leaving", [(0, 1), (1, 0)])
def test_blas_is_given_back_whichever_thread_leaves_first(leaving):
    before, limits = _blas_threads(), [blas.one_thread(), blas.one_thread()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads = first, second
        for thread, limit in zip(threads, limits, strict=True):
            thread.submit(limit.__enter__).result()
        assert _blas_threads() == {1}
        for place in leaving:
            threads[place].submit(limits[place].__exit__, None, None, None).result()
        assert _blas_threads() == before
        with using(2):
            assert _blas_threads() == {2}


def test_two_jobs_run_together_only_where_threads_allow():
    for threads in (1, 2):
        with using(threads):
            assert len(set(together(threading.get_ident, threading.get_ident))) == threads


def test_the_second_job_stops_when_the_first_is_interrupted():
    done, begun = [], threading.Event()

    def interrupted():
        begun.wait()
        raise KeyboardInterrupt

    def long():
        for result in map_blocks(lambda *_: time.sleep(0.01), None, range(1000)):
            done.append(result)
            begun.set()

    with using(2), pytest.raises(KeyboardInterrupt):
        together(interrupted, long)
    assert len(done) < 1000

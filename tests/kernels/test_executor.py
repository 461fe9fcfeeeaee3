import io
import threading
import time

import numpy as np
import pytest

from simfuse import SimfuseError
from simfuse.kernels import progress
from simfuse.kernels.executor import blocks_by_cost, map_blocks, using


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

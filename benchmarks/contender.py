"""One side of a timing, in a process of its own, which may be in the peers' environment.

A job is a function that prepares its input and returns the work to time. The work returns what it computed,
or a function that turns that into an array, so that checking is not timed.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

ROUNDS = 3
LONG_SECONDS = 3  # work that takes longer needs neither a warm-up nor repeats


class Timing(NamedTuple):
    seconds: float
    gigabytes: float  # the peak of the whole process
    answer: np.ndarray


def race(*jobs: tuple) -> list[Timing]:
    """Each job is `("ours.name" or "theirs.name", arguments...)`. They take turns; a time is a median."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sides = [stack.enter_context(_start(job, folder / f"{at}.npy")) for at, job in enumerate(jobs)]
        for side in sides:
            side.stdout.readline()
        runs = [[_run(side)] for side in sides]
        for _ in range(ROUNDS):
            for job, side, done in zip(jobs, sides, runs, strict=True):
                may_have_compiled = len(done) == 1 and job[0].startswith("ours.")
                if done[-1][0] < LONG_SECONDS or may_have_compiled:
                    done.append(_run(side))
        return [
            Timing(median(run[0] for run in done[1:] or done), done[0][1], np.load(folder / f"{at}.npy"))
            for at, done in enumerate(runs)
        ]


def peak_gigabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024e-9


def _start(job: tuple, answer: Path) -> subprocess.Popen:
    python = sys.executable if job[0].startswith("ours.") else os.environ["SIMFUSE_PEERS_PYTHON"]
    command = [python, "-m", "benchmarks.contender", json.dumps(job), str(answer)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _run(side: subprocess.Popen) -> list[float]:
    time.sleep(0.15)  # the other side's OpenMP and BLAS threads spin for a while after their work
    print(file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    name, *arguments = json.loads(sys.argv[1])
    module, function = name.split(".")
    work = getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)
    print("ready", file=replies, flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        answer = work()
        reply = [time.perf_counter() - started, peak_gigabytes()]
        if not Path(sys.argv[2]).exists():
            np.save(sys.argv[2], answer() if callable(answer) else answer)
        del answer
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()

"""Runs the `simfuse` command as a user would, and measures the whole process."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-9)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak, with the mapped pages of a model file


def simfuse(*arguments: object, **environment: str) -> Cost:
    command = [
        sys.executable,
        "-c",
        _LAUNCHER,
        Path(sys.executable).with_name("simfuse"),
        *map(str, arguments),
    ]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert finished.returncode == 0, finished.stderr
    return Cost(*map(float, finished.stdout.split()))

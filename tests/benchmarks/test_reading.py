import os
import subprocess
import sys
from pathlib import Path


def test_the_reading_benchmark_runs(tmp_path):
    command = [
        sys.executable,
        "-m",
        "benchmarks.reading",
        "20000",
        "--repeats=1",
        "--ids=text",
        "--layout=folder",
    ]
    environment = os.environ | {"SIMFUSE_CACHE": str(tmp_path)}
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment, text=True)
    assert printed.splitlines()[1].startswith("text,folder,")

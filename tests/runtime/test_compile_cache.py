"""A kernel of a few lines, in a copy of the runtime, so that its source can be changed."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from simfuse import runtime
from simfuse.runtime.compile_cache import _CheckedFiles
from simfuse.runtime.jit import kernel

KERNEL = """
from simfuse.middle import FACTOR
from simfuse.runtime.jit import kernel

@kernel
def scaled(number):
    return FACTOR * number
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "simfuse"
    shutil.copytree(Path(runtime.__file__).parent, folder / "runtime")
    files = {"__init__": "", "scaling": KERNEL, "middle": "from simfuse.constants import FACTOR"}
    for name, text in (files | {"constants": "FACTOR = 2"}).items():
        (folder / f"{name}.py").write_text(text)
    return folder


def answer_and_cache_hits(package):
    script = "from simfuse.scaling import scaled; print(scaled(10), len(scaled.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    printed = subprocess.check_output([sys.executable, "-Bc", script], cwd=package.parent, env=environment)
    return [int(word) for word in printed.split()]


def test_the_cache_is_used_until_an_imported_constant_changes(package):
    assert answer_and_cache_hits(package) == [20, 0]
    assert answer_and_cache_hits(package) == [20, 1]
    (package / "constants.py").write_text("FACTOR = 3")
    assert answer_and_cache_hits(package) == [30, 0]


def test_damaged_files_are_compiled_again(package):
    answer_and_cache_hits(package)
    for suffix in "nbc", "nbi":
        (path,) = package.parent.rglob(f"*.{suffix}")
        stored = path.read_bytes()
        path.write_bytes(stored[:40] + bytes(len(stored) - 40))
        assert answer_and_cache_hits(package) == [20, 0]
    assert answer_and_cache_hits(package) == [20, 1]


def test_a_full_disk_stops_nothing(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(_CheckedFiles, "_open_for_write", full)
    assert kernel(lambda number: number + 1)(1) == 2

import os
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

from simfuse.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets."""
    folder = os.environ.get("SIMFUSE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SIMFUSE_DATA does not name the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture
def run(capfd):
    """Runs `simfuse ARGUMENTS` in this process, and gives its `code`, `out`, `err` and, for CSV, `frame`."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Finished(stopped.value.code, *capfd.readouterr())

    return run


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def frame(self):
        assert self.code == 0, self.err
        return pl.read_csv(self.out.encode())

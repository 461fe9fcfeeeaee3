import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.paper.measurements import Measurements


@pytest.fixture(scope="package")
def simulated():
    """60 users of two tastes, on 50 items of falling popularity."""
    random = np.random.default_rng(0)
    taste, quality = random.normal(size=(2, 50))
    rows = [
        (
            user,
            int(item),
            round(np.clip(3 + quality[item] / 2 + (-1) ** user * taste[item] + random.normal() / 2, 1, 5)),
        )
        for user in range(60)
        for item in np.argsort(np.arange(50) + random.normal(size=50) * 12)[:26]
    ]
    return pl.DataFrame(rows, ["user", "item", "rating"], orient="row")


@pytest.fixture(scope="package")
def results(simulated):
    return Measurements.measure(sf.read(simulated), seeds=2)

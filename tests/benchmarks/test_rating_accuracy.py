import numpy as np
import pytest

import simfuse as sf
from benchmarks import rating_accuracy
from simfuse.measures.splits import Holdout, at_random
from tests.samples import films


@pytest.mark.parametrize("table", rating_accuracy.TABLES)
def test_each_table_runs_on_a_tiny_input(table, monkeypatch):
    ratings = sf.read(films().with_columns(time=np.arange(len(films()))))
    split = Holdout.of(ratings, at_random(ratings, 0.2, seed=0))
    monkeypatch.setattr(rating_accuracy, "holdout", lambda _: split)
    monkeypatch.delenv("SIMFUSE_PEERS_PYTHON", raising=False)
    row = next(table())
    assert np.isfinite([value for value in row.values() if isinstance(value, float)]).all()
    assert len(row) > 1

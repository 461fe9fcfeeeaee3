"""The benchmarks of list accuracy run on tiny simulated data, so that a change cannot break them unseen."""

import gzip

import numpy as np
import polars as pl
import pytest

from benchmarks import future_accuracy, list_accuracy


@pytest.fixture(autouse=True)
def tiny(monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    users = np.arange(900) // 10
    items = (random.integers(40, size=90)[users] + np.arange(900) % 10) % 40
    events = pl.DataFrame(
        {"user": users, "item": items, "time": 10**9 + users * 3 + np.arange(900) % 10 * 50}
    )
    ratings = events.select("user", "item", rating=random.integers(1, 6, 900))
    files = {
        "amazon-beauty/events.csv.gz": events,
        "ml-latest-small/ratings.csv": events,
        "diginetica/train.csv.gz": events.rename({"user": "session"}),
        "diginetica/test.csv.gz": pl.DataFrame({"context": ["1 2", "7"], "item": [3, 8]}),
    }
    for name in "ml-1m", "gowalla":
        files[f"{name}/train.csv.gz"] = ratings.filter(pl.int_range(900) % 5 > 0)
        files[f"{name}/test.csv.gz"] = ratings.gather_every(5)
    for name, table in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        table.write_csv(tmp_path / "plain.csv")
        text = (tmp_path / "plain.csv").read_bytes()
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    monkeypatch.setenv("SIMFUSE_DATA", str(tmp_path))
    monkeypatch.delenv("SIMFUSE_PEERS_PYTHON", raising=False)
    monkeypatch.setattr(future_accuracy, "CUT_SETS", ["ml-latest-small"])
    monkeypatch.setattr(future_accuracy, "SEQUENCE_SETS", ["amazon-beauty"])
    monkeypatch.setattr(list_accuracy, "WHOLE_FILES", {"ml-latest-small": "ml-latest-small/ratings.csv"})
    yield
    list_accuracy.holdout.cache_clear()


@pytest.mark.parametrize("table", ["soon", "next_item", "visits"])
def test_the_default_model_beats_the_bestsellers_on_a_future_that_follows_a_rule(table):
    (row,) = getattr(future_accuracy, table)()
    assert float(row["learned-fusion"].split()[0]) > float(row["recent bestsellers"].split()[0])


@pytest.mark.parametrize(("table", "rows"), [("peers", 4), ("liking", 1), ("signals", 3), ("bounds", 5)])
def test_the_tables_of_random_splits(table, rows):
    assert len(list(getattr(list_accuracy, table)())) == rows

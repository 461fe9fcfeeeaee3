"""The server's benchmarks run on tiny simulated data, so that a change to simfuse cannot break them unseen."""

import shutil

import pytest

from benchmarks import serving, year
from tests.samples import EXAMPLES


def test_a_year():
    (row,) = year.year(1000, periods=1)
    assert row["events so far"] == "1,000"


def test_kills_and_the_soak(monkeypatch):
    for name in ("KILLS", "REFITS", "CLIENTS", "STEPS"):
        monkeypatch.setattr(serving, name, 1)
    assert next(serving.kills())["acknowledged events, all found once"] >= 30
    assert [row["refits"] for row in serving.soak()] == [1]


@pytest.mark.skipif(not shutil.which("wrk"), reason="needs wrk")
def test_the_load_from_wrk(monkeypatch, tmp_path):
    shutil.copy(EXAMPLES / "film-titles.csv", tmp_path / "movies.dat")
    monkeypatch.setattr(
        serving, "movielens", lambda: shutil.copy(EXAMPLES / "films.csv", tmp_path / "films.csv")
    )
    monkeypatch.setattr(serving, "SECONDS", 1)
    monkeypatch.setattr(serving, "CONNECTIONS", 1)
    monkeypatch.setattr(serving, "OPTIONS", ["why=true"])
    assert [row["option"] for row in serving.options()] == ["`why=true`"]

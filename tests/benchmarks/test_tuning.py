import sys

from benchmarks import tuning
from tests.samples import films


def test_it_compares_a_grid_with_one_setting(tmp_path, monkeypatch, capsys):
    films()[:600].write_csv(tmp_path / "films.csv")
    monkeypatch.setattr(sys, "argv", ["tuning", str(tmp_path / "films.csv")])
    tuning.main()
    assert capsys.readouterr().out.count("the grid takes") == 2

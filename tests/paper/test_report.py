import re
import shutil
import sys
from dataclasses import replace

import polars as pl
import pytest

import simfuse as sf
from simfuse.paper.comparators import COMPARATORS
from simfuse.paper.experiments import _measure, _runs
from simfuse.paper.paper_report import write_report
from simfuse.paper.protocol import Protocol
from simfuse.paper.published import TABLES
from tests.samples import EXAMPLES, films

LONG_COLUMNS = ["method", "train_users", "given", "item_limit", "mae", "published"]


def test_the_command_runs_on_another_scale_with_an_own_method(run, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(EXAMPLES / "my_method.py", tmp_path)
    jitter = (pl.int_range(pl.len()) % 13) / 10
    simulated.with_columns(rating=pl.col("rating") * 4.5 - 14 + jitter).write_csv("jokes & puns.csv")
    own = "my_method.TruncatedSVD"
    finished = run(
        "paper", "jokes & puns.csv", "-o", "new/folder", "--quick", "--model", own, "--model", "sf2"
    )
    assert finished.code == 0, finished.err
    assert "claims about its models" in finished.out
    table3, table4 = (pl.read_csv(f"new/folder/table{number}.csv") for number in (3, 4))
    assert table3.columns == table4.columns == LONG_COLUMNS
    assert table3["method"].value_counts()["count"].to_list() == [36] * 6
    assert set(table3["method"]) == {"sf2", "sf1", "ubvs", "ibvs", "learned-fusion", own}
    assert set(table4["method"]) == {"sf2", "sf1", *COMPARATORS, "learned-fusion", own}
    assert table4["mae"].is_between(1, 10, closed="none").all()
    assert table4["mae"].null_count() == table3["published"].count() == table4["published"].count() == 0
    assert [len(pl.read_csv(f"new/folder/table{number}.csv")) for number in (1, 2)] == [48, 48]
    page = (tmp_path / "new/folder/report.html").read_text(encoding="utf-8")
    assert own in page
    assert "on a margin within chance" in finished.out and '"remark">within chance' in page
    assert "jokes &amp; puns.csv" in page
    assert page.count("<svg") == 11
    assert 'class="published"' not in page
    assert not re.search(r"<script|<link|<img|\bnan\b|±", page)


def test_published_figures_and_spreads_stand_beside_ours(results, tmp_path):
    """The simulated run, relabelled as if it were the paper's."""
    sizes = dict(zip(results.protocol.train_users, (100, 200, 300), strict=True))
    protocol = replace(results.protocol, train_users=(100, 200, 300), is_published=True)
    relabelled = replace(
        results, protocol=protocol, runs=results.runs.with_columns(pl.col("train_users").replace(sizes))
    )
    (tmp_path / "report.html").write_text("<title>Similarity fusion, rerun</title>")
    (tmp_path / "table4.csv").write_text("from an earlier run")
    summary = " ".join(write_report(relabelled, tmp_path, "u.data"))
    for name in ("table3", "table4"):
        table = pl.read_csv(tmp_path / f"{name}.csv", schema_overrides={"item_limit": pl.Int64})
        assert {row[:4]: row[5] for row in table.drop_nulls("published").rows()} == TABLES[name]
    sf2 = table.filter(method="sf2")
    assert f"within {(sf2['mae'] - sf2['published']).abs().max():.3f} of" in summary
    assert relabelled.best_published()[100, 20, None] == 0.789
    mae, spread, _ = relabelled.by("given", "table4", "am", train_users=100)[5]
    cell = f'{mae:.3f}<small>±{spread:.3f}</small><small class="published">0.963</small>'
    assert cell in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["table1.csv", "report.html"])
def test_somebody_elses_file_is_not_replaced(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    finished = run("paper", EXAMPLES / "films.csv", "-o", tmp_path)
    assert (finished.code, (tmp_path / name).read_text()) == (2, "mine")
    assert "not from an earlier run" in finished.err
    assert "not a folder" in run("paper", EXAMPLES / "films.csv", "-o", tmp_path / name / "inside").err


def test_a_refusal_writes_nothing(run, tmp_path):
    films(clicks=True).write_csv(tmp_path / "clicks.csv")
    assert "read as clicks" in run("paper", tmp_path / "clicks.csv", "-o", tmp_path / "out").err
    assert (
        "Did you mean" in run("paper", EXAMPLES / "films.csv", "-o", tmp_path / "out", "--model", "bais").err
    )
    assert not (tmp_path / "out").exists()


def test_table_4_on_movielens_meets_its_targets(public_data):
    protocol = Protocol.of(sf.read(public_data / "ml-100k" / "u.data"))
    families = [{("sf2",): sf.SimilarityFusion()}, {("learned-fusion",): sf.LearnedFusion()}]
    trials = [trial for trial in _runs(protocol, {}, seed=0) if trial.experiment == "table4"]
    rows = [row for trial in trials for row in _measure(None, trial._replace(families=families))]
    assert len(rows) == 18
    for _, _, train_users, _, given, method, _, _, mae, _ in rows:
        published = {
            cell[0]: figure for cell, figure in TABLES["table4"].items() if cell[1:3] == (train_users, given)
        }
        assert abs(mae - published["sf2"]) < 0.04 if method == "sf2" else mae < min(published.values())

import json

import polars as pl
import pytest

import simfuse as sf
from tests.samples import EXAMPLES

FILMS = EXAMPLES / "films.csv"
UNTIMED = pl.exclude("fit_seconds", "query_seconds")


def test_a_pipe_gets_the_table_and_nothing_else(run):
    done = run(
        "evaluate", FILMS, "--model", "item-knn:k=5,center=bias", "--model", "bias", "-n", 3, "--relevant", 5
    )
    expected = sf.evaluate(FILMS, ["item-knn:k=5,center=bias", "bias"], n=3, relevant=5)
    assert done.frame.select(UNTIMED).rows() == expected.select(UNTIMED).rows()
    for words in ("Split: a random 20%", "ratings of 5 or more", "highest nDCG@3"):
        assert words in done.err


def test_the_table_fits_a_terminal(run):
    lines = run("evaluate", FILMS, "--model", "item-knn", "--format", "table").out.splitlines()
    assert sum(line.startswith("item-knn") for line in lines) == 3
    assert max(map(len, lines)) <= 80


def test_breakdowns_json_and_files(run, tmp_path):
    command = "evaluate", FILMS, "--model", "bias"
    rows = json.loads(run(*command, "--by", "history", "--format", "json").out)
    assert sum(row["pairs"] for row in rows) == len(pl.read_csv(FILMS)) // 5
    for name, start in (
        ("a.html", "<!doctype"),
        ("a.md", "| Model"),
        ("a.tex", "% Split"),
        ("a.csv", "model,"),
    ):
        assert run(*command, "-o", tmp_path / name).code == 0
        assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


def test_your_own_method(run, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    name = "examples.my_method.TruncatedSVD"
    mine, mean = run("evaluate", FILMS, "--model", name, "--model", "user-mean").frame["rmse"]
    assert mine < mean
    assert run("tune", FILMS, "--model", name, "--grid", "factors=1:5:2", "--all").frame[
        "factors"
    ].sort().to_list() == [1, 3, 5]


@pytest.mark.parametrize("flags", [("--seed", 3), ("--split", "time"), ("--split", "leave-last-out")])
@pytest.mark.parametrize("reading", [(), ("--feedback", "implicit"), ("--unrated", 1)])
def test_split_writes_what_evaluate_uses(run, tmp_path, flags, reading):
    assert run("split", FILMS, "-o", tmp_path, *flags, *reading).frame["rows"].sum() == len(
        pl.read_csv(FILMS)
    )
    direct = run("evaluate", FILMS, "--model", "item-knn", *flags, *reading).frame
    files = tmp_path / "train.csv", "--test", tmp_path / "test.csv"
    again = run("evaluate", *files, "--model", "item-knn", *(reading if "--unrated" in reading else ())).frame
    assert direct.select(UNTIMED).equals(again.select(UNTIMED))


def test_split_names_folds_and_overwrites_nothing(run, tmp_path):
    run("split", FILMS, "-o", tmp_path, "--folds", 2)
    run("split", FILMS, "-o", tmp_path, "--given", 3)
    before = {path.stem: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(before) == {"train-1", "test-1", "train-2", "test-2", "train", "test", "given"}
    assert run("split", tmp_path / "train.csv", "-o", tmp_path).code == 2
    assert before == {path.stem: path.read_bytes() for path in tmp_path.iterdir()}


def test_another_library_is_scored_beside_a_model(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("split", FILMS, "-o", ".")
    run("predict", "train.csv", "test.csv", "--model", "bias", "-o", "theirs.csv")
    result = run("evaluate", FILMS, "--predictions", "theirs.csv", "--model", "bias").frame
    assert result["model"].to_list() == ["bias", "theirs.csv"]
    assert result["rmse"][0] == pytest.approx(result["rmse"][1])
    assert run("evaluate", FILMS, "--predictions", "theirs.csv", "-o", "theirs.csv").code == 2


def test_tune_saves_the_refitted_model(run, tmp_path):
    grid = "--grid", "user-weight=0:1:0.5", "--grid", "k=5,20"
    done = run("tune", FILMS, "--model", "sf2", *grid, "-o", tmp_path / "best.simfuse")
    assert done.frame.columns == ["model", "user_weight", "k", "rmse"]
    assert "Best of 6 settings" in done.err
    model = sf.load(tmp_path / "best.simfuse")
    assert (model.name, len(model.ratings)) == (done.frame["model"].item(), len(sf.read(FILMS)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --model item-kn", "Did you mean 'item-knn'"),
        ("evaluate --test missing.csv", "missing.csv"),
        ("evaluate --test a.csv --split time", "--split plays no part with --test"),
        ("evaluate --split time --folds 3", "--folds plays no part"),
        ("evaluate --by window", "add --windows"),
        ("evaluate --folds 1", "--folds must be"),
        ("evaluate --test-share 20", "--test-share must be"),
        ("evaluate --seed -1", "--seed must be"),
        ("evaluate --cutoff soon", "as a date"),
        ("evaluate --cutoff 1990-01-01", "nothing to train on"),
        ("evaluate --given 1000", "nothing to test on"),
        ("evaluate --relevant 6", "the highest is 5"),
        ("evaluate --relevant 4 --feedback implicit", "leave out --relevant"),
        ("evaluate --predictions a.csv --folds 2", "one fold"),
        ("evaluate --model bias --half-life 9d", "None of these models"),
        ("evaluate -o report.pdf", ".html"),
        ("evaluate -o nowhere/report.html", "no folder"),
        ("tune --model sf2 --grid k", "Write --grid like"),
        ("tune --model sf2 --grid k=1:9:0", "Write --grid like"),
        ("tune --model sf2 --grid k=1:1e12:1", "give from 1 to 10,000"),
        ("tune --model sf2 --trials 0", "--trials must be"),
        ("tune --model sf2 -o best.csv", "saves the tuned model"),
    ],
)
def test_a_mistake_exits_with_2_and_one_sentence(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = run(*arguments.split(), FILMS)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err

import json
import os
import signal
import subprocess
import sys

import polars as pl
import pytest

import simfuse as sf
from simfuse.model.lists.list_options import ListOptions
from tests.samples import EXAMPLES, frame

FILMS, TITLES = EXAMPLES / "films.csv", EXAMPLES / "film-titles.csv"
SIMFUSE = [sys.executable, "-m", "simfuse"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "films.simfuse"
    sf.fit(FILMS, items=TITLES).save(path)
    return path


def test_a_saved_model_and_its_data_give_the_same_list(run, tmp_path):
    assert "item-knn:k=9" in run("fit", FILMS, "-o", tmp_path / "m", "--model", "item-knn:k=9").out
    saved = run("recommend", tmp_path / "m", "--user", 42, "--items", TITLES)
    assert (
        saved.out == run("recommend", FILMS, "--user", 42, "--items", TITLES, "--model", "item-knn:k=9").out
    )
    assert saved.frame.columns == ["user", "rank", "item", "score", "source", "prediction", "title"]


def test_a_saved_model_is_enough_to_fit_another(run, model):
    refitted = run("recommend", model, "--user", 42, "--model", "sf2").frame
    assert refitted.drop("title").equals(run("recommend", FILMS, "--user", 42, "--model", "sf2").frame)


def test_whom_a_list_is_for(run, model, tmp_path):
    (tmp_path / "users").write_text("user\n42\nnobody\n")
    (tmp_path / "history").write_text("item,rating\nAlien (1979),5\nAliens,5\n")
    assert run("recommend", model, "--users", tmp_path / "users", "-n", 1).frame["source"].to_list() == [
        "model",
        "popular",
    ]
    assert run("recommend", model, "--users", tmp_path / "users", "--strict").code == 2
    assert run("recommend", model, "--all", "-n", 2).frame.height == 600
    assert set(run("recommend", model).frame["source"]) == {"popular"}
    liked = run("recommend", model, "--liked", "Alien", "--liked", 3, "-n", 3)
    assert liked.out == run("recommend", model, "--history", tmp_path / "history", "-n", 3).out
    assert set(liked.frame["item"]) <= set(range(1, 11))  # the science fiction


def test_filters(run, model, tmp_path):
    (tmp_path / "items").write_text("51\n52\n53\n")
    assert set(run("recommend", model, "--only", tmp_path / "items").frame["item"]) == {51, 52, 53}
    westerns = run("recommend", model, "--where", "genres=Western", "--exclude", tmp_path / "items")
    assert set(westerns.frame["item"]) == set(range(54, 61))
    assert run("recommend", model, "--where", "genres=Comedy", "-n", 99).frame.height == 20


def test_predict_similar_audience_and_explain(run, model, tmp_path):
    (tmp_path / "pairs").write_text("user,item\n42,3\n1,999\n")
    predicted = run("predict", model, tmp_path / "pairs").frame
    assert predicted["source"].to_list() == ["model", "bias"]
    assert (predicted["low"] < predicted["high"]).all()
    spread = run("predict", FILMS, tmp_path / "pairs", "--model", "sf2", "--distribution").frame
    assert spread.select(pl.sum_horizontal("^p_.*$")).to_series().to_list() == pytest.approx([1, 1])
    assert run("similar", model, "--item", "Alien", "-n", 1).frame["neighbour"][0] in range(2, 11)
    assert run("similar", model, "--user", 42).frame.columns == [
        "user",
        "rank",
        "neighbour",
        "similarity",
        "overlap",
    ]
    assert run("similar", model, "--all", "-n", 2).frame.height == 120
    assert run("audience", model, "--item", "Heat", "-n", 4).frame["item"].to_list() == [11] * 4
    explained = run("explain", model, "--user", 42, "--item", 3).frame
    assert explained["contribution"].sum() == pytest.approx(predicted["prediction"][0], abs=1e-4)
    told = run("explain", model, "--user", 42, "--item", 3, "--format", "table").out
    assert told.startswith(
        f"The predicted rating of Aliens (1986) for user 42 is {predicted['prediction'][0]:.3f}:"
    )


def test_formats(run, model, tmp_path):
    expected = run("recommend", model, "--user", 42).frame
    assert [
        row["item"] for row in json.loads(run("recommend", model, "--user", 42, "--format", "json").out)
    ] == list(expected["item"])
    assert run("recommend", model, "--user", 42, "-o", tmp_path / "list.parquet").out == ""
    assert pl.read_parquet(tmp_path / "list.parquet")["title"].equals(expected["title"])


def test_a_table_shows_titles_as_text(run, tmp_path):
    frame({"a": ["[bold]x[/]\x1b[2J"]}).write_csv(tmp_path / "clicks.csv")
    shown = run("recommend", tmp_path / "clicks.csv", "--format", "table").out
    assert "[bold]x[/]" in shown
    assert "\x1b" not in shown


def test_a_users_own_method(run, tmp_path, monkeypatch):
    (tmp_path / "always_two.py").write_text(
        "import numpy as np, simfuse as sf\n"
        "class Two(sf.Method):\n"
        "    def rate(self, learned, histories, rows, items):\n"
        "        return np.full(len(rows), 2.0)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert set(run("recommend", FILMS, "--user", 1, "--model", "always_two.Two").frame["prediction"]) == {2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", FILMS, "--user", "4222"], "There is no user '4222'. Did you mean"),
        (
            ["similar", FILMS, "--items", TITLES, "--item", "Blade Runer"],
            "Did you mean 'Blade Runner (1982)'",
        ),
        (["recommend", FILMS, "--user", 1, "--all"], "exactly one"),
        (["similar", FILMS], "exactly one"),
        (["recommend", "missing.csv"], "missing.csv"),
        (["recommend", "missing.simfuse"], "missing.simfuse"),
        (["recommend", FILMS, "--only", "missing.txt"], "missing.txt"),
        (["recommend", FILMS, "--model", "item-knn:kep=3"], "Did you mean 'keep'"),
        (["recommend", FILMS, "--where", "genres=Comedy"], "--items"),
        (["recommend", FILMS, "--threads", 0], "threads"),
        (["recommend", FILMS, "-o", "list.docx"], "docx"),
        (["predict", FILMS, FILMS, "--model", "bias", "--distribution"], "--model sf2"),
        (["fit", FILMS, "-o", "no/such/folder/model"], "no folder"),
    ],
)
def test_a_mistake_exits_with_two_and_one_sentence(run, arguments, message):
    finished = run(*arguments)
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err.splitlines()[-1]


def test_no_command_overwrites_its_own_input(run, tmp_path):
    data = tmp_path / "films.csv"
    data.write_bytes(FILMS.read_bytes())
    for command in (
        ["fit", data],
        ["recommend", data],
        ["predict", FILMS, data],
        ["recommend", FILMS, "--exclude", data],
    ):
        assert run(*command, "-o", data).code == 2
        assert data.read_bytes() == FILMS.read_bytes()


def test_a_job_that_cannot_fit_is_refused_with_its_estimate(run, monkeypatch):
    monkeypatch.setattr(sf.ItemKNN, "memory", lambda *_: 9e12)
    finished = run("recommend", FILMS, "--model", "item-knn")
    assert finished.code == 2
    assert "needs about 9,000.0 GB" in finished.err


def test_help_loads_no_heavy_library():
    script = "import sys, simfuse.cli.main; print({'numpy', 'numba', 'polars', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert subprocess.check_output([*SIMFUSE, "--version"], text=True).strip() == f"simfuse {sf.__version__}"


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("stop", ["Ctrl-C", "closed pipe"])
def test_stopping_midway_prints_no_traceback(tmp_path, stop):
    frame({user: [user % 500, user % 499] for user in range(20_000)}).write_csv(tmp_path / "clicks.csv")
    command = [*SIMFUSE, "recommend", tmp_path / "clicks.csv", "--all", "-n", "400", "--model", "item-knn"]
    reset = "import os, signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", reset, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline().startswith(b"user,rank")
        if stop == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            assert process.stdout.read().count(b"\n") < 4_000_000
        else:
            process.stdout.close()
        errors = process.stderr.read()
    assert b"Traceback" not in errors
    assert b"Error" not in errors
    assert stop != "Ctrl-C" or process.returncode == 130


def test_an_explanation_tells_each_reason_once(run, model):
    lines = run("explain", model, "--user", 42, "--item", "Heat", "--format", "table").out.splitlines()
    contributions, sentences = zip(*(line.split(maxsplit=1) for line in lines[1:]), strict=True)
    assert len(set(sentences)) == len(sentences)
    assert sum(map(float, contributions)) == pytest.approx(float(lines[0].split()[-1][:-1]), abs=0.01)


def test_a_title_that_the_terminal_cannot_show_does_not_stop_it():
    sheet = [EXAMPLES / "class-ratings.csv", "--wide", "users", "--drop-col", "Seen", "--model", "bias"]
    command = [*SIMFUSE, "recommend", *sheet, "--user", "Cleo", "--format", "table"]
    assert b"Am?lie" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_a_table_is_never_written_over_its_model(run, model):
    finished = run("recommend", model, "--format", "csv", "-o", model)
    assert finished.code == 2
    assert "overwrite" in finished.err


def test_the_flags_of_a_list_are_pythons_options(run, model):
    flags = ["--user", 42, "--liked", "Heat", "--context", "Alien", "--context", "unknown", "--aim", "any"]
    flags += ["--where", "genres!=Horror", "--max-per", "genres=2", "--variety", 0.5, "--offset", 1, "--why"]
    rules = {"where": "genres!=Horror", "max_per": {"genres": 2}, "variety": 0.5, "offset": 1}
    library = sf.load(model)
    expected = library.recommend(42, history=["Heat"], context=["Alien"], aim="any", why=True, **rules)
    assert (
        run("recommend", model, *flags).frame["rank", "item", "why"].equals(expected["rank", "item", "why"])
    )
    neighbours = run("similar", model, "--item", 1, *flags[10:-1]).frame["neighbour"]
    assert neighbours.equals(library.similar_items(1, **rules)["neighbour"])
    shown = run("recommend", "--help").out
    assert all(f"--{name.replace('_', '-')}" in shown for name in ListOptions.__dataclass_fields__)
    assert "--why" not in run("similar", "--help").out


def test_notes_go_to_standard_error(run, model):
    finished = run("recommend", model, "--where", "genres=Comdy")
    assert finished.frame.is_empty()
    assert "Did you mean 'Comedy'?" in finished.err
    assert "passes --where" in finished.err


def test_lists_for_everyone_go_to_a_folder_of_parts(run, model, tmp_path, monkeypatch):
    monkeypatch.setattr("simfuse.model.result_frames._BLOCKS_PER_FILE", 1)
    command = ["recommend", model, "--all", "--why", "-o", f"{tmp_path}/lists/"]
    assert "3,000 rows" in run(*command).err
    parts = sorted((tmp_path / "lists").iterdir())
    assert len(parts) > 1
    assert pl.read_parquet(parts).equals(sf.load(model).recommend_all(why=True))
    assert "new or empty folder" in run(*command).err
    assert sf.load(model).write_lists(tmp_path / "more", 2) == 600

"""The timing benchmarks run on tiny simulated data, so that a change to simfuse cannot break them unseen."""

import sys

import pytest

from benchmarks import contender, datasets, generate, matching, ours, size, speed, width

TINY = "5K"


@pytest.fixture(autouse=True)
def tiny(monkeypatch, tmp_path_factory):
    cache = tmp_path_factory.getbasetemp() / "benchmarks"
    for module in generate, datasets, speed, matching:
        monkeypatch.setattr(module, "CACHE", cache)
    monkeypatch.setattr(datasets, "PAIRS", 200)
    monkeypatch.setattr(ours, "REQUESTS", 5)
    monkeypatch.setattr(width, "SETS", [TINY])
    monkeypatch.setattr(width, "_ENOUGH_SECONDS", 1e-9)
    monkeypatch.setattr(size, "SIZES", [TINY])
    monkeypatch.setattr(size, "WARM_UP", TINY)


def without_peers(*jobs):
    name, *arguments = next(job for job in jobs if job[0].startswith("ours."))
    answer = getattr(ours, name.removeprefix("ours."))(*arguments)()
    return [contender.Timing(1, 1, answer() if callable(answer) else answer)] * len(jobs)


@pytest.mark.parametrize("table", ["neighbours", "lists", "one_user", "default", "others"])
def test_simfuses_side_of_each_race(table, monkeypatch):
    monkeypatch.setattr(speed, "race", without_peers)
    monkeypatch.setattr(speed, "ENGINE_SETS", [TINY])
    monkeypatch.setattr(speed, "WIDTH_SETS", [TINY])
    assert {row["data"] for row in getattr(speed, table)()} == {TINY}


def test_the_race_on_clicks_in_order(monkeypatch, tmp_path):
    events = generate.as_timed_events(generate.generate(generate.count_of(TINY)))
    events.write_csv(tmp_path / "sequence.csv")
    monkeypatch.setattr(datasets, "public", lambda _: tmp_path / "sequence.csv")
    monkeypatch.setattr(speed, "race", without_peers)
    assert [row["ratio"] for row in speed.timed()] == ["1.0×"]
    assert ours._ratings(datasets.in_order(), clicks=True).interactions.times is not None


def test_a_whole_race_with_surprise(monkeypatch):
    pytest.importorskip("surprise")
    monkeypatch.setenv("SIMFUSE_PEERS_PYTHON", sys.executable)
    monkeypatch.setattr(contender, "ROUNDS", 1)
    path = datasets.arrays(TINY)
    timings = contender.race(
        ("ours.fit_and_predict", path, "bias"), ("theirs.surprise_fit_and_predict", path, "bias")
    )
    assert [len(timing.answer) for timing in timings] == [200, 200]


def test_every_call(monkeypatch):
    monkeypatch.setattr(width, "NAMES", ["learned-fusion", "item-knn"])
    assert ["audience" in row for row in width.calls()] == [True, True]


def test_every_command(monkeypatch, run):
    def in_this_process(*arguments):
        finished = run(*arguments)
        assert finished.code == 0, finished.err
        return size.Cost(1, 1)

    monkeypatch.setattr(width, "simfuse", in_this_process)
    (row,) = width.commands()
    assert "`evaluate`" in row


def test_size():
    (row,) = size.timed()
    assert row["model file"].endswith("MB")


def test_matching():
    assert matching.scale(200)["matches"].item() == 2000
    expected = matching.market_matches(0, None, candidates=30, employers=20)
    assert expected["reciprocal"] > expected["one-sided"]

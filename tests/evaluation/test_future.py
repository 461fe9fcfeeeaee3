"""Evaluation on what comes next: splits in time, aims, baselines and repeats."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from tests.samples import films

DAY = 86_400
START = 1_700_006_400  # 2023-11-15


def log(rows):
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def shop():
    """Sixty days. A new item comes into fashion every six, and each customer has a staple of their own."""
    random, rows = np.random.default_rng(0), []
    for day in range(60):
        for user in random.choice(600, 40 - day // 2, replace=False):
            fashion = day // 6 + random.integers(5)
            rows += [(user, item, START + day * DAY) for item in (fashion, 100 + user)]
    return log(rows)


@dataclass(frozen=True)
class Spy(sf.Method):
    """Records the aims that it is asked."""

    answers_aims = True
    aims: list = field(default_factory=list)

    def score(self, learned, histories, rows, items):
        self.aims.append(histories.aim)
        return items.astype(float)


def test_a_shop_is_compared_with_what_it_would_show_anyway(shop):
    result = sf.evaluate(shop, n=3)
    rows = {row["model"]: row for row in result.to_dicts()}
    assert rows["recent-bestsellers"]["ndcg"] > 5 * rows["popular"]["ndcg"] > 0
    assert rows["own-most-frequent"]["repeat_ndcg"] > rows["recent-bestsellers"]["repeat_ndcg"] + 0.1
    assert [line.partition(":")[0] for line in result.verdict] == [
        "Lists",
        "Repeats",
        "New items and repeats together",
    ]
    assert all("baseline" in line for line in result.verdict)


def test_a_baseline_that_wins_is_compared_with_the_best_model(shop):
    verdict = sf.evaluate(shop, ["recent-bestsellers", "own-most-frequent", "user-knn"], n=3).verdict[0]
    assert "No model beats this baseline. It leads the best model, user-knn," in verdict


def test_own_most_frequent_counts_occasions_and_then_follows_the_bestsellers():
    rows = [("A", "x", 1, 1), ("A", "x", 1, 2), ("A", "y", 50, 3), ("A", "w", 1, 3), ("A", "w", -1, 4)]
    rows += [(user, "z", 1, 5) for user in "BCD"] + [("B", "v", 1, 1)]
    model = sf.fit(
        pl.DataFrame(rows, ["user", "item", "quantity", "time"], orient="row"), "own-most-frequent"
    )
    assert model.recommend("A", n=3, include_seen=True)["item"].to_list() == ["x", "y", "z"]
    assert model.recommend("A")["item"].to_list() == ["z", "v"]


def test_recent_bestsellers_fade_as_fast_as_the_training_data_says():
    """Both logs end in a burst of item 999. An earlier burst, of item 7, died out in one and lasted in the other."""

    def bestseller(after_the_burst):
        items = [0] * 1560 + [7] * 40 + [after_the_burst] * 360 + [999] * 40
        clicks = log([(step, item, step) for step, item in enumerate(items)])
        return sf.fit(clicks, "recent-bestsellers").recommend(history=[])["item"][0]

    assert (bestseller(0), bestseller(7)) == (0, 999)


def test_timed_clicks_are_cut_in_time_and_newcomers_count():
    clicks = log([("A", "x", 1), ("B", "x", 2), ("B", "y", 3), ("C", "y", 4), ("new", "x", 5)])
    result = sf.evaluate(clicks, "popular")
    assert result.notes[0] == "Split: everyone's events from time 5 on are held out."
    assert result.by_history.select("history", "users", "recall").rows() == [("0", 1, 1)]
    assert "Nearly all test users are newcomers" in " ".join(result.notes)
    assert "time 5" in sf.tune("popular", clicks, grid={"half_life": [None]}).notes[0]


def test_times_that_count_each_users_own_steps_are_not_cut_at_one_moment():
    steps = films(clicks=True).with_columns(time=pl.int_range(pl.len()).over("user"))
    assert "latest step" in sf.evaluate(steps, "popular").notes[0]
    assert "a random 20%" in sf.evaluate(steps.with_columns(time=7), "popular").notes[0]


@pytest.mark.parametrize(
    ("keywords", "aim"),
    [
        ({}, "soon"),
        ({"windows": 2}, "soon"),
        ({"split": "leave-last-out"}, "next"),
        ({"split": "random"}, "any"),
        ({"given": 2}, "any"),
        ({"aim": "next"}, "next"),
    ],
)
def test_the_aim_is_the_one_that_the_split_tests(shop, keywords, aim):
    spy = Spy()
    result = sf.evaluate(shop, {"spy": spy, "classical": "item-knn"}, **keywords)
    assert set(spy.aims) == {aim}
    assert f"Aim: {aim}" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("held", "aim"),
    [(pl.col("time") >= START + 50 * DAY, "soon"), (pl.col("item") == 3, "any"), (pl.col("user") < 9, "any")],
)
def test_a_test_file_is_asked_for_soon_if_it_follows_the_training_data(shop, held, aim):
    assert f"Aim: {aim}" in " ".join(sf.evaluate(shop.filter(~held), "popular", test=shop.filter(held)).notes)


def test_the_default_model_is_scored_on_the_lists_that_users_get(shop):
    later = pl.col("time") >= START + 50 * DAY
    train, test = shop.filter(~later), shop.filter(later)
    lists = sf.fit(train).recommend(test["user"].unique(), n=3, variety=0.5)
    ours, theirs = sf.evaluate(train, "learned-fusion", test=test, lists=lists, n=3, variety=0.5)["ndcg"]
    assert ours == pytest.approx(theirs)


def test_each_window_is_a_cut_that_sees_only_its_past(shop):
    models = ["item-knn", "recent-bestsellers"]
    stray = log([(1, 1, START + 9000 * DAY)])
    result = sf.evaluate(pl.concat([shop, stray]), models, windows=3, horizon="7d")
    for window, day in enumerate((39, 46, 53), 1):
        train = shop.filter(pl.col("time") < START + day * DAY)
        test = shop.filter(pl.col("time").is_between(START + day * DAY, START + (day + 6) * DAY))
        expected = sf.evaluate(train, models, test=test).select("ndcg", "repeat_ndcg")
        assert result.by_window.filter(window=window).select("ndcg", "repeat_ndcg").equals(expected)
    assert "2023-12-24 to 2023-12-30" in result.notes[0]
    assert "of the 3 windows" in result.verdict[0]
    start = datetime(2023, 11, 15) + timedelta(39)
    again = sf.evaluate(shop, models, windows=3, horizon="1w", cutoff=start)
    assert again.by_window.equals(result.by_window)
    tuned = sf.tune("item-knn", shop, grid={"k": [30]}, windows=3, horizon="7d")
    assert tuned["ndcg"].item() == pytest.approx(result["ndcg"][0])


def test_a_horizon_counts_steps_where_times_are_only_an_order():
    clicks = log([(step % 7, step % 11, step) for step in range(70)])
    notes = sf.evaluate(clicks, "popular", windows=2, horizon=10).notes
    assert "time 50 to time 59; time 60 to time 69" in notes[0]
    with pytest.raises(sf.SimfuseError, match="only an order"):
        sf.evaluate(clicks, "popular", horizon="14d")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"windows": 9, "horizon": "14d"}, "nothing to train on"),
        ({"windows": 3, "horizon": "1h"}, "give fewer windows or a longer horizon"),
        ({"horizon": 14}, "Write horizon like 14d"),
        ({"horizon": "14d", "test_share": 0.1}, "^test_share plays no part"),
        ({"windows": 2, "lists": "lists.csv"}, "one fold"),
        ({"aim": "later"}, "^aim is one of"),
        ({"variety": 2}, "^variety must be"),
    ],
)
def test_mistakes_name_keywords(shop, keywords, message):
    with pytest.raises(sf.SimfuseError, match=message):
        sf.evaluate(shop, "popular", **keywords)


def test_held_out_ratings_are_predicted_with_their_times():
    """Each user rates in two sittings, one in a good mood and one in a bad."""
    moody = films().with_columns(sitting=pl.int_range(pl.len()) % 2)
    moody = moody.with_columns(
        pl.col("rating") + 2 * pl.col("sitting"), time=START + pl.col("sitting") * 200 * DAY
    )
    moody = moody.drop("sitting").sample(fraction=1, shuffle=True, seed=0)
    train, test = moody[600:], moody[:600]
    errors = sf.fit(train).predict(test)["prediction"] - test["rating"]
    timed, untimed = (
        sf.evaluate(train, "learned-fusion", test=one)["mae"][0] for one in (test, test.drop("time"))
    )
    assert timed == pytest.approx(errors.abs().mean())
    assert timed < untimed - 0.1


def test_split_writes_each_window(run, shop, tmp_path):
    shop.write_csv(tmp_path / "shop.csv")
    run("split", tmp_path / "shop.csv", "-o", tmp_path, "--windows", 2, "--horizon", "7d")
    asked = "--model", "item-knn"
    windows = run(
        "evaluate", tmp_path / "shop.csv", "--windows", 2, "--horizon", "7d", "--by", "window", *asked
    )
    first = run("evaluate", tmp_path / "train-1.csv", "--test", tmp_path / "test-1.csv", *asked)
    assert first.frame["ndcg"][0] == pytest.approx(windows.frame["ndcg"][0])

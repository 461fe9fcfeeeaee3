"""Filters, limits, variety and pages, on `recommend` and `similar_items` alike."""

from collections import Counter
from functools import cache, partial

import numpy as np
import polars as pl
import pytest

import simfuse as sf

ITEMS, NEW = 160, 12  # enough for several runs of variety
GENRES = ["Comedy", "Drama", "Horror", "Comedy|Drama", "Dark Comedy"]


def catalogue():
    numbers = np.arange(ITEMS + NEW)
    return pl.DataFrame(
        {
            "item": numbers,
            "title": [f"series{item % 8} part{item}" for item in numbers],
            "genres": [GENRES[item % 5] if item else None for item in numbers],
            "brand": numbers % 8,
            "price": [f"£{item / 4:.2f}" for item in numbers],
            "released": [f"20{10 + item % 10}-06-01" for item in numbers],
        }
    )


@cache
def fitted(name):
    """Simulated clicks: each user keeps mostly to two series."""
    random, rows = np.random.default_rng(0), []
    for user in range(300):
        weights = np.where(np.isin(np.arange(ITEMS) % 8, [user % 8, user // 8 % 8]), 10.0, 1.0)
        rows += [(user, item) for item in random.choice(ITEMS, 14, replace=False, p=weights / weights.sum())]
    return sf.fit(pl.DataFrame(rows, ["shopper", "sku"], orient="row"), name, items=catalogue())


@pytest.fixture(params=["learned-fusion", "item-knn"])
def model(request):
    return fitted(request.param)


@pytest.fixture(params=["recommend", "trending", "similar"])
def ask(request, model):
    """Gives a list, with its items as `item`."""
    if request.param == "similar":
        return lambda **options: model.similar_items(3, **options).drop("item").rename({"neighbour": "item"})
    return partial(model.recommend, 9, kind="new" if request.param == "recommend" else "trending")


def having(where):
    listed = fitted("popular").recommend(n=999, kind="trending", where=where)
    return set(listed["item"])


@pytest.mark.parametrize(
    ("where", "test"),
    [
        ({"Genres": "comedy"}, lambda item: item and item % 5 in (0, 3)),
        ({"genres": ["Drama", "Horror"], "brand": 1}, lambda item: item % 5 in (1, 2, 3) and item % 8 == 1),
        (["genres=Horror", "genres=Dark Comedy"], lambda item: item % 5 in (2, 4)),
        ("genres!=Horror", lambda item: item % 5 != 2),
        (["genres != Comedy", "genres!=Drama"], lambda item: item == 0 or item % 5 in (2, 4)),
        (["price<=5"], lambda item: item <= 20),
        (["price<5", "price>2.5"], lambda item: 10 < item < 20),
        (["price=5.5"], lambda item: item == 22),
        (["released>=2018-06-01"], lambda item: item % 10 >= 8),
    ],
)
def test_conditions(where, test):
    assert having(where) == set(filter(test, range(ITEMS)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": ["genre=Drama"]}, "Did you mean 'genres'"),
        ({"where": ["genres"]}, "such as genres=Comedy"),
        ({"where": ["genres<5"]}, "holds no numbers"),
        ({"where": ["price<cheap"]}, "a number or a date"),
        ({"max_per": {"brand": 0}}, "whole number from 1"),
        ({"max_per": {"brnad": 1}}, "Did you mean 'brand'"),
        ({"max_per": 2}, "as in brand=2"),
        ({"variety": 2}, "from 0 to 1"),
        ({"offset": -1}, "whole number from 0"),
        ({"varity": 1}, "Did you mean 'variety'"),
    ],
)
def test_a_bad_rule_is_refused(ask, options, message):
    with pytest.raises(sf.SimfuseError, match=message):
        ask(**options)


def test_notes_suggest_a_value_and_say_why_a_list_is_empty(ask, caplog):
    assert ask(where="genres=Comdy").is_empty()
    assert caplog.messages == [
        "No item has genres 'Comdy'. Did you mean 'Comedy'?",
        "The list is empty: no item that can be listed passes where.",
    ]
    assert ask(offset=500).is_empty()
    assert "ends before offset=500" in caplog.messages[-1]


def test_filters_come_before_the_cut(ask):
    whole = [item for item in ask(n=999)["item"] if item < ITEMS]
    assert ask(n=3, only=whole[-3:])["item"].to_list() == whole[-3:]
    assert ask(n=3, exclude=[*whole[:2], *range(ITEMS, ITEMS + NEW)])["item"].to_list() == whole[2:5]


def test_a_limit_keeps_the_best_of_each_value(ask):
    expected, counts = [], Counter()
    for item in ask(n=999)["item"]:
        counts[item % 8] += 1
        expected += [item] if counts[item % 8] <= 2 else []
    assert ask(n=99, max_per={"brand": 2})["item"].to_list() == expected
    genres = catalogue()["genres"][ask(max_per="genres=2")["item"]].str.split("|").explode().drop_nulls()
    assert genres.value_counts()["count"].max() == 2


@pytest.mark.parametrize(
    "rules", [{}, {"variety": 0.6}, {"max_per": {"brand": 9}}, {"variety": 0.4, "max_per": {"genres": 20}}]
)
def test_pages_join_up(ask, rules):
    whole = ask(n=70, **rules)
    assert whole["item"].is_unique().all()
    for length in (1, 7):
        pages = pl.concat(ask(n=length, offset=offset, **rules) for offset in range(0, 9 * length, length))
        assert pages["rank", "item"].equals(whole["rank", "item"][: 9 * length])


def test_variety_keeps_the_first_place_and_mixes_the_series(model):
    plain, varied = model.recommend_all(), model.recommend_all(variety=0.8)
    assert varied.filter(rank=1)["item"].equals(plain.filter(rank=1)["item"])

    def series_in_a_list(lists):
        return lists.group_by("user").agg((pl.col("item") % 8).n_unique())["item"].mean()

    assert series_in_a_list(varied) > series_in_a_list(plain) + 0.3


def test_everyone_gets_the_list_that_they_get_alone(model):
    rules = {"variety": 0.5, "max_per": {"brand": 1}, "offset": 2, "why": True}
    together = pl.concat(model.stream_lists(5, **rules))
    for user in (0, 255, 299):
        assert (
            together.filter(user=user).drop("score").equals(model.recommend(user, 5, **rules).drop("score"))
        )


def test_excluded_pairs_may_use_the_trained_column_names(model):
    first, second = model.recommend(9, 2)["item"]
    pairs = pl.DataFrame({"sku": [first], "shopper": [9]})
    assert model.recommend(9, 1, exclude=pairs)["item"].to_list() == [second]


def test_new_items_are_ranked_by_the_items_that_they_resemble(model):
    new = list(range(ITEMS, ITEMS + NEW))
    listed = model.recommend(9, NEW, only=new, why=True)  # user 9 keeps to series 1
    assert set(listed["source"]) == {"new-item"}
    assert listed["item"][0] % 8 == 1
    assert listed["why"][0].startswith("new, and like series1")
    explained = model.explain(9, listed["item"][0], "score")
    assert explained["contribution"].sum() == pytest.approx(listed["score"][0], rel=1e-4)
    assert 0 < (model.recommend_all(30)["source"] == "new-item").sum() < 300


def test_a_new_item_has_neighbours_and_an_audience(model):
    neighbours = model.similar_items(ITEMS + 1, 3)
    assert set(neighbours["source"]) == {"new-item"}
    assert set(neighbours["neighbour"] % 8) == {1}
    assert ITEMS + 1 in model.similar_items(neighbours["neighbour"][0], 999)["neighbour"]
    audience = model.audience(ITEMS + 1, 10)
    assert all(1 in (user % 8, user // 8 % 8) for user in audience["user"])


def test_a_new_item_that_was_had_or_hidden_stays_out():
    model = fitted("item-knn").refit()
    model.update([{"user": 9, "item": ITEMS}, {"user": 9, "item": ITEMS + 1, "event": "hide"}])
    assert model.recommend(9, only=[ITEMS, ITEMS + 1, ITEMS + 2])["item"].to_list() == [ITEMS + 2]
    assert model.recommend([8, 9], only=[ITEMS])["user"].to_list() == [8]
    for item in (ITEMS, ITEMS + 1):
        assert 9 not in model.audience(item, 999)["user"]


def test_a_pool_of_likely_users_finds_the_audience(model, monkeypatch):
    exact = model.audience(3, 5)
    monkeypatch.setattr("simfuse.model.lists.audience._ALL_SCORED", 0)
    monkeypatch.setattr("simfuse.model.lists.audience._SMALLEST_POOL", 60)
    assert model.audience(3, 5)["user"].equals(exact["user"])

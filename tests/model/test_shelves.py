"""Kinds, aims, contexts and reasons, on a simulated shop."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.model.lists.list_options import ListOptions
from tests.samples import EXAMPLES, films, frame

START = datetime(2025, 1, 1)


@cache
def orders():
    """Ink follows a printer, everyone has a bag, and the lamp sells only at the end. Ann keeps buying tea."""
    random, rows = np.random.default_rng(0), []
    for user in range(200):
        day = int(random.integers(80))
        items = ["bag", *(f"other{number}" for number in random.choice(20, 3, replace=False))]
        if user % 3 == 0:
            place = int(random.integers(len(items) + 1))
            items[place:place] = ["printer", "ink"]
        rows += [(f"user{user}", item, day + step, "buy") for step, item in enumerate(items)]
        rows += [(f"user{user}", "tea", day + step, "buy") for step in (0, 3, 6)] if user % 4 == 0 else []
        rows += [(f"user{user}", "lamp", 88, "buy")] if user % 5 == 0 else []
    rows += [("ann", "tea", day, "buy") for day in (1, 15, 29, 43, 57, 71)]
    rows += [("ann", "tea", 80, "view"), ("ann", "other1", 2, "buy"), ("ann", "other2", 3, "view")]
    rows += [("ann", "other3", 4, "buy"), ("ann", "other3", 5, "return")]
    rows = [(user, item, START + timedelta(day), event) for user, item, day, event in rows]
    return pl.DataFrame(rows, ["user", "item", "time", "event"], orient="row")


@cache
def fitted(name):
    return sf.fit(orders(), name)


@pytest.fixture(params=["learned-fusion", "item-knn", "user-knn", "popular"])
def model(request):
    return fitted(request.param)


@pytest.fixture
def shop():
    return fitted("learned-fusion")


def items(listed):
    return listed["item"].to_list()


def test_again_lists_what_they_have_had_and_when(model):
    again = model.recommend("ann", kind="again", why=True)
    assert items(again)[0] == "tea"
    assert dict(again["item", "why"].rows()) == {
        "tea": "you bought it 6 times, last in March",
        "other1": "you bought it in January",
        "other2": "you viewed it in January",
    }
    assert again.filter(item="other1")["last_had"].item() == START + timedelta(2)
    assert items(model.recommend("ann", kind="again", exclude=["other1"], context=["tea"])) == ["other2"]
    assert model.recommend_all(kind="again").filter(user="ann")["item"].equals(again["item"])


def test_again_shows_no_date_where_times_are_only_an_order():
    model = sf.fit(orders().with_columns(pl.col("time").rank("dense")), "popular")
    again = model.recommend("ann", 1, kind="again", why=True)
    assert "last_had" not in again.columns
    assert again["why"].item() == "you bought it 6 times"


def test_again_says_why_it_is_empty_and_leaves_out_low_ratings(caplog):
    model = sf.fit(frame({"a": {"x": 1, "y": 4, "z": 5}, "b": {"x": 5}}), "popular")
    assert items(model.recommend("a", kind="again")) == ["z", "y"]
    assert model.recommend("nobody", kind="again").is_empty()
    assert "no item that they have had" in caplog.text


def test_trending_is_for_everyone_and_without_times_is_popular(model):
    trending = model.recommend("user0", 3, kind="trending", why=True)
    assert (
        trending.row(0, named=True).items()
        >= {"item": "lamp", "source": "trending", "why": "trending"}.items()
    )
    assert items(trending) == items(model.recommend(n=3, kind="trending"))
    untimed = model.method.fit(films(clicks=True))
    assert untimed.recommend(kind="trending").equals(untimed.recommend())


def test_a_hidden_item_stays_out_of_every_list(model):
    model = model.refit().update([{"user": "user0", "item": "lamp", "event": "hide"}])
    for options in ({}, {"include_seen": True}, {"kind": "again"}, {"kind": "trending"}, {"only": ["lamp"]}):
        assert "lamp" not in items(model.recommend("user0", 99, **options))
    assert "user0" not in model.audience("lamp", 999, include_seen=True)["user"]


@pytest.mark.parametrize(
    ("asked", "aim", "other"),
    [
        ({"user": "ann"}, "soon", "any"),
        ({"user": "user3", "context": ["other1"]}, "next", "soon"),
        ({"history": ["printer"]}, "any", "soon"),
        ({"history": [{"item": "printer", "time": START}]}, "soon", "any"),
    ],
)
def test_the_default_aim(shop, asked, aim, other):
    usual = shop.recommend(**asked, include_seen=True)
    assert usual.equals(shop.recommend(**asked, include_seen=True, aim=aim))
    assert not usual.equals(shop.recommend(**asked, include_seen=True, aim=other))


def test_timed_ratings_are_listed_for_any_time():
    model = sf.fit(films().with_columns(time=1e9 + pl.int_range(pl.len()) * 7919 % 10_000))
    assert model.recommend(42).equals(model.recommend(42, aim="any"))


def test_a_newcomer_gets_what_is_trending(shop):
    assert set(shop.recommend()["source"]) == {"trending"}
    assert shop.recommend(n=1, aim="any")["item", "source"].row(0) == ("bag", "popular")


def test_a_context_leads_the_list_and_stays_out_of_it(shop):
    for user in (None, "ann"):
        listed = shop.recommend(user, context=["unknown", "printer"], why=True)
        assert items(listed)[0] == "ink"
        assert listed["why"][0] in ("often follows printer", "you viewed printer")
        assert "printer" not in items(listed)
    assert "printer" in items(shop.recommend(n=99, context=["printer"], include_seen=True))


def test_an_explanation_tells_what_follows_what(shop):
    asked, ink = shop.people(context=["printer"]), shop.item_table.find("ink")
    assert "often follows printer" in shop.explanation(asked, ink, "score", ListOptions()).sentences


def test_a_classical_model_takes_a_context_as_history_and_refuses_an_aim():
    model = fitted("item-knn")
    assert model.recommend("ann", context=["printer"]).equals(model.recommend("ann", history=["printer"]))
    with pytest.raises(sf.SimfuseError, match="aim needs the default model"):
        model.recommend("ann", aim="any")


def test_a_history_adds_to_the_users_own(model):
    assert not {"printer", "tea"} & set(items(model.recommend("ann", 99, history=["printer"])))


@pytest.mark.parametrize("asked", [{}, {"context": ["printer"]}, {"kind": "again"}, {"kind": "trending"}])
def test_an_explanation_sums_to_the_score_of_the_same_list(model, asked):
    for item, score in model.recommend("ann", 5, **asked)["item", "score"].rows():
        total = model.explain("ann", item, "score", **asked)["contribution"].sum()
        assert total == pytest.approx(score, rel=1e-4, abs=1e-5)


def test_a_reason_names_no_other_user(model):
    assert not model.recommend_all(why=True)["why"].str.contains("user").any()


def test_an_item_that_everyone_has_is_not_credited():
    model = sf.fit(orders().filter(pl.col("user") != "ann"), "item-knn")
    reasons = model.recommend_all(why=True)["why"]
    assert reasons.str.contains("you bought other").any()
    assert not reasons.str.contains("bag").any()


@pytest.mark.parametrize("name", ["learned-fusion", "item-knn", "user-knn", "sf2"])
def test_a_low_rating_is_never_a_reason(name):
    model = sf.fit(EXAMPLES / "films.csv", name)
    reasons = pl.concat([model.recommend(range(1, 60), why=True), model.recommend(history={1: 2}, why=True)])[
        "why"
    ]
    assert not reasons.str.contains(r" a [123]$").any()


def test_a_forgotten_user_is_never_suggested():
    model = fitted("popular").refit().forget("ann")
    with pytest.raises(sf.SimfuseError, match="Did you mean 'user"):
        model.recommend("anne", strict=True)


def test_a_prediction_uses_its_pairs_time():
    """Simulated: everyone rates a point higher in their second sitting."""
    random = np.random.default_rng(0)
    rows = [
        (
            user,
            item,
            2 + place // 10 * (user % 2 * 2 - 1) + int(random.integers(2)) + 1,
            1e9 + place // 10 * 1e7 + place,
        )
        for user in range(150)
        for place, item in enumerate(random.choice(40, 20, replace=False))
    ]
    model = sf.fit(pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row"))
    pairs = pl.DataFrame({"user": 1, "item": 0, "time": [1e9 + 1e7, None, 1e9]})
    late, untimed, early = model.predict(pairs)["prediction"]
    assert early < untimed < late
    assert untimed == model.predict([(1, 0)])["prediction"].item()


def test_an_audience_is_not_led_by_those_who_dislike_everything():
    harsh = pl.col("user") % 10 == 0
    model = sf.fit(films().with_columns(rating=pl.when(harsh).then(1).otherwise(pl.col("rating").clip(3))))
    audiences = pl.concat(model.audience(item) for item in range(1, 61, 6))
    assert audiences.select(harsh.mean()).item() < 0.1

"""The default model's lists on simulated data with times."""

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.methods import trends
from simfuse.methods.learned_lists import training
from tests.methods.test_learned_lists import DAY, START, items_for


def dated(rows):
    table = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return table.with_columns(pl.col("time") * DAY + START)


def courses(users=600):
    """Everyone takes eight lessons in a row, of a circle of sixty, and starts on some day of the year."""
    random = np.random.default_rng(0)
    starts = zip(random.integers(60, size=users), random.integers(365, size=users), strict=True)
    return [
        (user, int(first + step) % 60, int(day + step))
        for user, (first, day) in enumerate(starts)
        for step in range(8)
    ]


@pytest.fixture(scope="module")
def school():
    return sf.fit(dated(courses()))


def test_next_is_what_follows_the_latest_item(school):
    for context in [10], [30, 10], [8, 9, 10]:
        first = school.recommend(context=context, n=1, why=True).row(0, named=True)
        assert (first["item"], first["why"]) == (11, "often follows item 10")
    elsewhere = (courses()[0][1] + 25) % 60
    assert items_for(school, 1, user=0, context=[elsewhere]) == [(elsewhere + 1) % 60]


def test_any_ignores_the_order(school):
    assert items_for(school, context=[10, 30], aim="any") == items_for(school, context=[30, 10], aim="any")


def test_a_live_event_is_the_latest_at_once():
    model = sf.fit(dated(courses()))
    model.update(dated([("new", 20, 400), ("new", 45, 401)]))
    assert items_for(model, 1, user="new", aim="next") == [46]


def test_row_order_threads_and_other_ids_change_no_list(school):
    table = dated(courses())
    expected = school.recommend_all(5)
    shuffled = sf.fit(table.sample(fraction=1, shuffle=True, seed=0), threads=1).recommend_all(5)
    assert shuffled.select("user", "item").equals(expected.select("user", "item"))
    # As text, the ids sort into other positions.
    texts = pl.concat([table.cast({"user": pl.String}), dated([("guest", 0, 0)])])
    other = sf.fit(texts).recommend([str(user) for user in range(600)], 5)
    assert (other["item"] == expected["item"]).mean() > 0.97


def test_a_newcomer_gets_what_is_trending_and_not_the_old_bestseller():
    rows = [(user, "classic", user % 300) for user in range(300)] + [
        (user, "fad", 372) for user in range(100)
    ]
    model = sf.fit(dated([(user, str(item), day) for user, item, day in courses() + rows]))
    assert model.recommend(n=1, why=True).select("item", "source", "why").row(0) == (
        "fad",
        "trending",
        "trending",
    )
    assert items_for(model, 1, aim="any") == ["classic"]


@pytest.mark.parametrize("order", ["places", "rows"])
def test_an_order_that_users_do_not_share_is_no_trend(order):
    table = dated(courses()).with_columns(time=pl.int_range(pl.len()))
    if order == "places":
        table = table.with_columns(time=pl.int_range(pl.len()).over("user"))
    table = table.head(800)
    model = sf.fit(table)
    assert not trends.share_a_clock(sf.read(table))
    assert items_for(model) == items_for(model, aim="any")
    assert items_for(model, 1, context=[10]) == [11]


def test_rows_in_the_order_of_time_do_hold_a_trend():
    random = np.random.default_rng(0)
    visits = np.arange(40_000) // 4
    table = pl.DataFrame({"user": visits, "item": visits // 500 + random.integers(20, size=len(visits))})
    assert trends.share_a_clock(sf.read(table.with_row_index("time")))


def test_what_is_due_comes_before_what_was_just_bought():
    random = np.random.default_rng(0)
    rows = [
        (str(user), f"staple{item}", int(day))
        for user in range(150)
        for item in random.choice(12, 3, replace=False)
        for day in range(random.integers(60), 361, 60)
    ]
    rows += [("me", "staple0", day) for day in (180, 240, 300)] + [
        ("me", "staple1", day) for day in (238, 298, 358)
    ]
    assert items_for(sf.fit(dated(rows)), user="me", kind="again") == ["staple0", "staple1"]


def test_an_orders_lines_are_one_step_and_complete_a_cart():
    random = np.random.default_rng(0)
    rows = [
        (user, f"{part}{kit}", int(day))
        for user in range(300)
        for kit, day in zip(
            random.choice(30, 4, replace=False), random.choice(300, 4, replace=False), strict=True
        )
        for part in ("torch", "battery")
    ]
    model = sf.fit(dated(rows))
    unowned = min(set(range(30)) - {int(item[5:]) for user, item, _ in rows if user == 0 and "torch" in item})
    assert items_for(model, 1, user=0, context=[f"torch{unowned}"]) == [f"battery{unowned}"]


@pytest.mark.parametrize("days", [(0, 0, 0), (0, 1, 2), (None, None, 5)])
@pytest.mark.parametrize("aim", ["next", "soon", "any"])
def test_three_users_with_one_step_each_get_personal_lists(days, aim):
    baskets = {"ann": "ab", "bob": "a", "cy": "cd"}
    rows = [
        (user, item, day) for (user, items), day in zip(baskets.items(), days, strict=True) for item in items
    ]
    assert items_for(sf.fit(dated(rows)), 1, user="bob", aim=aim) == ["b"]


@pytest.mark.parametrize("users", [1, 400])
@pytest.mark.parametrize("days", [1, 3])
def test_one_item_is_listed(users, days):
    model = sf.fit(dated([(user, "only", day) for user in range(users) for day in range(days)]))
    assert items_for(model) == items_for(model, user=0, include_seen=True) == ["only"]


def test_all_events_at_one_time_give_personal_lists():
    model = sf.fit(dated([(user, item, 0) for user, item, _ in courses()]))
    assert set(items_for(model, 2, context=[10])) <= {7, 8, 9, 11, 12, 13}


def test_a_sample_of_very_large_data_still_finds_what_follows(monkeypatch):
    monkeypatch.setattr(training, "SAMPLED_EVENTS", 2000)
    assert items_for(sf.fit(dated(courses())), 1, context=[10]) == [11]

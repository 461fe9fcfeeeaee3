import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.data.ratings import Ratings
from simfuse.methods import fading

DAY = 86_400.0


def events(rows, feedback="implicit"):
    """From (user, item, value, day) rows."""
    table = pl.DataFrame(rows, ["user", "item", "value", "time"], orient="row")
    return Ratings.from_events(table.with_columns(pl.col("time") * DAY), feedback)


def weights(ratings, half_life="10d"):
    clock = fading.learn_clock(ratings.interactions, fading.seconds_of(half_life))
    return fading.cell_fading(clock, ratings.interactions, ratings.cells).tolist()


@pytest.mark.parametrize(("text", "days"), [("90d", 90), ("12h", 0.5), ("2w", 14), ("1.5 Y", 547.5)])
def test_durations(text, days):
    assert fading.seconds_of(text) == days * DAY


@pytest.mark.parametrize("method", [sf.Popular, sf.LearnedFusion])
@pytest.mark.parametrize("text", ["90", 90, "0d", "-3d", "3m", "soon", "", "infd"])
def test_a_bad_duration_is_refused_before_any_reading(method, text):
    with pytest.raises(sf.SimfuseError, match="such as 90d"):
        method(half_life=text)


@pytest.mark.parametrize("method", [sf.Popular, sf.LearnedFusion])
def test_data_without_times_is_refused(method):
    with pytest.raises(sf.SimfuseError, match="time_col"):
        method(half_life="9d").fit(pl.DataFrame({"user": [1, 2], "item": [1, 2]}))


def test_a_weight_halves_with_each_half_life_since_the_latest_event_of_its_cell():
    rows = [(1, 1, 1, 0), (1, 1, 1, 10), (1, 2, 1, 0), (1, 3, 1, 20), (1, 4, 1, None), (2, 1, 1, 20)]
    assert weights(events(rows)) == pytest.approx([0.5, 0.25, 1, 1, 1])


def test_a_return_renews_nothing_and_a_cancelled_purchase_has_no_cell():
    rows = [(1, 1, 1, 0), (1, 1, -1, 20), (1, 2, 3, 0), (1, 2, -1, 20), (1, 3, 1, 20)]
    assert weights(events(rows)) == pytest.approx([0.25, 1])


@pytest.mark.parametrize("count", [3, 1000])
@pytest.mark.parametrize("years", [1, 180])
def test_one_mistyped_year_fades_nothing_else(count, years):
    rows = [(1, item, 1, day) for item, day in enumerate(np.linspace(0, 15, count))]
    assert weights(events([*rows, (2, 0, 1, 365.0 * years)])) == pytest.approx([*weights(events(rows)), 1])


def test_popular_follows_what_is_recent():
    ratings = events([(user, "old", 1, 0) for user in range(9)] + [(user, "new", 1, 50) for user in (1, 2)])
    assert sf.Popular().fit(ratings).recommend()["item"].to_list() == ["old", "new"]
    assert sf.Popular(half_life="10d").fit(ratings).recommend()["item"].to_list() == ["new", "old"]


def test_live_events_fade_each_other_and_the_history_at_once():
    clock = fading.learn_clock(events([(1, 1, 1, 0), (2, 1, 1, 0)]).interactions, 10 * DAY)
    live = events([(1, 1, 1, 0), (1, 2, 1, 10), (1, 3, 1, 30), (2, 1, 1, 0)])
    assert fading.cell_fading(clock, live.interactions, live.cells).tolist() == [0.125, 0.25, 1, 1]


def test_a_year_that_has_not_come_fades_nothing_of_its_own_user():
    rows = [(1, 1, 1, 0), (1, 2, 1, 10), (1, 3, 1, 365.0 * 500)]
    assert weights(events(rows)) == pytest.approx([0.5, 1, 1])

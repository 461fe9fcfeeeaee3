import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.measures import splits
from simfuse.measures.splits import Holdout


def log(seed=0, rows=600):
    random = np.random.default_rng(seed)
    columns = {name: random.integers(0, 25, rows) for name in ("user", "item")}
    return pl.DataFrame(columns | {"time": random.integers(1_600_000_000, 1_700_000_000, rows)})


def pairs(ratings):
    return set(ratings.to_events().select("user", "item").iter_rows())


def timed(rows, value="quantity"):
    return sf.read(pl.DataFrame(rows, ["user", "item", value, "time"], orient="row"))


def test_a_random_split_keeps_repeats_together_and_loses_nothing():
    ratings = sf.read(log())
    holdout = Holdout.of(ratings, splits.at_random(ratings, 0.25, 0))
    assert not pairs(holdout.train) & pairs(holdout.test)
    assert holdout.train.cells.values.sum() + holdout.test.cells.values.sum() == 600
    assert len(holdout.test) == pytest.approx(len(ratings) / 4, abs=0.5)


def test_the_seed_decides_and_the_order_of_rows_does_not():
    def held(frame, seed):
        ratings = sf.read(frame)
        return pairs(ratings.subset(splits.at_random(ratings, 0.2, seed)))

    assert held(log(), 1) == held(log().reverse(), 1) != held(log(), 2)


def test_folds_hold_out_each_event_once():
    assert (np.sum(splits.in_folds(sf.read(log()), 4, 0), axis=0) == 1).all()


def test_a_time_split_cuts_raw_events_at_one_moment_and_then_merges():
    ratings = timed(
        [("A", "x", 1, 1), ("A", "x", 2, 2), ("A", "x", 4, 6), ("B", "y", 1, 7), ("C", "x", 1, None)]
    )
    holdout = Holdout.of(ratings, splits.times_of(ratings) >= splits.cutoff_for(ratings, 0.5))
    assert (holdout.train.cells.values.tolist(), holdout.test.cells.values.tolist()) == ([3, 1], [4, 1])
    assert holdout.histories.cells.lengths()[holdout.rows].tolist() == [1, 0]
    assert holdout.items.tolist() == [0, -1]
    assert holdout.item_counts.tolist() == [2, 0]


def test_a_time_split_needs_different_times():
    with pytest.raises(sf.SimfuseError, match="time_col"):
        splits.cutoff_for(sf.read(log().drop("time")), 0.2)
    with pytest.raises(sf.SimfuseError, match="same time"):
        splits.cutoff_for(timed([("A", "x", 1, 5), ("B", "x", 1, 5)]), 0.2)


def test_leave_last_out_takes_the_last_purchase_with_its_returns():
    rows = [("A", "x", 1, 1), ("A", "y", 1, 2), ("A", "x", 3, 3), ("A", "x", -1, 4), ("A", "z", -1, 5)]
    ratings = timed([*rows, ("B", "x", 1, 9)])
    assert ratings.subset(splits.last_of_each(ratings)).to_events().rows() == rows[2:4]


def test_leave_last_out_takes_a_whole_order_and_spares_a_user_with_only_one():
    rows = [("A", "x", 1, 1), ("A", "y", 1, 2), ("A", "z", 1, 2), ("B", "x", 1, 3), ("B", "y", 1, 3)]
    ratings = timed(rows)
    assert ratings.subset(splits.last_of_each(ratings)).to_events().rows() == rows[1:3]


def test_leave_last_out_hides_an_earlier_rating_of_the_same_item():
    ratings = timed([("A", "x", 2, 1), ("A", "y", 3, 2), ("A", "x", 5, 3)], "rating")
    holdout = Holdout.of(ratings, splits.last_of_each(ratings))
    assert (pairs(holdout.train), holdout.values.tolist()) == ({("A", "y")}, [5])


def test_given_users_are_unseen_and_reveal_n_items():
    ratings = sf.read(log())
    tested = splits.some_users(ratings, 6, 0)
    few, more = (splits.given_n(ratings, tested, n, 0) for n in (2, 5))
    assert (len(more.train.users), len(more.test.users)) == (19, 6)
    assert (more.histories.own == -1).all()
    assert (more.histories.cells.lengths() == 5).all()
    assert pairs(few.given) < pairs(more.given)
    assert pairs(few.train) == pairs(more.train)
    assert pairs(more.test) == pairs(ratings) - pairs(more.train) - pairs(more.given)


@pytest.mark.parametrize(("held", "side"), [(True, "train"), (False, "test")])
def test_an_empty_side_is_refused(held, side):
    with pytest.raises(sf.SimfuseError, match=f"nothing to {side}"):
        Holdout.of(sf.read(log()), np.full(600, held))

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from benchmarks.matching import expected_matches, markets
from tests.matching.markets import simulated


def test_shares_follow_the_market_model():
    matcher = sf.Matcher("bias").fit(simulated(9, 0.5, "likes"), reverse=simulated(9, 0.5, "likes", 1))
    lists = matcher.match_all(9, balance=True, include_seen=True)
    assert (lists["balanced"].diff().filter(lists["rank"] > 1) <= 0).all()
    table = lists.sort("user", "item")
    gains = np.exp((table["forward"] + table["backward"]).to_numpy() / 2).reshape(9, 9)
    offered = np.ones(9)
    for _ in range(1000):
        half = gains @ offered / 2
        asking = 1 / (half + np.sqrt(1 + half**2))
        half = asking @ gains / 2
        offered = 1 / (half + np.sqrt(1 + half**2))
    assert table["balanced"].to_numpy() == pytest.approx((asking[:, None] * gains * offered).ravel(), 1e-3)


def test_expected_matches_by_hand():
    lists = pl.DataFrame({"user": [0, 1], "item": [0, 0], "rank": [1, 2]})
    expected = 0.5 * 0.9 + 0.4 * 0.6 * (0.5 + 0.5 / 2)
    assert expected_matches(lists, np.array([[0.5], [0.8]]), np.array([[0.9, 0.6]])) == pytest.approx(
        expected
    )


def test_balance_makes_more_matches_in_the_simulated_markets():
    found = markets("bias").row(0, named=True)  # every pair is stated, so the quickest model will do
    assert found["gain over one-sided"] >= 0.40 and found["gain over reciprocal"] >= 0.15

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from benchmarks import storefront
from tests.samples import films


def shop():
    events = films().with_columns(time=pl.Series(np.random.default_rng(0).permutation(len(films()))))
    ids = events["item"].unique().sort()
    titles = [
        f"Film {chr(97 + place // 2 % 26)}{place // 2}{' II' * (place % 2)} (1990)"
        for place in range(len(ids))
    ]
    return events, pl.DataFrame({"item": ids, "title": titles})


def test_each_table_runs_on_a_tiny_input():
    events, items = shop()
    assert 0 <= storefront.sequel_share(events, items, "learned-fusion") <= 1
    assert 0 < storefront.held_out_items(events, items)["nDCG"] <= 1
    assert [row["variety"] for row in storefront.varied_lists(events, items)] == [0, 0.25, 0.5, 0.75]
    assert len(storefront.call_times(sf.fit(events, items=items), events, calls=3)) == 3


def test_ndcg_counts_a_user_without_hits():
    lists = pl.DataFrame({"user": [1, 1, 2], "item": [5, 6, 5], "rank": [1, 2, 1]})
    assert storefront.ndcg(lists, pl.DataFrame({"user": [1, 2], "item": [6, 6]})) == pytest.approx(
        0.5 / np.log2(3)
    )

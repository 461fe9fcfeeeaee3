"""What a rating or a strength says of taste, with the figures worked by hand."""

import polars as pl
import pytest

import simfuse as sf
from simfuse.methods.learned_lists.taste import learn_scale, taste_of
from tests.samples import frame


def taste(data):
    ratings = sf.read(data)
    return taste_of(learn_scale(ratings, None), ratings.interactions)


def test_an_event_is_worth_one_at_the_median_size_and_never_three():
    found = taste(pl.DataFrame({"user": 1, "item": list("abccd"), "quantity": [2, 12, 2, 2, 10**9]}))
    assert found.strength == pytest.approx([1, 2, 2, 3])
    assert found.liking == pytest.approx([1, 10 / 7, 10 / 7, 5 / 3])


def test_liking_rises_with_the_rating_and_a_low_rating_is_a_dislike():
    found = taste(frame({"ann": {"a": 1, "b": 2, "c": 4, "d": 5}}))
    assert found.liking == pytest.approx([0.1, 0.625 * 5 / 13, 1.375, 1.75])
    assert found.dislike == pytest.approx([1, 8 / 13, 0, 0])

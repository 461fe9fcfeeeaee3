"""The plain statistics that every model keeps, and that fallbacks are made of."""

from typing import NamedTuple

import numpy as np

from simfuse.data.ratings import Ratings, as_written
from simfuse.methods.trends import share_a_clock, trending_shares
from simfuse.runtime.jit import Floats, Indices


class Summary(NamedTuple):
    mean: float  # of all ratings
    low: float
    high: float
    item_mean: Floats  # NaN for an item that nobody rated
    popularity: Floats  # the share of users who have each item
    popular_order: Indices
    trending: Floats  # each item's share of the recent events; without a common clock, its popularity
    trending_order: Indices


def summarise(ratings: Ratings, popularity: Floats) -> Summary:
    trending = trending_shares(ratings.interactions) if share_a_clock(ratings) else popularity
    return Summary(
        *rating_statistics(ratings),
        ratings.rated.column_means(),
        popularity,
        descending(popularity),
        trending,
        descending(trending),
    )


def rating_statistics(ratings: Ratings) -> tuple[float, float, float]:
    """The mean, the lowest and the highest rating."""
    values = ratings.rated.values if len(ratings.rated.values) else np.zeros(1)
    return float(values.mean(dtype=np.float64)), as_written(values.min()), as_written(values.max())


def descending(scores: Floats) -> Indices:
    return np.argsort(-scores, kind="stable").astype(np.uint32)

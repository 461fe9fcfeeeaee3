"""The plain statistics that every method is given, and that fallbacks are made of."""

import numpy as np

from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.runtime.jit import Floats, Indices


def summarise(ratings: Ratings) -> Learned:
    """`mean`, `low` and `high` of all ratings, `item_mean` (NaN if unrated), and popularity."""
    values = ratings.rated.values if len(ratings.rated.values) else np.zeros(1)
    return {
        "mean": float(values.mean(dtype=np.float64)),
        # By way of text, so that a scale that ends at 0.1 does not end at 0.10000000149.
        "low": float(str(values.min())),
        "high": float(str(values.max())),
        "item_mean": ratings.rated.column_means(),
        **popularity(ratings.cells.column_counts() / max(len(ratings.users), 1)),
    }


def popularity(shares: Floats) -> Learned:
    """`popularity`, the share of users who have each item, and `popular_order`. `learn` may replace them."""
    return {"popularity": shares, "popular_order": descending(shares)}


def descending(scores: Floats) -> Indices:
    return np.argsort(-scores, kind="stable").astype(np.uint32)

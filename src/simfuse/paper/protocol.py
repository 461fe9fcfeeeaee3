"""Fits the paper's protocol to a data set: which ratings take part, how many users train, and what they reveal.

On MovieLens 100K every rule here gives the paper's own setting, and leaves out nothing.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.methods.summary import descending
from simfuse.paper import published
from simfuse.runtime.jit import Mask

# A larger file is sampled down to about the size of the paper's.
_MOST_USERS, _MOST_ITEMS, _MOST_RATINGS = 1000, 2000, 150_000
_LEAST_USERS = 20
_SUBSET_USERS, _SUBSET_ITEMS = 500, 1000


@dataclass(frozen=True)
class Protocol:
    source: Ratings
    ratings: Ratings  # those that take part, one a pair and without times
    subset: Ratings  # for Table 4: the first users train, and the last two fifths test
    train_users: tuple[int, ...]
    given: tuple[int, ...]
    is_published: bool

    @classmethod
    def of(cls, source: Ratings) -> Protocol:
        if not source.explicit:
            raise SimfuseError(
                "The paper predicts ratings, and this file was read as clicks or purchases: "
                f"use `simfuse evaluate`, or add {option('feedback', 'explicit')} if its values are ratings."
            )
        rated = _on_top_items(source.rated, _MOST_ITEMS)
        given = _given(rated)
        ratings = _as_ratings(source, _sampled(rated, given[-1]))
        subset = _as_ratings(ratings, _table_4_subset(ratings.rated, 2 * given[-1]))
        fifth = len(subset.users) // 5
        is_published = published.is_movielens_100k(source.rated)
        return cls(source, ratings, subset, (fifth, 2 * fifth, 3 * fifth), given, is_published)

    @property
    def is_sample(self) -> bool:
        return len(self.ratings) < len(self.source.rated.values)

    @property
    def subset_test_users(self) -> Mask:
        count = len(self.subset.users)
        return np.arange(count) >= count - self.train_users[1]


def _given(rated: Sparse) -> tuple[int, ...]:
    """The paper's numbers of revealed ratings, as far as enough users have more than that."""
    users = [np.count_nonzero(rated.lengths() > given) for given in published.GIVEN]
    if users[0] < _LEAST_USERS:
        among = f" of the {_MOST_ITEMS:,} most rated items" if rated.width > _MOST_ITEMS else ""
        raise SimfuseError(
            f"The experiments need {_LEAST_USERS} users with more than {published.GIVEN[0]} ratings{among}, "
            f"and this file has {users[0]}: use a larger one."
        )
    enough = np.clip(users[0] // 2, _LEAST_USERS, _SUBSET_USERS)
    return tuple(given for given, count in zip(published.GIVEN, users, strict=True) if count >= enough)


def _sampled(rated: Sparse, given: int) -> Sparse:
    """Users with at least `given` ratings, at random. If they have too many, long histories are thinned."""
    random, lengths = np.random.default_rng(0), rated.lengths()
    # Those with exactly `given` have nothing left to predict, so they join only where there are few of them.
    few_short = np.count_nonzero(lengths == given) * 10 <= np.count_nonzero(lengths > given)
    eligible = np.flatnonzero(lengths >= given if few_short else lengths > given)
    rated = _of_users(rated, random.permutation(eligible)[:_MOST_USERS])
    excess = len(rated.values) - _MOST_RATINGS
    if excess <= 0:
        return rated
    rows = rated.rows()
    places = np.empty(len(rows), np.int64)
    places[np.lexsort((random.random(len(rows)), rows))] = np.arange(len(rows)) - rated.starts[rows]
    return rated.where(places < np.sort(places)[_MOST_RATINGS])


def _table_4_subset(rated: Sparse, more_than: int) -> Sparse:
    """The first 500 users with long histories, topped up with the next longest, on their 1,000 top items."""
    users = descending(np.minimum(rated.lengths(), more_than + 1.0))[:_SUBSET_USERS]
    return _on_top_items(_of_users(rated, users), _SUBSET_ITEMS)


def _of_users(rated: Sparse, users: NDArray[np.integer]) -> Sparse:
    return rated.where(np.isin(rated.rows(), users))


def _on_top_items(rated: Sparse, count: int) -> Sparse:
    top = descending(rated.column_counts().astype(np.float64))[:count]
    return rated.where(np.isin(rated.columns, top))


def _as_ratings(whole: Ratings, part: Sparse) -> Ratings:
    users, items = whole.users.take(part.rows()), whole.items.take(part.columns)
    return whole.with_events(pl.DataFrame({"user": users, "item": items, "value": part.values}))

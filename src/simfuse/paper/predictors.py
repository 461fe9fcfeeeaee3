"""Tables 1 and 2: how often a near neighbour's rating exists, and how well it predicts on its own (Eq. 5).

Every rating is left out in turn, from the means and from both similarities. Refitting for each would take hours,
so its terms are taken back out of the sums. Neighbours are ranked whether or not they have the rating.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Values

NEIGHBOURS = 4
# The paper does not say which ratings the adjusted cosine's norms run over. Its models here use "shared".
ITEM_NORMS = ("shared", "all")

_RESIDUE = 1e-7
_USERS_PER_BLOCK = 100


class _Sums(NamedTuple):
    """The whole data. The tables have a last row and column of NaN, which neighbour -1 (nobody) looks up."""

    rated: Sparse
    table: Floats
    user_means: Floats
    item_means: Floats
    item_counts: NDArray[np.int64]
    user_dots: Floats  # [u, v]: Σ r_u·r_v / |v|. The norm of u does not change the order
    user_terms: Floats  # [i, v]: r_vi / |v|
    item_dots: Floats  # of deviations from the users' means
    item_squares: Floats  # [i, j]: Σ of i's squared deviations, over the raters of j
    item_cosines: tuple[Values, ...]  # for each of ITEM_NORMS


def single_predictors(rated: Sparse) -> pl.DataFrame:
    """`available` and `mae` by `item_norms`, `user_rank` and `item_rank`. Rank 0 is the pair's own."""
    blocks = blocks_of(rated.height, _USERS_PER_BLOCK)
    counts, errors = np.sum(list(map_blocks(_tally, _sums(rated), blocks, "Tables 1 and 2")), axis=0)
    shares, maes = counts / len(rated.values), errors / np.where(counts > 0, counts, np.nan)
    rows = [
        (ITEM_NORMS[norms], user, item, share, maes[norms, user, item])
        for (norms, user, item), share in np.ndenumerate(shares)
        if user or item
    ]
    columns = ["item_norms", "user_rank", "item_rank", "available", "mae"]
    return pl.DataFrame(rows, columns, orient="row").fill_nan(None)


def _sums(rated: Sparse) -> _Sums:
    table, means = rated.dense(), rated.row_means()
    raw, deviations = np.nan_to_num(table), np.nan_to_num(table - means[:, None])
    terms = np.ascontiguousarray(_cosine(raw.T, 1.0, (raw**2).sum(axis=1)))
    dots, squares = deviations.T @ deviations, (deviations**2).T @ ~np.isnan(table)
    whole = squares.diagonal()
    cosines = _cosine(dots, squares, squares.T), _cosine(dots, whole[:, None], whole)
    table, means, item_means = (
        np.pad(values, (0, 1), constant_values=np.nan) for values in (table, means, rated.column_means())
    )
    rounded = tuple(cosine.astype(np.float32) for cosine in cosines)
    counts = rated.column_counts()
    return _Sums(rated, table, means, item_means, counts, raw @ terms, terms, dots, squares, rounded)


def _tally(sums: _Sums, users: slice) -> Floats:
    """How many single predictions there are, and their total error, by norms, user rank and item rank."""
    totals = np.zeros((2, len(ITEM_NORMS), NEIGHBOURS + 1, NEIGHBOURS + 1))
    for user in range(users.start, users.stop):
        own = sums.rated.take(slice(user, user + 1))
        items, ratings = own.columns.astype(np.intp), own.values.astype(np.float64)
        user_mean = _mean_without(ratings, sums.user_means[user], len(items))
        item_mean = _mean_without(ratings, sums.item_means[items], sums.item_counts[items])
        similarity = sums.user_dots[user] - ratings[:, None] * sums.user_terms[items]
        near_users = _nearest(similarity.astype(np.float32), np.full(len(items), user))
        user_steps = sums.user_means[near_users] - user_mean[:, None]
        user_steps[:, 0] = 0
        for norms, cosines in enumerate(_item_cosines(sums, items, ratings, user_mean)):
            near_items = _nearest(cosines, items)
            item_steps = sums.item_means[near_items] - item_mean[:, None]
            item_steps[:, 0] = 0
            known = sums.table[near_users[:, :, None], near_items[:, None, :]]
            predictions = known - user_steps[:, :, None] - item_steps[:, None, :]
            errors = np.abs(predictions - ratings[:, None, None])
            totals[:, norms] += np.isfinite(errors).sum(axis=0), np.nansum(errors, axis=0)
    return totals


def _item_cosines(sums: _Sums, items: NDArray[np.intp], ratings: Floats, user_mean: Floats) -> list[Values]:
    """A row for each left-out rating. Only the cosines with the user's other items change."""
    deviations, among = ratings - ratings.mean(), np.ix_(items, items)
    dots = sums.item_dots[among] - np.outer(deviations, deviations)
    shared = sums.item_squares[among] - deviations[:, None] ** 2
    whole = sums.item_squares[items, items]
    # The other items keep the user's rating, around the mean that is left.
    others = whole - deviations**2 + (ratings - user_mean[:, None]) ** 2
    changed = _cosine(dots, shared, shared.T), _cosine(dots, whole[:, None], others)
    rows = [cosines[items] for cosines in sums.item_cosines]
    for cosines, block in zip(rows, changed, strict=True):
        cosines[:, items] = block
    return rows


def _cosine(dots: Floats, left_squares: Floats | float, right_squares: Floats) -> Floats:
    usable = (left_squares > _RESIDUE) & (right_squares > _RESIDUE)
    return np.where(usable, dots, 0.0) / np.sqrt(np.where(usable, left_squares * right_squares, 1.0))


def _mean_without(ratings: Floats, mean: Floats, count: NDArray[np.int64] | int) -> Floats:
    """NaN if it was the only rating."""
    return (mean * count - ratings) / np.where(count > 1, count - 1, np.nan)


def _nearest(similarity: Values, own: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each row's own column, then its most similar ones. Ties go to the lower, and -1 is nobody."""
    rows, chosen = np.arange(len(own)), [own]
    best = own
    for _ in range(NEIGHBOURS):
        similarity[rows, best] = 0
        best = similarity.argmax(axis=1)
        chosen.append(np.where(similarity[rows, best] > _RESIDUE, best, -1))
    return np.column_stack(chosen)

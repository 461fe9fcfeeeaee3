"""Errors, the quality of lists, and how much of a difference is chance."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.runtime.jit import Floats, Mask, Positions

ERROR_METRICS = ("mae", "rmse")
LIST_METRICS = ("recall", "ndcg", "precision", "map", "mrr", "hit_rate")

_RESAMPLES = 2000
_MOST_GROUPS = 2048
# Diversity is estimated from this many lists, places in each, and training users.
_COMPARED_LISTS, _COMPARED_PLACES, _COMPARED_USERS = 1000, 10, 10_000


def list_metrics(
    rows: NDArray[Any], ranks: NDArray[Any], relevant: NDArray[Any], n: int
) -> dict[str, Floats]:
    """Each of `LIST_METRICS` for each user, as trec_eval defines them at a cut-off of n.

    `rows` and `ranks` (from 1) say where the hits are, and `relevant` how many items, at least 1, each user has.
    """
    order = np.lexsort((ranks, rows))
    rows, ranks = rows[order], ranks[order]
    hits_so_far = np.arange(1, len(rows) + 1) - np.searchsorted(rows, rows)

    def total(of_hits: NDArray[Any]) -> Floats:
        return np.bincount(rows, of_hits, len(relevant)).astype(np.float64)

    hits, reachable = total(np.ones(len(rows))), np.minimum(relevant, n)
    ideal = np.cumsum(1 / np.log2(np.arange(reachable.max(initial=0)) + 2))
    return {
        "recall": hits / relevant,
        "ndcg": total(1 / np.log2(ranks + 1)) / ideal[reachable - 1],
        "precision": hits / n,
        "map": total(hits_so_far / ranks) / relevant,
        "mrr": total((hits_so_far == 1) / ranks),
        "hit_rate": np.minimum(hits, 1),
    }


def diversity(lists: Positions, cells: Sparse) -> float | None:
    """One less the mean cosine between two items of a list, by who has them in `cells`. An empty place is -1."""
    lists = lists[:: math.ceil(len(lists) / _COMPARED_LISTS), :_COMPARED_PLACES]
    users = cells.take(np.arange(0, cells.height, math.ceil(cells.height / _COMPARED_USERS)))
    items = np.unique(lists[lists >= 0])
    by_item = users.transposed().take(items)
    has_item = np.zeros((len(items), users.height), bool)
    has_item[by_item.rows(), by_item.columns] = True
    bits, norms = np.packbits(has_item, axis=1), np.sqrt(np.maximum(by_item.lengths(), 1))
    cosines: list[float] = []
    for places in combinations(range(lists.shape[1]), 2):
        pairs = lists[:, places]
        first, second = np.searchsorted(items, pairs[(pairs >= 0).all(axis=1)]).T
        shared_users = np.bitwise_count(bits[first] & bits[second]).sum(axis=1, dtype=np.int32)
        cosines += (shared_users / (norms[first] * norms[second])).tolist()
    return 1 - float(np.mean(cosines)) if cosines else None


def personalisation(lists: Positions) -> float | None:
    """The mean share of one user's list that another's lacks: 0 when everyone gets the same list."""
    times_listed = np.bincount(lists[lists >= 0])
    comparisons = times_listed.sum() * (len(lists) - 1)
    return float(1 - times_listed @ (times_listed - 1) / comparisons) if comparisons else None


def auc(scores: NDArray[Any], positive: Mask) -> float:
    """The chance that a positive outscores a negative, with a tie as half. NaN unless there are both."""
    wanted, others = scores[positive], np.sort(scores[~positive])
    if len(wanted) == 0 or len(others) == 0:
        return np.nan
    beaten = np.searchsorted(others, wanted, "left") + np.searchsorted(others, wanted, "right")
    return float(beaten.mean() / (2 * len(others)))


def gini(amounts: NDArray[Any]) -> float:
    """0 when everyone has the same amount, and near 1 when one has it all."""
    count, total = len(amounts), amounts.sum(dtype=np.float64)
    weights = 2.0 * np.arange(count) + 1 - count
    return float(weights @ np.sort(amounts) / (count * total)) if total else 0.0


def resampled_means(users: NDArray[Any], values: Floats, seed: int) -> Floats:
    """A paired bootstrap over users: each model's mean, a column for each resample.

    `values` has a row for each model and a column for each observation, whose user is numbered in `users`.
    Very many users are resampled in random groups, which gives the same spread for far less work.
    """
    random = np.random.default_rng(seed)
    distinct, numbers = np.unique(users, return_inverse=True)
    size = min(len(distinct), _MOST_GROUPS)
    groups = random.permutation(len(distinct))[numbers] % size
    totals = np.array([np.bincount(groups, row, size) for row in values])
    drawn = random.integers(size, size=(_RESAMPLES, size))
    times_drawn = np.array([np.bincount(resample, minlength=size) for resample in drawn], np.float64).T
    means: Floats = totals @ times_drawn / (np.bincount(groups) @ times_drawn)
    return means

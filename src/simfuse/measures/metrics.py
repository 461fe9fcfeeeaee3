"""Errors, the quality of lists, and how much of a difference is chance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.runtime.jit import Floats, Mask

ERROR_METRICS = ("mae", "rmse")
LIST_METRICS = ("recall", "ndcg", "precision", "map", "mrr", "hit_rate")

_RESAMPLES = 2000
_MOST_UNITS = 2048


def mae(predicted: NDArray[Any], actual: NDArray[Any]) -> float:
    return float(np.abs(np.subtract(predicted, actual, dtype=np.float64)).mean())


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
    size = min(len(distinct), _MOST_UNITS)
    units = random.permutation(len(distinct))[numbers] % size
    totals = np.array([np.bincount(units, row, size) for row in values])
    times_drawn = random.multinomial(size, np.full(size, 1 / size), _RESAMPLES).T.astype(np.float64)
    means: Floats = totals @ times_drawn / (np.bincount(units) @ times_drawn)
    return means

"""The tables behind the list sources, from X: each user's weight for each item."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.kernels import sparse
from simfuse.kernels.fuse import sample
from simfuse.kernels.jit import Floats, Indices, Values
from simfuse.kernels.product import Formula, Product, Side, dense_products, top_products
from simfuse.kernels.sparse import Sparse
from simfuse.methods.base import Learned
from simfuse.methods.summary import descending

SIMILAR_ITEMS = 200
LARGEST_HEAD = 4096
# Past these bounds a user or an item is sampled, which keeps the work linear in the data.
ITEMS_OF_A_USER = 1000
USERS_OF_AN_ITEM = 500

_CLOSEST_ITEMS = 5
_HEAD_PER_ROOT_CELL = 6  # so that a small file pays for a small inverse
_RAREST_IN_HEAD = 0.05  # of the mean item
K = dict(vote=0.25, user=0.5, item=0.5, sim=1.0, diag=1.0, ridge=1.0, shrink=0.0, target=0.5)


def learn_tables(chosen: Sparse, with_dislikes: bool) -> Learned:
    """What `kernels.fuse.Tables` holds, and `raters`, through which a history finds similar users."""
    lengths = chosen.lengths()
    totals = np.nan_to_num(chosen.column_means()) * chosen.column_counts()
    every_user, every_item = np.ones(chosen.height, np.float32), np.ones(chosen.width, np.float32)
    user_size = np.maximum(lengths, 1).astype(np.float32)
    item_size = totals + (totals == 0) + K["shrink"]

    votes = chosen.where(sample(chosen, _shares(lengths, ITEMS_OF_A_USER), every_item, False))
    votes = votes.with_values(votes.values * np.repeat(user_size ** -K["vote"], votes.lengths()))
    rater_shares = _shares(chosen.column_counts(), USERS_OF_AN_ITEM)
    raters = chosen.where(sample(chosen, every_user, rater_shares, True)).transposed()

    by_item = raters.with_values(raters.values * (user_size ** (K["vote"] - K["sim"]))[raters.columns])
    sides = Side(by_item, item_size**-0.5 / rater_shares), Side(votes, item_size ** -K["target"])
    similar = top_products(Product(*sides, Formula(), np.arange(chosen.width, dtype=np.int32)), SIMILAR_ITEMS)

    head = _head(totals, len(chosen.values))
    head_place = np.full(chosen.width, -1, np.int32)
    head_place[head] = np.arange(len(head))
    rater_weights = (user_size ** -K["user"])[raters.columns] * np.repeat(
        item_size ** -K["item"], raters.lengths()
    )
    return {
        "similar": similar,
        "votes": votes,
        "closest": _closest(similar) if with_dislikes else sparse.empty(chosen.width, chosen.width),
        "head": head,
        "head_place": head_place,
        "joint": _joint_weights(votes, user_size ** (K["vote"] / 2), head_place),
        "popular": (totals / (totals.sum() or 1)).astype(np.float32),
        "totals": totals,
        "ones": np.ones(chosen.height),
        "raters": raters.with_values(raters.values * rater_weights),
    }


def _shares(counts: NDArray[Any], limit: int) -> Values:
    return (limit / np.maximum(counts, limit)).astype(np.float32)


def _head(totals: Floats, cells: int) -> Indices:
    """The most popular items. Equally popular ones are all in or all out."""
    order = descending(totals)
    size = min(LARGEST_HEAD, int(_HEAD_PER_ROOT_CELL * cells**0.5))
    first_out = totals[order[size]] if size < len(order) else 0
    return order[totals[order] > max(first_out, _RAREST_IN_HEAD * totals.mean())]


def _joint_weights(votes: Sparse, user_scale: Values, head_place: NDArray[np.int32]) -> NDArray[np.int16]:
    """B = I − P / diag(P) by column, for P = (G + diag G + mean(diag G)·I)⁻¹, scaled to fill 16 bits."""
    from scipy.linalg import lapack

    size = int(head_place.max(initial=-1)) + 1
    if size < 2:
        return np.zeros((size, size), np.int16)
    rows = votes.where((head_place >= 0)[votes.columns])
    values = rows.values * np.repeat(user_scale, rows.lengths())
    rows = Sparse(rows.starts, head_place[rows.columns].view(np.uint32), values, size)
    gram = dense_products(Side(rows.transposed(), np.ones(size)), Side(rows, np.ones(size)))
    diagonal = gram.diagonal().copy()
    gram /= diagonal.mean() or 1
    np.fill_diagonal(gram, (1 + K["diag"]) * gram.diagonal() + K["ridge"])
    factor, _ = lapack.spotrf(gram.T, overwrite_a=True)
    half = lapack.spotri(factor, overwrite_c=True)[0].T
    pivots = half.diagonal().copy()
    np.fill_diagonal(half, 0)
    joint = half + half.T
    joint /= -pivots
    joint *= np.iinfo(np.int16).max / max(joint.max(), -joint.min(), 1e-30)
    return np.rint(joint, out=joint).astype(np.int16)


def _closest(similar: Sparse) -> Sparse:
    """Each item's few most similar, as a share of the first one's similarity."""
    firsts = np.repeat(similar.starts[:-1], similar.lengths())
    closeness = similar.with_values((similar.values / similar.values[firsts]) ** 4)
    return closeness.where(np.arange(len(firsts)) - firsts < _CLOSEST_ITEMS)

"""The tables behind the list sources.

X holds each user's weight for each item. Every table is built from Z = X / (items of the user)^¼,
so that someone who chooses a great deal says less about each choice.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.product import Formula, Product, Side, column_products, top_products
from simfuse.arrays.repeats import merge
from simfuse.arrays.sparse import Sparse
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.fuse import sample
from simfuse.methods.summary import descending
from simfuse.runtime.jit import Positions, Values

SIMILAR_ITEMS = 100
# Past these bounds a user or an item is sampled, which keeps the work linear in the data.
ITEMS_OF_A_USER = 1000
USERS_OF_AN_ITEM = 500
CELLS_FOR_JOINT = 20_000_000
LARGEST_HEAD = 4096

_ITEM_DAMPING = 2  # users; a rare item is no perfect match for anything
_HEAD_PER_ROOT_CELL = 6  # so that a small file pays for a small inverse
_RAREST_IN_HEAD = 0.2  # of the mean item
_DIAGONAL_RIDGE = 1.5
_POPULARITY_TILT = 0.15
# Once some item has this many ratings, an item with only one goes behind the others.
_WELL_KNOWN, _OBSCURE_CREDIT = 5, 1e-4
_CLOSEST_ITEMS = 8
_CLOSENESS_POWER = 6


def learn_tables(chosen: Sparse, explicit: bool) -> Learned:
    """What `kernels.fuse.Tables` holds, and the `raters` and scales that find a history's similar users."""
    lengths, counts = chosen.lengths(), chosen.column_counts()
    totals = chosen.column_sums()
    user_scale, item_scale = np.maximum(lengths, 1) ** -0.25, (totals + _ITEM_DAMPING) ** -0.5
    values = np.repeat(user_scale.astype(np.float32), lengths)
    values *= chosen.values
    scaled = chosen.with_values(values)

    user_shares, item_shares = _shares(lengths, ITEMS_OF_A_USER), _shares(counts, USERS_OF_AN_ITEM)
    raters = scaled.where(sample(scaled, np.ones_like(user_shares), item_shares, True)).transposed()
    votes = scaled.where(sample(scaled, user_shares, np.ones_like(item_shares), False))
    del scaled, values
    sides = Side(raters, item_scale / item_shares), Side(votes, item_scale)
    similar = top_products(Product(*sides, Formula(), np.arange(chosen.width, dtype=np.int32)), SIMILAR_ITEMS)

    head = descending(totals)[: head_size(chosen) + 1]
    # Equally popular items are all in the head, or all out of it.
    first_out = totals[head[-1]] if len(head) > head_size(chosen) else 0
    head = head[totals[head] > max(first_out, _RAREST_IN_HEAD * totals.mean())]
    head_place = np.full(chosen.width, -1, np.int32)
    head_place[head] = np.arange(len(head))
    obscure = explicit & (counts == 1) & (counts.max() >= _WELL_KNOWN)
    return {
        "similar": similar,
        "votes": votes,
        "closest": _closest(similar) if explicit else sparse.empty(chosen.width, chosen.width),
        "head": head,
        "head_place": head_place,
        "joint": _joint_weights(votes, head_place, len(head)),
        "popular": (totals / (totals.sum() or 1)).astype(np.float32),
        "credit": np.where(obscure, _OBSCURE_CREDIT, 1).astype(np.float32),
        "counts": counts,
        "raters": raters,
        "user_scale": user_scale,
        "item_scale": item_scale.astype(np.float32),
    }


def head_size(cells: Sparse) -> int:
    """At most this many of the most popular items get joint weights."""
    return min(cells.width, LARGEST_HEAD, int(_HEAD_PER_ROOT_CELL * len(cells.values) ** 0.5))


def _shares(counts: NDArray[Any], limit: int) -> Values:
    return np.asarray(limit / np.maximum(counts, limit), np.float32)


def _joint_weights(votes: Sparse, head_place: Positions, size: int) -> NDArray[np.int16]:
    """B = −P / diag(P) by column, off the diagonal, for P = (ZᵀZ + ridge)⁻¹. Scaled to fill 16 bits."""
    from scipy.linalg import lapack

    if size < 2:
        return np.zeros((size, size), np.int16)
    user_share = _shares(np.full(votes.height, len(votes.values)), CELLS_FOR_JOINT)
    rows = votes.where(sample(votes, user_share, (head_place >= 0).astype(np.float32), True))
    rows = Sparse(rows.starts, head_place[rows.columns].view(np.uint32), rows.values, size)
    gram = column_products(rows, np.ones(size))
    gram /= gram.diagonal().mean() or 1
    diagonal = gram.diagonal().copy()
    np.fill_diagonal(gram, (1 + _DIAGONAL_RIDGE) * diagonal + 1)
    factor, _ = lapack.spotrf(gram.T, overwrite_a=True)
    half = lapack.spotri(factor, overwrite_c=True)[0].T
    pivots = half.diagonal() * np.maximum(diagonal, _RAREST_IN_HEAD) ** _POPULARITY_TILT
    np.fill_diagonal(half, 0)
    joint = half + half.T
    joint /= -pivots
    joint *= np.iinfo(np.int16).max / max(joint.max(), -joint.min(), 1e-30)
    rounded: NDArray[np.int16] = np.rint(joint, out=joint).astype(np.int16)
    return rounded


def _closest(similar: Sparse) -> Sparse:
    """From each item to its nearest, and to those whose nearest it is, as a film is for its sequels."""
    lengths = np.minimum(similar.lengths(), _CLOSEST_ITEMS)
    starts, firsts = sparse.starts_of(lengths), np.repeat(similar.starts[:-1], lengths)
    entries = firsts + np.arange(len(firsts)) - np.repeat(starts[:-1], lengths)
    values = (similar.values[entries] / similar.values[firsts]) ** _CLOSENESS_POWER
    closeness = Sparse(starts, similar.columns[entries], values, similar.width)
    ends = closeness.rows(), closeness.columns
    values = np.tile(closeness.values, 2)
    links, _ = sparse.from_entries(
        np.append(*ends), np.append(*ends[::-1]), values, similar.width, similar.width
    )
    return merge(links, None, add_up=True)

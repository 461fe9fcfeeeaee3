"""From histories and tables to fused scores."""

import numpy as np

from simfuse.arrays import sparse
from simfuse.arrays.product import Formula, Product, Side, top_products
from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.fuse import BOTH, POPULAR, SOURCES, USERS, Fused, Query, Tables, fuse
from simfuse.runtime.jit import Floats, Offsets, Positions, Values

SIMILAR_USERS = 150
BRIDGES = 150
_SHARPNESS = 1.5
_HALF_SURE_OVERLAPS = 200  # where everyone has one item; fewer are needed among longer histories
_FEW_USERS = 60  # and among this few, where popularity is no surer than anything else


def confidence(tables: Learned, liked: Sparse) -> Floats:
    """Histories × sources: near 0 where few training users share a history's items, and 1 for POPULAR."""
    overlaps = np.bincount(liked.rows(), tables["counts"][liked.columns], liked.height)
    users = tables["votes"].height
    usual_length = max(len(tables["votes"].values) / users, 1)
    half_sure = _HALF_SURE_OVERLAPS / usual_length / (1 + (_FEW_USERS / users) ** 2)
    trust = np.ones((liked.height, len(SOURCES)))
    trust[:, :POPULAR] = (overlaps**2 / (overlaps**2 + half_sure**2))[:, None]
    return trust


def similar_users(
    tables: Learned, liked: Sparse, weights: Values, own: Positions, hidden: Positions
) -> Sparse:
    """The nearest training users, for the histories whose weights call for them."""
    raters = tables["raters"]
    wanted = (weights[:, USERS] != 0) | (weights[:, BOTH] != 0)
    if not wanted.any():
        return sparse.empty(liked.height, raters.width)
    liked = liked.where(np.repeat(wanted, liked.lengths()))
    left = Side(liked.with_values(liked.values * tables["item_scale"][liked.columns]), np.ones(liked.height))
    right = Side(raters, tables["user_scale"])
    found = top_products(Product(left, right, Formula(), own, hidden), SIMILAR_USERS)
    return found.with_values(found.values**_SHARPNESS)


def best_items(tables: Learned, query: Query, eligible: Eligible, n: int, parts: bool = False) -> Fused:
    """Each history's n best eligible items, padded with -1."""
    rows = len(query.weights)
    return _run(tables, query, eligible, np.arange(rows + 1) * n, np.full(rows * n, -1, np.int32), parts)


def given_items(tables: Learned, query: Query, rows: Positions, items: Positions) -> Fused:
    starts = sparse.starts_of(np.bincount(rows, minlength=len(query.weights)))
    return _run(tables, query, None, starts, items.astype(np.int32), False)


def _run(
    tables: Learned, query: Query, eligible: Eligible | None, starts: Offsets, items: Positions, parts: bool
) -> Fused:
    rows, width = len(query.weights), query.liked.width
    room = rows * BRIDGES
    out = Fused(
        starts,
        items,
        np.full(len(items), np.nan, np.float32),
        np.zeros((len(items) if parts else 0, len(SOURCES)), np.float32),
        np.empty((rows, len(SOURCES)), np.float32),
        np.empty(rows, np.float32),
        Sparse(np.arange(rows + 1) * BRIDGES, np.zeros(room, np.uint32), np.zeros(room, np.float32), width),
    )
    if rows:
        fuse(Tables._make(tables[name] for name in Tables._fields), query, eligible, out)
    return out

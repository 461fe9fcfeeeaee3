"""New items in a person's list. Each scores the weighted mean of its lenders' scores.

That takes a second pass over the person's history, and a new item is a guess. So in a list with plenty of trained
items to choose from, a new one competes only where its closest lender leads the list or is in a short history.
"""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Histories
from simfuse.methods.results import Kind, Source, Trace
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Floats, Indices, Mask

LEADING_PLACES = 3
_SHORT_HISTORY = 5  # items, such as a cart or a product page
_FEW_TRAINED = 100  # with no more than these to choose from, every new item competes


class Borrowing(NamedTuple):
    """New items are counted from 0 here, except in `banned`."""

    lenders: Sparse  # new × trained
    closest_borrowers: dict[int, list[int]]
    allowed: Mask
    banned: Sparse | None  # people × all items
    all_compete: bool


def plan_borrowing(
    table: ListableItems, allowed: Mask, banned: Sparse | None, named: bool
) -> Borrowing | None:
    """None if no new item has lenders. `named` says that the caller gave the items to choose from."""
    if not table.closest_borrowers:
        return None
    all_compete = named or bool(np.count_nonzero(allowed[: table.trained]) <= _FEW_TRAINED)
    new = allowed[table.trained :]
    return Borrowing(table.new.lenders, table.closest_borrowers, new, banned, all_compete)


def borrowed_scores(scorer: Scorer, histories: Histories, lenders: Sparse) -> Floats:
    """Histories × new items, given a row of `lenders` for each. NaN for one that has none."""
    items, columns = np.unique(lenders.columns, return_inverse=True)
    weights = Sparse(lenders.starts, columns.astype(np.uint32), lenders.values, len(items)).to_scipy()
    borrowed = (weights @ _lender_scores(scorer, histories, items).T).T
    return np.where(lenders.lengths() > 0, borrowed - _discount(scorer), np.nan)


def borrowed_trace(scorer: Scorer, history: Histories, lenders: Sparse) -> Trace:
    """One new item's score for one person, with a row for each of its lenders."""
    pair = np.zeros(len(lenders.columns), np.int32)
    parts = lenders.values * _lender_scores(scorer, history, lenders.columns)[0]
    trace = Trace.of(pair, Kind.BORROWED, parts, item=lenders.columns, weight=lenders.values)
    trace = trace.where(np.argsort(-parts, kind="stable"))
    discount = Trace.of(pair[:1], Kind.SHRINKAGE, -_discount(scorer))
    return Trace.join([trace, discount]) if _discount(scorer) > 0 else trace


def _lender_scores(scorer: Scorer, histories: Histories, items: Indices) -> Floats:
    """Histories × items: list scores, with the method's bonus where the person has had and liked the item."""
    rows = np.repeat(np.arange(len(histories), dtype=np.int32), len(items))
    columns = np.tile(items.astype(np.int32), len(histories))
    least = scorer.summary.mean if histories.explicit else 0.0
    liked = values_at(histories.cells, rows, columns) >= np.float32(least)
    scores = scorer.scores(histories, rows, columns).value + scorer.method.own_lender_bonus * liked
    return scores.reshape(len(histories), len(items))


def _discount(scorer: Scorer) -> float:
    """The bonus for a lender that the person has had orders new items well, but would put them above all others."""
    return scorer.method.own_lender_bonus / 2


def with_new_items(
    scorer: Scorer, histories: Histories, pools: Listed, borrowing: Borrowing, first_row: int
) -> Listed:
    """The pools of a block of people, with new items among them. A pool needs its `LEADING_PLACES`."""
    if borrowing.all_compete:
        contenders = [np.flatnonzero(borrowing.allowed & (borrowing.lenders.lengths() > 0))] * len(histories)
    else:
        contenders = [_near(histories.cells, pools, row, borrowing) for row in range(len(histories))]
    if not any(map(len, contenders)):
        return pools
    trained, merged = histories.cells.width, []
    for row, new in enumerate(map(np.array, contenders)):
        pool = pools.row(row)
        if borrowing.banned is not None:
            banned = borrowing.banned.take(slice(first_row + row, first_row + row + 1))
            new = new[~np.isin(trained + new, banned.columns)]
        if len(new):
            history = histories.take(slice(row, row + 1))
            (scores,) = borrowed_scores(scorer, history, borrowing.lenders.take(new))
            borrowed = Listed.of([len(new)], trained + new, scores, Source.NEW_ITEM)
            pool = pool.merged(borrowed._replace(predictions=np.full(len(new), np.nan)))
        merged.append(pool)
    return Listed.join(merged)


def _near(cells: Sparse, pools: Listed, row: int, borrowing: Borrowing) -> Any:
    start, stop = pools.starts.item(row), pools.starts.item(row + 1)
    lenders = pools.items[start : min(start + LEADING_PLACES, stop)].tolist()
    start, stop = cells.starts.item(row), cells.starts.item(row + 1)
    if stop - start <= _SHORT_HISTORY:
        lenders += cells.columns[start:stop].tolist()
    near = {new for lender in lenders for new in borrowing.closest_borrowers.get(lender, ())}
    return [new for new in sorted(near) if borrowing.allowed[new]]

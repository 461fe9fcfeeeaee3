"""New items in a person's list. Each scores the weighted mean of its lenders' scores.

That takes a second pass over the person's history, and a new item is a guess. So in a list with plenty of trained
items to choose from, a new one competes only where its closest lender leads the list or is in a short history.
"""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Histories
from simfuse.methods.results import Source
from simfuse.model.lists.filters import mask_of
from simfuse.model.lists.item_table import ItemTable
from simfuse.model.lists.listed import Listed
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Mask, Positions

LEADING_PLACES = 3
_SHORT_HISTORY = 5  # items, such as a cart or a product page
_FEW_TRAINED = 100  # with no more than these to choose from, every new item competes


class Borrowing(NamedTuple):
    lenders: Sparse  # new × trained
    closest: Positions  # each new item's closest lender
    candidates: Positions  # the new items that pass the filters and have lenders, counted from 0
    banned: Sparse | None  # people × all items
    all_compete: bool


def plan_borrowing(table: ItemTable, allowed: Mask, banned: Sparse | None, named: bool) -> Borrowing | None:
    """None if no new item can be listed. `named` says that the caller gave the items to choose from."""
    if len(table) == table.trained:
        return None
    (candidates,) = (allowed[table.trained :] & (table.closest_lenders >= 0)).nonzero()
    if len(candidates) == 0:
        return None
    all_compete = named or np.count_nonzero(allowed[: table.trained]) <= _FEW_TRAINED
    return Borrowing(table.new.lenders, table.closest_lenders, candidates, banned, bool(all_compete))


def with_new_items(
    scorer: Scorer, histories: Histories, pools: Listed, borrowing: Borrowing, first_row: int
) -> Listed:
    """The pools of a block of people, with new items among them. A pool needs its `LEADING_PLACES`."""
    trained = histories.cells.width
    contenders = [_contenders(histories, pools, row, borrowing, first_row) for row in range(len(histories))]
    if not any(map(len, contenders)):
        return pools
    merged = []
    for row, new in enumerate(contenders):
        pool = pools.row(row)
        if len(new):
            scores = scorer.borrowed_scores(histories.take(slice(row, row + 1)), borrowing.lenders.take(new))[
                0
            ]
            borrowed = Listed.of(np.array([len(new)]), trained + new, scores, Source.NEW_ITEM)
            pool = pool.merged(borrowed._replace(predictions=np.full(len(new), np.nan)))
        merged.append(pool)
    return Listed.join(merged)


def _contenders(
    histories: Histories, pools: Listed, row: int, borrowing: Borrowing, first_row: int
) -> Positions:
    cells, new = histories.cells, borrowing.candidates
    if not borrowing.all_compete:
        start, stop = pools.starts[row : row + 2].tolist()
        near = mask_of(pools.items[start : min(start + LEADING_PLACES, stop)], cells.width)
        start, stop = cells.starts[row : row + 2].tolist()
        if stop - start <= _SHORT_HISTORY:
            near[cells.columns[start:stop]] = True
        new = new[near[borrowing.closest[new]]]
    if borrowing.banned is not None and len(new):
        banned = borrowing.banned.take(slice(first_row + row, first_row + row + 1)).columns
        new = new[~np.isin(cells.width + new, banned)]
    return new

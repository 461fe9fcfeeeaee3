"""An item's list of similar items. It takes the same filters, rules and cut as a person's list."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.data.ratings import Ratings
from simfuse.methods.results import Source
from simfuse.model.lists import filters
from simfuse.model.lists.cutting import Cut, cut_lists
from simfuse.model.lists.list_options import ListRules, OptionError, Tell
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.lists.planning import plan_cut, why_empty
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Mask, Positions

_ITEMS_PER_BLOCK = 256
_LOOKALIKE_SHARE = 0.5  # of the best neighbour's similarity goes to a new item with the very same description


class NeighbourJob(NamedTuple):
    scorer: Scorer
    ratings: Ratings
    items: Positions  # whose neighbours are wanted
    allowed: Mask  # of the trained items, and then the new ones
    cut: Cut
    resemblance: Sparse  # new × trained
    lookalikes: Sparse  # trained × new


def plan_neighbours(
    scorer: Scorer, table: ListableItems, available: Mask, items: Positions, rules: ListRules, tell: Tell
) -> NeighbourJob:
    allowed, pairs = filters.allowed_items(table, available, rules, tell)
    if pairs is not None:
        raise OptionError("exclude", "takes items here, not pairs of user and item.")
    cut = plan_cut(scorer, table, rules)
    return NeighbourJob(scorer, table.ratings, items, allowed, cut, table.new.resemblance, table.lookalikes)


def stream_neighbours(job: NeighbourJob) -> Iterator[tuple[slice, Listed]]:
    blocks = blocks_of(len(job.items), _ITEMS_PER_BLOCK) or [slice(0, 0)]
    return zip(blocks, map_blocks(find_neighbours, job, blocks, "Finding neighbours"), strict=True)


def find_neighbours(job: NeighbourJob, rows: slice) -> Listed:
    return cut_lists(partial(_draw_pools, job), rows, job.cut)


def why_no_neighbours(job: NeighbourJob, rules: ListRules) -> str:
    if len(job.items) == 0:
        return "The list is empty: the model does not know this item."
    return why_empty(rules, job.allowed, "no item is like this one")


def _draw_pools(job: NeighbourJob, rows: slice, depth: int) -> Listed:
    items, trained = job.items[rows], len(job.ratings.items)
    known = items[items < trained]
    pools = _learned_neighbours(job, known, min(depth, trained))
    have_lookalikes = job.lookalikes.starts[known + 1] > job.lookalikes.starts[known]
    if len(known) == len(items) and not have_lookalikes.any():
        return pools
    lists, rows_of_known = [], iter(range(len(known)))
    for item in items.tolist():
        if item >= trained:
            lists.append(_by_description(job.resemblance, item - trained, 0, job.allowed))
        else:
            pool = pools.row(next(rows_of_known))
            best = pool.scores[0] if len(pool.scores) else 1.0
            new = _by_description(job.lookalikes, item, trained, job.allowed)
            lists.append(pool.merged(new._replace(scores=new.scores * _LOOKALIKE_SHARE * best)))
    return Listed.join(lists).between(0, depth)


def _learned_neighbours(job: NeighbourJob, items: Positions, depth: int) -> Listed:
    if len(items) == 0 or len(job.ratings) == 0:
        return Listed.nothing(len(items))
    allowed = job.allowed[: len(job.ratings.items)]
    return Listed.of_nearest(job.scorer.item_space(job.ratings).nearest(items, allowed, depth))


def _by_description(cosines: Sparse, row: int, first_position: int, allowed: Mask) -> Listed:
    """One row of cosines between descriptions, as a list. Its columns count from `first_position`."""
    entries = slice(*cosines.starts[row : row + 2])
    items, values = cosines.columns[entries] + first_position, cosines.values[entries]
    kept = allowed[items]
    listed = Listed.of([np.count_nonzero(kept)], items[kept], values[kept], Source.NEW_ITEM)
    return listed._replace(overlaps=np.zeros(len(listed.items), np.int32))

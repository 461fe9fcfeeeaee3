"""The users to offer an item to, by the score that it would have in their lists."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Histories
from simfuse.methods.learned_fusion import LearnedFusion
from simfuse.methods.results import Source
from simfuse.model.lists.borrowing import borrowed_scores
from simfuse.model.lists.list_options import ListOptions
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.planning import aimed
from simfuse.model.people import People
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions

_ALL_SCORED = 5000  # users; among more, only a pool of likely ones is scored
_SMALLEST_POOL = 1200
_POOL_PER_PLACE = 4
_NEIGHBOURS = 2000  # of the item, whose users are likely ones


class _AudienceJob(NamedTuple):
    scorer: Scorer
    histories: Histories
    item: int
    lenders: Sparse | None  # of a new item


def best_users(
    scorer: Scorer, table: ListableItems, everyone: People, item: int, n: int, include_seen: bool
) -> tuple[Positions, Floats]:
    """The n people that score an item highest. Those without evidence follow, the most active first."""
    histories = aimed(scorer, everyone.histories, ListOptions())
    wanted = np.ones(len(histories), bool)
    wanted[_holders(histories.hides if include_seen else histories.seen, item)] = False
    lenders = None
    if item >= table.trained:
        wanted[[row for row, items in everyone.untrained.items() if table.text(item) in items]] = False
        lenders = table.lenders_of(item)
    rows, size = np.flatnonzero(wanted), max(_SMALLEST_POOL, _POOL_PER_PLACE * n)
    # Only the default model's scores are known to follow the likeness that the pool is drawn by.
    if isinstance(scorer.method, LearnedFusion) and len(rows) > max(_ALL_SCORED, size):
        likelihood = _likelihood(scorer, table, histories, item, lenders)[rows]
        by_activity = -histories.cells.lengths()[rows]
        rows = np.sort(rows[np.lexsort((by_activity, -likelihood))[:size]])
    job = _AudienceJob(scorer, histories.take(rows), item, lenders)
    blocks = blocks_of(len(rows), scorer.method.lists_per_block)
    scores = np.concatenate([[], *map_blocks(_score_block, job, blocks, "Scoring users")])
    lengths = job.histories.cells.lengths()
    silent = np.isnan(scores) | (lengths == 0)
    floor = 0.0 if silent.all() else scores[~silent].min(initial=0.0) - 1
    scores[silent] = floor + lengths[silent] / table.trained
    best = np.argsort(-scores, kind="stable")[:n]
    return rows[best].astype(np.int32), scores[best]


def _holders(matrix: Sparse, item: int) -> Positions:
    """The rows that have an entry for this item."""
    return np.asarray(matrix.starts.searchsorted(np.flatnonzero(matrix.columns == item), "right") - 1)


def _likelihood(
    scorer: Scorer, table: ListableItems, histories: Histories, item: int, lenders: Sparse | None
) -> Floats:
    """The mean similarity of each history's items to the item."""
    nearness = np.zeros(table.trained)
    if item >= 0:
        seeds = np.array([item], np.int32) if lenders is None else lenders.columns.astype(np.int32)
        weights = np.ones(1) if lenders is None else lenders.values
        everything, count = np.ones(table.trained, bool), min(_NEIGHBOURS, table.trained)
        found = scorer.item_space(table.ratings).nearest(seeds, everything, count).products
        np.add.at(nearness, found.columns, found.values * weights[found.rows()])
        nearness[seeds] = nearness.max() or 1.0
    cells = histories.cells
    totals = np.bincount(cells.rows(), nearness[cells.columns], len(histories))
    return np.asarray(totals / np.maximum(cells.lengths(), 1))


def _score_block(job: _AudienceJob, block: slice) -> Floats:
    histories = job.histories.take(block)
    if job.lenders is not None:
        return borrowed_scores(job.scorer, histories, job.lenders)[:, 0]
    rows = np.arange(len(histories), dtype=np.int32)
    estimates = job.scorer.scores(histories, rows, np.full(len(rows), job.item, np.int32))
    return np.where(estimates.source == Source.MODEL, estimates.value, np.nan)

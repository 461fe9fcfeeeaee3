"""Finds who votes on each pair: the user's neighbours who rated the item, and the item's that the user rated."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.product import Product, nearest
from simfuse.arrays.sparse import Sparse, group, starts_of
from simfuse.data.interactions import Histories
from simfuse.methods.base import Learned
from simfuse.methods.neighbours.votes import Voters, choose, empty_voters
from simfuse.methods.similarity import Similarity
from simfuse.runtime.executor import blocks_by_cost, map_blocks
from simfuse.runtime.jit import Offsets, Positions

NOBODY = np.empty(0, np.int32)

_BLOCK_WORK = 8e6
_WORK_PER_VOTER = 50  # sorting one in, against one multiplication


class _Search(NamedTuple):
    similarities: Product | Sparse  # a row for each group of pairs, still to be computed or stored
    pair_starts: Offsets
    candidates: Sparse
    candidate_rows: Positions
    k: int


def compare_histories(similarity: Similarity, learned: Learned, histories: Histories) -> Product:
    return similarity.compare(learned["users"], histories.rated, histories.own, histories.hidden)


def compare_items(similarity: Similarity, space: Learned, by_item: Sparse, items: Any) -> Product:
    """These items (a slice or positions) against all the others."""
    own = np.arange(by_item.height, dtype=np.int32)[items]
    return similarity.compare(space, by_item.take(items), own, NOBODY)


def user_voters(
    similarity: Similarity, learned: Learned, histories: Histories, rows: Positions, items: Positions, k: int
) -> Voters:
    askers, pair_counts = np.unique(rows, return_counts=True)
    similarities = compare_histories(similarity, learned, histories.take(askers))
    voters = empty_voters(len(rows), k)
    _find(
        _Search(similarities, starts_of(pair_counts), learned["by_item"], items, k),
        np.arange(len(rows)),
        voters,
    )
    return voters


def item_voters(
    similarity: Similarity, learned: Learned, histories: Histories, rows: Positions, items: Positions, k: int
) -> Voters:
    """From `learned["table"]` for the items marked in `learned["tabled"]`, and computed for the rest."""
    voters = empty_voters(len(rows), k)
    tabled = learned["tabled"][items]
    for stored, pairs in ((True, np.flatnonzero(tabled)), (False, np.flatnonzero(~tabled))):
        if len(pairs) == 0:
            continue
        targets, groups = np.unique(items[pairs], return_inverse=True)
        pair_starts, order = group(groups, len(targets))
        similarities: Product | Sparse = (
            learned["table"].take(targets)
            if stored
            else compare_items(similarity, learned["items"], learned["by_item"], targets)
        )
        pairs = pairs[order]
        _find(_Search(similarities, pair_starts, histories.rated, rows[pairs], k), pairs, voters)
    return voters


def _find(search: _Search, pairs: Offsets, voters: Voters) -> None:
    similarities, starts, rows = search.similarities, search.candidates.starts, search.candidate_rows
    pair_costs = starts[rows + 1] - starts[rows] + _WORK_PER_VOTER * search.k
    row_costs = np.add.reduceat(pair_costs, search.pair_starts[:-1])
    if isinstance(similarities, Product):
        similarities, blocks = similarities.planned(row_costs)
        search = search._replace(similarities=similarities)
    else:
        blocks = blocks_by_cost(row_costs + similarities.lengths(), _BLOCK_WORK)
    for block, found in zip(
        blocks, map_blocks(_find_block, search, blocks, "Finding neighbours"), strict=True
    ):
        places = pairs[search.pair_starts[block.start] : search.pair_starts[block.stop]]
        for whole, part in zip(voters, found, strict=True):
            whole[places] = part


def _find_block(search: _Search, block: slice) -> Voters:
    similarities = search.similarities.take(block)
    if isinstance(similarities, Product):
        similarities = nearest(similarities, 0).products
    pair_starts = search.pair_starts[block.start : block.stop + 1]
    rows = search.candidate_rows[pair_starts[0] : pair_starts[-1]]
    voters = empty_voters(len(rows), search.k)
    choose(similarities, pair_starts - pair_starts[0], search.candidates, rows, voters)
    return voters

"""Similarity fusion with the other reading of a neighbourhood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simfuse.arrays.product import Product, top_products
from simfuse.data.interactions import Histories
from simfuse.methods.base import Learned
from simfuse.methods.neighbours.neighbour_search import Neighbours, compare_histories, compare_items
from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion
from simfuse.methods.neighbours.vote_sums import PairNeighbours
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Positions, Values

_NEIGHBOURS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class UnrestrictedFusion(SimilarityFusion):
    """The k nearest users and items, whether or not the rating exists, as in the paper's Table 1.

    Eq. 1 and 4 rank only those that have it. Here a neighbour without it takes a place and has no direct vote,
    but still counts in the third term.
    """

    def neighbour_batches(
        self,
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
        k: int,
        needed: Sequence[bool],
    ) -> Iterator[tuple[slice, PairNeighbours]]:
        by_item, centres = learned["by_item"], self.centres(learned, histories)
        near_users = _nearest(compare_histories(self.measure("users"), learned, histories), k)
        everything = slice(0, by_item.height)
        near_items = _nearest(compare_items(self.measure("items"), learned["items"], by_item, everything), k)
        of_item, of_history = (table.dense().astype(np.float32) for table in (by_item, histories.rated))
        for pairs in blocks_of(len(rows), max(1, _NEIGHBOURS_AT_ONCE // k)):
            asked, targets = rows[pairs], items[pairs]
            users = _with_ratings(near_users, asked, of_item, targets)
            others = _with_ratings(near_items, targets, of_history, asked)
            yield pairs, PairNeighbours(users, others, targets, centres._replace(own=centres.own[asked]))


def _nearest(similarities: Product, k: int) -> Neighbours:
    """Each row's k most similar, without their ratings."""
    top = top_products(similarities, k)
    nearest = Neighbours.empty(top.height, k)
    nearest.positions[:], nearest.counts[:] = 0, top.lengths()
    filled = np.arange(k) < nearest.counts[:, None]
    nearest.positions[filled], nearest.similarities[filled] = top.columns, top.values
    return nearest


def _with_ratings(nearest: Neighbours, rows: Positions, table: Values, table_rows: Positions) -> Neighbours:
    positions = nearest.positions[rows]
    return Neighbours(
        positions, nearest.similarities[rows], table[table_rows[:, None], positions], nearest.counts[rows]
    )

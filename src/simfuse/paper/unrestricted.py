"""Similarity fusion with the other reading of a neighbourhood."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simfuse.arrays.product import Product, top_products
from simfuse.data.interactions import Histories
from simfuse.methods.base import Learned
from simfuse.methods.neighbours.neighbourhood import Poll
from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion
from simfuse.methods.neighbours.voters import compare_histories, compare_items
from simfuse.methods.neighbours.votes import Voters, empty_voters
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Positions, Values

_VOTERS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class UnrestrictedFusion(SimilarityFusion):
    """The k nearest users and items, whether or not the rating exists, as in the paper's Table 1.

    Eq. 1 and 4 rank only those that have it. Here a neighbour without it takes a place and has no direct vote,
    but still counts in the third source.
    """

    def polls(
        self,
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
        k: int,
        needed: Sequence[bool],
    ) -> Iterator[tuple[slice, Poll]]:
        by_item, centres = learned["by_item"], self.centres(learned, histories)
        near_users = _nearest(compare_histories(self.measure("users"), learned, histories), k)
        everything = slice(0, by_item.height)
        near_items = _nearest(compare_items(self.measure("items"), learned["items"], by_item, everything), k)
        of_item, of_history = (table.dense().astype(np.float32) for table in (by_item, histories.rated))
        for pairs in blocks_of(len(rows), max(1, _VOTERS_AT_ONCE // k)):
            askers, targets = rows[pairs], items[pairs]
            users = _with_ratings(near_users, askers, of_item, targets)
            others = _with_ratings(near_items, targets, of_history, askers)
            yield pairs, Poll(users, others, targets, centres._replace(askers=centres.askers[askers]))


def _nearest(similarities: Product, k: int) -> Voters:
    """Each row's k most similar, without their ratings."""
    top = top_products(similarities, k)
    nearest = empty_voters(top.height, k)
    nearest.who[:], nearest.counts[:] = 0, top.lengths()
    filled = np.arange(k) < nearest.counts[:, None]
    nearest.who[filled], nearest.similarity[filled] = top.columns, top.values
    return nearest


def _with_ratings(nearest: Voters, rows: Positions, table: Values, table_rows: Positions) -> Voters:
    who = nearest.who[rows]
    return Voters(who, nearest.similarity[rows], table[table_rows[:, None], who], nearest.counts[rows])

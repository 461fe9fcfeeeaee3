"""Similarity fusion, as in Wang, de Vries and Reinders (2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from simfuse.arrays.product import top_products
from simfuse.arrays.sparse import starts_of
from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.neighbours.neighbour_search import compare_items
from simfuse.methods.settings import Count, Share
from simfuse.methods.similarity import Axis, Name, Similarity
from simfuse.methods.summary import descending
from simfuse.runtime.executor import ceil_div
from simfuse.runtime.jit import Floats

# Popular items cost the most to compare, so their whole rows are stored, up to this many cells.
_HEAD_CELLS = 4096 * 4096
_POOL = 100


@dataclass(frozen=True)
class SimilarityFusion(NeighbourMethod):
    """Each known rating r_vj predicts r_vj − (r̄_v − r̄_u) − (r̄_j − r̄_i) (Eq. 5).

    Similar users on the item, the user on similar items, and similar users on similar items each take a weighted
    mean of those. They weigh λ(1 − δ), (1 − λ)(1 − δ) and δ (Eq. 17), with λ `user_weight` and δ `smoothing`.
    """

    lists_per_block: ClassVar[int] = 128
    query_settings: ClassVar[tuple[str, ...]] = ("user_weight", "smoothing", "k")

    k: Count = 50
    user_weight: Share = 0.7
    smoothing: Share = 0.7
    user_similarity: Name = "cosine"
    item_similarity: Name = "adjusted-cosine"
    min_similarity: Share = 0.0

    @property
    def shares(self) -> tuple[float, float, float]:
        direct = 1 - self.smoothing
        return self.user_weight * direct, (1 - self.user_weight) * direct, self.smoothing

    def measure(self, axis: Axis) -> Similarity:
        name = self.user_similarity if axis == "users" else self.item_similarity
        return Similarity(name, "all" if name == "cosine" else "shared", min_similarity=self.min_similarity)

    def learn(self, ratings: Ratings) -> Learned:
        by_item, similarity = ratings.rated_by_item, self.measure("items")
        space = similarity.learn(ratings, "items")
        head_size = _HEAD_CELLS // max(by_item.height, 1) if self.shares[0] < 1 else 0
        head = np.sort(descending(by_item.lengths().astype(np.float64))[:head_size])
        rows = top_products(compare_items(similarity, space, by_item, head), 0)
        lengths, tabled = np.zeros(by_item.height, np.int64), np.zeros(by_item.height, bool)
        lengths[head], tabled[head] = rows.lengths(), True
        return self.learn_centres(ratings, users=True, items=True) | {
            "by_user": ratings.rated,
            "by_item": by_item,
            "users": self.measure("users").learn(ratings, "users"),
            "items": space,
            "table": rows._replace(starts=starts_of(lengths)),
            "tabled": tabled,
        }

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        return self.rank_variants([self], learned, histories, eligible, n)[0]

    def rank_variants(
        self, variants: Sequence[Self], learned: Learned, histories: Histories, eligible: Eligible, n: int
    ) -> list[Lists]:
        """The similar users draw pools of 100, once for each k, and the whole formula orders each pool."""
        lists = {
            one: one.rank_by_users(learned, histories, eligible, n) for one in variants if one.shares[0] == 1
        }
        for k in {one.k for one in variants if one not in lists}:
            alike = [one for one in variants if one.k == k and one not in lists]
            pools = alike[0].rank_by_users(learned, histories, eligible, ceil_div(n, _POOL) * _POOL)
            filled = pools.filled()
            rows = np.nonzero(filled)[0].astype(np.int32)
            scores = alike[0].rate_variants(alike, learned, histories, rows, pools.items[filled], of="score")
            lists |= {one: _ordered(pools, row, n) for one, row in zip(alike, scores, strict=True)}
        return [lists[one] for one in variants]

    def memory(self, ratings: Ratings) -> int:
        return super().memory(ratings) + 8 * len(ratings) + 8 * min(_HEAD_CELLS, len(ratings.items) ** 2)


def _ordered(pools: Lists, pair_scores: Floats, n: int) -> Lists:
    filled = pools.filled()
    scores = np.full(filled.shape, np.nan, np.float32)
    scores[filled] = pair_scores
    pool_numbers = np.broadcast_to(np.arange(filled.shape[1]) // _POOL, filled.shape)
    order = np.lexsort((pools.items, -scores, pool_numbers, np.isnan(scores)))[:, :n]
    # A later pool never outscores an earlier one, so that a shorter list stays a prefix.
    ordered = np.minimum.accumulate(np.take_along_axis(scores, order, 1), axis=1).astype(np.float64)
    lengths = np.count_nonzero(~np.isnan(ordered), axis=1).astype(np.int32)
    return Lists(np.take_along_axis(pools.items, order, 1), ordered, lengths)

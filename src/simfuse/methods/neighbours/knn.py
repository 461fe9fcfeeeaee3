"""User-user and item-item neighbours."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simfuse.arrays.product import top_products
from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible, Lists, empty_lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.neighbours import item_lists
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.neighbours.neighbour_search import compare_items
from simfuse.methods.neighbours.user_lists import Scoring, list_scores
from simfuse.methods.neighbours.vote_sums import ITEM_TERM
from simfuse.methods.settings import Amount, Count, Share, Size
from simfuse.methods.similarity import Axis, Name, Overlap, Similarity
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions
from simfuse.runtime.scratch import zeros

_PAIRS_PER_BLOCK = 20_000


@dataclass(frozen=True)
class _KNN(NeighbourMethod):
    query_settings: ClassVar[tuple[str, ...]] = ("k",)

    similarity: Name = "pearson"
    overlap: Overlap = "all"
    shrinkage: Amount = 10.0
    min_similarity: Share = 0.0
    min_overlap: Count = 1

    def measure(self, axis: Axis) -> Similarity:
        return Similarity(
            self.similarity, self.overlap, self.shrinkage, self.min_similarity, self.min_overlap
        )


@dataclass(frozen=True)
class UserKNN(_KNN):
    """c_u + Σ s·(r_vi − c_v) / Σ s over the k most similar users v who rated the item. On clicks, Σ s."""

    lists_per_block: ClassVar[int] = 64

    @property
    def shares(self) -> tuple[float, float, float]:
        return 1.0, 0.0, 0.0

    def learn(self, ratings: Ratings) -> Learned:
        return self.learn_centres(ratings, users=True, items=False) | {
            "by_user": ratings.rated,
            "by_item": ratings.rated_by_item,
            "users": self.measure("users").learn(ratings, "users"),
        }

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        return self.rank_by_users(learned, histories, eligible, n)


@dataclass(frozen=True)
class ItemKNN(_KNN):
    """c_i + Σ s·(r_uj − c_j) / Σ s over the k most similar items j that the user rated. On clicks, Σ s.

    Only the `keep` items most similar to i are stored and can vote. `keep=0` stores no table, and is exact.
    """

    trusted_term: ClassVar[int] = ITEM_TERM

    k: Count = 30
    keep: Size = 200

    @property
    def shares(self) -> tuple[float, float, float]:
        return 0.0, 1.0, 0.0

    def learn(self, ratings: Ratings) -> Learned:
        similarity = self.measure("items")
        space = similarity.learn(ratings, "items")
        learned = self.learn_centres(ratings, users=False, items=True)
        learned |= {"by_user": ratings.rated, "tabled": np.full(len(ratings.items), self.keep > 0)}
        if not self.keep:
            return learned | {"items": space, "by_item": ratings.rated_by_item}
        product = compare_items(similarity, space, ratings.rated_by_item, slice(0, len(ratings.items)))
        table = top_products(product._replace(right_columns=product.left.matrix), self.keep)
        learned |= {"table": table, "listed_by": table.transposed(), "k": self.k}
        return learned | {"most_support": item_lists.leading_sums(table, min(self.k, self.keep))}

    def rate(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        if not (self.keep and histories.explicit):
            return super().rate(learned, histories, rows, items)
        return self._from_table(learned, histories, rows, items)[:, 0]

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        if not self.keep:
            return super().score(learned, histories, rows, items)
        estimates, support = self._from_table(learned, histories, rows, items).T
        explicit = histories.explicit
        return list_scores(estimates if explicit else support, support, learned["low"], explicit)

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        if not self.keep:
            return super().rank(learned, histories, eligible, n)
        most_support = learned["most_support"]
        if self.k > learned["k"]:  # k was raised after learning
            most_support = np.full_like(most_support, np.inf)
        table = item_lists.StoredSimilarities(learned["table"], learned["listed_by"], most_support)
        width, explicit = len(most_support), histories.explicit
        lists = empty_lists(len(histories), n, predicted=explicit)
        # If every stored neighbour votes, the bounds are the scores.
        scoring = self.scoring(learned, histories, width if self.keep <= self.k else self.k)
        rated = histories.rated if explicit else histories.cells  # on clicks, no value is read
        sums, marks = zeros(item_lists.SUMS_PER_ITEM * width), zeros(width, np.uint32)
        item_lists.lists_from_items(rated, table, scoring, eligible, sums, marks, lists)
        return lists

    def memory(self, ratings: Ratings) -> int:
        items, lengths = len(ratings.items), ratings.cells.lengths()
        stored = min(items * min(self.keep, items), int(lengths @ lengths))  # two items must share a user
        return super().memory(ratings) + 16 * stored

    def _from_table(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Floats:
        """The estimate and Σ s for each pair."""
        shared = histories.rated, learned["table"], self.scoring(learned, histories, self.k), rows, items
        blocks = blocks_of(len(rows), _PAIRS_PER_BLOCK) or [slice(0, 0)]
        return np.concatenate(list(map_blocks(_estimate_block, shared, blocks, "Counting votes")))


def _estimate_block(shared: tuple[Sparse, Sparse, Scoring, Positions, Positions], pairs: slice) -> Floats:
    histories, table, scoring, rows, items = shared
    marks = zeros(table.width, np.uint32)
    return item_lists.estimate_pairs(histories, table, scoring, rows[pairs], items[pairs], marks)

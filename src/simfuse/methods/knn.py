"""User-user and item-item neighbours."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.kernels.lists import Eligible, Lists, empty_lists
from simfuse.kernels.neighbour_lists import lists_from_items
from simfuse.kernels.product import top_products
from simfuse.kernels.votes import ITEMS
from simfuse.methods.base import Learned
from simfuse.methods.neighbourhood import Neighbourhood
from simfuse.methods.settings import Amount, Count, Share, Size
from simfuse.methods.similarity import Axis, Name, Overlap, Similarity
from simfuse.methods.voters import compare_items


@dataclass(frozen=True)
class _KNN(Neighbourhood):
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

    k: Count = 30
    keep: Size = 200

    @property
    def shares(self) -> tuple[float, float, float]:
        return 0.0, 1.0, 0.0

    @property
    def witness(self) -> int:
        return ITEMS

    def learn(self, ratings: Ratings) -> Learned:
        similarity = self.measure("items")
        space = similarity.learn(ratings, "items")
        learned = self.learn_centres(ratings, users=False, items=True)
        learned |= {"by_user": ratings.rated, "tabled": np.full(len(ratings.items), self.keep > 0)}
        if not self.keep:
            return learned | {"items": space, "by_item": ratings.rated_by_item}
        everything = slice(0, len(ratings.items))
        table = top_products(compare_items(similarity, space, ratings.rated_by_item, everything), self.keep)
        return learned | {"table": table, "listed_by": table.transposed()}

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        if not self.keep:
            return super().rank(learned, histories, eligible, n)
        lists, scoring = empty_lists(len(histories), n), self.scoring(learned, histories)
        lists_from_items(histories.rated, learned["table"], learned["listed_by"], scoring, eligible, lists)
        return lists

    def memory(self, ratings: Ratings) -> int:
        return super().memory(ratings) + 16 * len(ratings.items) * min(self.keep, len(ratings.items))

"""Items' neighbours by one of the named similarities, as the classical models list them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from simfuse.arrays.product import Nearest, nearest, stream_nearest
from simfuse.arrays.sparse import Sparse, stack
from simfuse.arrays.vectors import LANES
from simfuse.data.ratings import Ratings
from simfuse.methods.similar_items.user_index import UserIndex, shuffled
from simfuse.methods.similarity import Similarity
from simfuse.runtime.jit import Mask, Positions


class ItemSpace(Protocol):
    """What a method knows of how items resemble each other."""

    @property
    def index(self) -> UserIndex:
        """Who has each item."""

    def nearest(self, items: Positions, allowed: Mask, n: int) -> Nearest:
        """Each item's n most similar among the `allowed`, best first, with how many users they share."""


@dataclass(frozen=True, eq=False)
class MeasuredItems:
    """Computed from the ratings when asked, so that a model stores nothing for it."""

    similarity: Similarity
    ratings: Ratings

    @cached_property
    def index(self) -> UserIndex:
        return UserIndex.of(self.ratings.cells, shuffled(self.ratings.users.hashes))

    @cached_property
    def _prepared(self) -> dict[str, Any]:
        return self.similarity.learn(self.ratings, "items")

    @cached_property
    def _prepared_by_item(self) -> Sparse:
        """This lets `LANES` popular items be compared at once."""
        by_user: Sparse = self._prepared["index"]
        return by_user.transposed()

    def nearest(self, items: Positions, allowed: Mask, n: int) -> Nearest:
        by_item, barred = self.ratings.rated_by_item, np.flatnonzero(~allowed).astype(np.int32)
        product = self.similarity.compare(self._prepared, by_item.take(items), items, barred)
        if len(items) < LANES:
            return nearest(product, n, counted=True)
        blocks = stream_nearest(product._replace(right_columns=self._prepared_by_item), n, counted=True)
        products, overlaps = zip(*(block for _, block in blocks), strict=True)
        return Nearest(stack(products), np.concatenate(overlaps))

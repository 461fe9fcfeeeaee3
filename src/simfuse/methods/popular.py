"""The same list for everyone: the items that the most users have."""

from dataclasses import dataclass

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists, empty_lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods import fading
from simfuse.methods.base import Learned, Method
from simfuse.runtime.jit import Floats


@dataclass(frozen=True)
class Popular(Method):
    """Offers no evidence of its own, so every list is the popular fill and every rating the fallback.

    With a `half_life`, such as "90d", a user counts for an item by how recently they had it.
    """

    half_life: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        fading.seconds_of(self.half_life)

    def popularity(self, ratings: Ratings) -> Floats:
        if self.half_life is None:
            return super().popularity(ratings)
        clock = fading.learn_clock(ratings.interactions, fading.seconds_of(self.half_life))
        weights = fading.cell_fading(clock, ratings.interactions, ratings.cells)
        return np.bincount(ratings.cells.columns, weights, len(ratings.items)) / len(ratings.users)

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        return empty_lists(len(histories), n)

"""The two lists that a shop can make by counting: its recent bestsellers, and what a person buys most often."""

from dataclasses import dataclass

import numpy as np

from simfuse.arrays.cell_weights import pool
from simfuse.arrays.pairs import values_at
from simfuse.arrays.top_lists import Eligible, Lists, empty_lists
from simfuse.data.interactions import Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, Method
from simfuse.methods.summary import descending
from simfuse.methods.trends import share_a_clock, trending_shares
from simfuse.runtime.jit import Floats, Positions

_HALF_LIVES = (0.5, 0.15, 0.05, 0.015, 0.005)  # as shares of all events; the first wins a tie
_VALIDATION_SHARE = 0.2
_VALIDATED_PLACES = 50


@dataclass(frozen=True)
class RecentBestsellers(Method):
    """The same list for everyone: the items with the most recent events. Without times it is `popular`.

    How fast an event fades is chosen on the training data, by how well the list foresees its last fifth.
    """

    def popularity(self, ratings: Ratings) -> Floats:
        if not share_a_clock(ratings):
            return super().popularity(ratings)
        return trending_shares(ratings.interactions, _best_half_life(ratings.interactions))

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        return empty_lists(len(histories), n)


@dataclass(frozen=True)
class OwnMostFrequent(RecentBestsellers):
    """A person's own items, by how many times they had each. Recent bestsellers break ties and fill the list."""

    def learn(self, ratings: Ratings) -> Learned:
        return {"recent": self.popularity(ratings)}

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        events, cells = histories.interactions.events, histories.cells
        counted = histories.explicit | (events.values > 0)
        counts = cells.with_values(pool(events, counted.astype(np.float32), cells, True))
        return np.asarray(values_at(counts, rows, items) + learned["recent"][items])

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        rows, items = histories.cells.rows(), histories.cells.columns.astype(np.int32)
        listable = eligible.allowed[items] & np.isnan(values_at(eligible.banned, rows, items))
        rows, items = rows[listable], items[listable]
        scores = self.score(learned, histories, rows, items)
        order = np.lexsort((-scores, rows))
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        lists, top = empty_lists(len(histories), n), places < n
        lists.items[rows[top], places[top]] = items[order[top]]
        lists.scores[rows[top], places[top]] = scores[order[top]]
        lists.lengths[:] = np.bincount(rows[top], minlength=len(histories))
        return lists


def _best_half_life(interactions: Interactions) -> float:
    """The one whose top items, with nDCG's discount, were new to the most people in the last events."""
    assert interactions.times is not None
    times = np.nan_to_num(interactions.times, nan=-np.inf)
    earlier = interactions.where(times <= np.quantile(times, 1 - _VALIDATION_SHARE, method="lower"))
    newly_chosen = interactions.cells.column_counts() - earlier.cells.column_counts()

    def gain(half_life: float) -> float:
        top = descending(trending_shares(earlier, half_life))[:_VALIDATED_PLACES]
        return float(np.sum(newly_chosen[top] / np.log2(np.arange(len(top)) + 2)))

    return max(_HALF_LIVES, key=gain)

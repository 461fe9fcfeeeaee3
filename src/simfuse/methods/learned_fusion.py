"""The default model: sources of evidence, weighed by what held-out data says of them."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods import fading
from simfuse.methods.base import Learned, Target
from simfuse.methods.learned_lists import ranking
from simfuse.methods.learned_lists.signals.joint_weights import head_size
from simfuse.methods.learned_ratings import rating
from simfuse.methods.popular import Popular
from simfuse.methods.results import Estimates, Trace
from simfuse.methods.similar_items import learned_similarity
from simfuse.methods.similar_items.item_space import ItemSpace
from simfuse.runtime import blas
from simfuse.runtime.executor import together
from simfuse.runtime.jit import Floats, Positions

_HEAD_WORTH_THREADS = 3000  # items
_BOTH_AT_ONCE = 20_000_000  # ratings; on more, the memory matters more than the time


@dataclass(frozen=True)
class LearnedFusion(Popular):
    """Needs no settings. With a `half_life`, such as "90d", old events fade.

    `rating` predicts ratings and `ranking` orders lists. Clicks have only the second.
    Where the data has times, lists use them. Someone with no history gets what is trending, or popular.
    """

    answers_aims: ClassVar[bool] = True
    own_lender_bonus: ClassVar[float] = 7.0  # in log odds; chosen on held-out items

    def learn(self, ratings: Ratings) -> Learned:
        with blas.one_thread() if head_size(ratings.cells) < _HEAD_WORTH_THREADS else nullcontext():
            learned = self._learn_halves(ratings)
            return learned | {"similar": learned_similarity.learn(ratings, learned.get("rating"))}

    def _learn_halves(self, ratings: Ratings) -> Learned:
        half_life = fading.seconds_of(self.half_life)
        lists, predictions = (partial(half.learn, ratings, half_life) for half in (ranking, rating))
        if not ratings.explicit:
            return {"ranking": lists()}
        halves = together(lists, predictions) if len(ratings) <= _BOTH_AT_ONCE else (lists(), predictions())
        return dict(zip(("ranking", "rating"), halves, strict=True))

    def rate(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Floats | Estimates:
        if "rating" in learned:
            return rating.rate(learned["rating"], histories, rows, items)
        return self.score(learned, histories, rows, items)

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return ranking.score(learned["ranking"], histories, rows, items)

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        return ranking.rank(learned["ranking"], histories, eligible, n)

    def trace(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, of: Target
    ) -> Trace:
        if of == "prediction" and "rating" in learned:
            return rating.trace(learned["rating"], histories, rows, items)
        return ranking.trace(learned["ranking"], histories, rows, items)

    def strongest(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Trace:
        return ranking.strongest(learned["ranking"], histories, rows, items)

    def time_effects(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, times: Floats
    ) -> Floats:
        return rating.time_effects(learned["rating"], histories, rows, items, times)

    def item_space(self, learned: Learned, ratings: Ratings) -> ItemSpace:
        return learned_similarity.LearnedItems.of(learned["similar"])

    def fall_back(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Estimates | None:
        if "rating" in learned:
            return rating.fall_back(learned["rating"], histories, rows, items)
        return None

    def memory(self, ratings: Ratings) -> int:
        lists, predictions = ranking.memory(ratings), rating.memory(ratings) if ratings.explicit else 0
        if len(ratings) > _BOTH_AT_ONCE:  # a third of it outlasts the learning of the lists
            return max(lists, lists // 3 + predictions) + learned_similarity.memory(ratings)
        return lists + predictions + learned_similarity.memory(ratings)

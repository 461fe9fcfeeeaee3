"""The default model: sources of evidence, weighed by what held-out data says of them."""

from dataclasses import dataclass

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.kernels.jit import Floats, Positions
from simfuse.kernels.lists import Eligible, Lists
from simfuse.methods import fading
from simfuse.methods.base import Learned, Target
from simfuse.methods.learned_fusion import ranking, rating
from simfuse.methods.popular import Popular
from simfuse.methods.results import Estimates, Trace


@dataclass(frozen=True)
class LearnedFusion(Popular):
    """Needs no settings. With a `half_life`, such as "90d", old events fade.

    `rating` predicts ratings and `ranking` orders lists. Clicks have only the second.
    Someone with no history gets the `popular` list.
    """

    def learn(self, ratings: Ratings) -> Learned:
        half_life = fading.seconds_of(self.half_life)
        learned = super().learn(ratings) | {"ranking": ranking.learn(ratings, half_life)}
        if ratings.explicit:
            learned["rating"] = rating.learn(ratings, half_life)
        return learned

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

    def fall_back(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Estimates:
        if "rating" in learned:
            return rating.fall_back(learned["rating"], histories, rows, items)
        return super().fall_back(learned, histories, rows, items)

    def memory(self, ratings: Ratings) -> int:
        return ranking.memory(ratings) + (rating.memory(ratings) if ratings.explicit else 0)

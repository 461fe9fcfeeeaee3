"""What an answer means: a preference from 0 to 1, and whether it is a yes or a no."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.repeats import merge
from simfuse.arrays.sparse import Sparse
from simfuse.data.event_kinds import is_hide_or_unhide
from simfuse.data.interactions import Interactions
from simfuse.data.ratings import Ratings
from simfuse.runtime.jit import Floats, Positions

Verdicts = NDArray[np.int8]
YES, NO = 1, -1  # and 0 for neither

_HALF_SCALE = 2.5  # how many standard deviations lie between a rater's average and either end


def answers_in(interactions: Interactions) -> Sparse:
    """Each pair's latest answer. Unlike the cells of likes, this keeps a like that was taken back."""
    if interactions.explicit or interactions.cells is interactions.events:
        return interactions.cells
    if interactions.kinds is not None:
        interactions = interactions.where(~is_hide_or_unhide(interactions.kinds))
    return merge(interactions.events, interactions.times, add_up=False)


def rank_strengths(values: NDArray[Any]) -> NDArray[Any]:
    """1 / rank. A value of 1 or less is a strength already, and one of 0 or less takes a choice back."""
    return np.where(values > 1, 1 / np.maximum(values, 1), values)


def logistic(values: NDArray[Any]) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2), np.float64)


@dataclass(frozen=True)
class Scale:
    """The kind of answers. Ranks are held as likes of strength 1 / rank."""

    kind: Literal["likes", "ranks", "yes/no", "ratings"]
    low: float = 0.0
    middle: float = 0.0
    mean: float = 0.0
    variance: float = 1.0

    @classmethod
    def of(cls, ratings: Ratings) -> Scale:
        if not ratings.explicit:
            return cls("ranks" if ratings.schema.ranked else "likes")
        values = ratings.rated.values.astype(np.float64)
        low, high = float(values.min()), float(values.max())
        if low in (-1, 0, 1) and np.isin(values, [low, 1]).all():
            return cls("yes/no", min(low, 0.0))
        # If nobody gave under three stars, three is still the middle of five.
        middle = 0.0 if low < 0 < high else (min(low, 1) + high) / 2
        return cls("ratings", low, middle, float(values.mean()), float(values.var()) or 1.0)

    @property
    def highest_guess(self) -> float:
        """Low enough that two people who chose each other outscore every pair with a prediction in it."""
        return 0.5 if self.kind == "ranks" else 1 - 1e-6

    def stated(self, rated: Sparse, rows: Positions, answers: NDArray[Any]) -> tuple[Floats, Verdicts]:
        """The preference and the verdict in answers that these rows of `rated` gave."""
        if self.kind == "ratings":
            lenient = (answers > rated.row_means()[rows]) & (self.low >= 0)
            verdicts = np.select([answers > self.middle, (answers < self.middle) & ~lenient], [YES, NO])
            return self.standing(rated, rows, answers), verdicts.astype(np.int8)
        worth = (2 + rank_strengths(answers)) / 3 if self.kind == "ranks" else 1.0
        return np.where(answers > 0, worth, 0.0), np.where(answers > 0, YES, NO).astype(np.int8)

    def standing(self, rated: Sparse, rows: Positions, ratings: NDArray[Any]) -> Floats:
        """Where ratings stand among the rater's own. Someone who never varies is compared with everyone."""
        means, raters = rated.row_means(), rated.rows()
        squares = np.bincount(raters, (rated.values - means[raters]) ** 2, rated.height)
        varies = squares > 1e-9 * self.variance
        variances = np.where(varies, (squares + self.variance) / (rated.lengths() + 1), self.variance)
        centres = np.where(varies, means, self.mean)
        heights = (ratings - centres[rows]) / (_HALF_SCALE * np.sqrt(variances[rows]))
        # A straight line keeps the gaps that the market model needs. It bends only at its ends, to keep order.
        standings: Floats = 0.5 + 0.5 * heights / (1 + heights**8) ** (1 / 8)
        return standings

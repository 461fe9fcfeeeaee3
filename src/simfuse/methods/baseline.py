"""Means, and the damped biases that other methods start from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_lists import Eligible, Lists, empty_lists, extend
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, Method, Target
from simfuse.methods.results import Estimates, Kind, Source, Trace
from simfuse.methods.settings import Amount, Count
from simfuse.methods.summary import descending, rating_statistics
from simfuse.runtime.jit import Floats, Positions, kernel

# An item with this many ratings keeps half of its height above the bottom of the scale in a list.
_HALF_TRUSTED_RATINGS = 5


@kernel
def row_biases(
    matrix: Sparse, mean: float, column_biases: Floats, damping: float, column_sums: Floats
) -> Floats:
    """Σ(r − mean − column bias) / (n + damping) for each row; 0 for an empty one.

    If there are `column_sums`, each gains its rows' biases, so that the other half of a pass needs no transpose.
    """
    biases = np.zeros(len(matrix.starts) - 1, np.float64)
    for row in range(len(biases)):
        count = matrix.starts[row + 1] - matrix.starts[row]
        total = 0.0
        for entry in span(matrix.starts, row):
            total += matrix.values[entry] - column_biases[matrix.columns[entry]]
        bias = biases[row] = (total - count * mean) / (count + damping) if count else 0.0
        if len(column_sums):
            for entry in span(matrix.starts, row):
                column_sums[matrix.columns[entry]] += bias
    return biases


def learn_biases(by_user: Sparse, damping: float = 5.0, passes: int = 10) -> Learned:
    """b_u = Σ(r − μ − b_i) / (n_u + damping), then b_i = Σ(r − μ − b_u) / (n_i + damping), from b_i = 0."""
    mean = float(by_user.values.mean(dtype=np.float64)) if len(by_user.values) else 0.0
    counts, item = by_user.column_counts(), np.zeros(by_user.width)
    excess = by_user.column_sums() - counts * mean
    for _ in range(passes):
        previous, raters = item, np.zeros(by_user.width)
        user = row_biases(by_user, mean, previous, damping, raters)
        item = (excess - raters) / (np.maximum(counts, 1) + damping)
    # With the item biases of the pass before, a training user's history gives back exactly their b_u.
    return {"mean": mean, "user": user, "item": item, "previous_item": previous, "damping": damping}


def history_biases(biases: Learned, rated: Sparse) -> Floats:
    """b_u for each history."""
    return row_biases(rated, biases["mean"], biases["previous_item"], biases["damping"], np.empty(0))


def bias_estimates(biases: Learned, histories: Histories, rows: Positions, items: Positions) -> Estimates:
    """μ + b_u + b_i as a fallback, where an unknown side adds nothing."""
    item_bias = np.where(items >= 0, biases["item"][items], 0.0)
    informed = (items >= 0) | (histories.rated.lengths()[rows] > 0)
    source = np.where(informed, Source.BIAS, Source.GLOBAL_MEAN).astype(np.uint8)
    return Estimates(biases["mean"] + history_biases(biases, histories.rated)[rows] + item_bias, source)


@dataclass(frozen=True)
class Baseline(Method):
    """μ + b_u + b_i. The three means are the same sum, with undamped biases on one side or none.

    Clicks have no ratings to average, so there every baseline is `popular`.
    """

    kind: Literal["bias", "global-mean", "user-mean", "item-mean"] = "bias"
    damping: Amount = 5.0
    passes: Count = 10

    def learn(self, ratings: Ratings) -> Learned:
        mean, low, _ = rating_statistics(ratings)
        item_mean = ratings.rated.column_means()
        zeros = np.zeros(len(ratings.items))
        biases: Learned = {"mean": mean, "item": zeros, "previous_item": zeros, "damping": 0.0}
        if self.kind == "bias":
            biases = learn_biases(ratings.rated, self.damping, self.passes)
        elif self.kind == "item-mean":
            biases["item"] = np.nan_to_num(item_mean - mean)
        counts = ratings.rated.column_counts()
        height = biases["mean"] + biases["item"] - low
        item_score = low + height * counts / (counts + _HALF_TRUSTED_RATINGS)
        return {
            "biases": biases,
            "item_mean": item_mean,
            "item_score": item_score,
            "score_order": descending(item_score),
        }

    def rate(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        known = np.ones(len(rows), bool)
        if self.kind in ("bias", "user-mean"):
            known &= histories.rated.lengths()[rows] > 0
        if self.kind in ("bias", "item-mean"):
            known &= ~np.isnan(learned["item_mean"][items])
        biases = learned["biases"]
        value = biases["mean"] + self._user_biases(learned, histories)[rows] + biases["item"][items]
        return np.where(known, value, np.nan)

    def fall_back(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Estimates:
        if self.kind == "bias":
            return bias_estimates(learned["biases"], histories, rows, items)
        own_mean = (histories.rated.lengths()[rows] > 0) & (self.kind == "user-mean")
        source = np.where(own_mean, Source.USER_MEAN, Source.GLOBAL_MEAN).astype(np.uint8)
        return Estimates(learned["biases"]["mean"] + self._user_biases(learned, histories)[rows], source)

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        scores = learned["item_score"][items] + self._user_biases(learned, histories)[rows]
        return np.where((histories.rated.lengths()[rows] > 0) & histories.explicit, scores, np.nan)

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        lists = empty_lists(len(histories), n)
        if histories.explicit:
            offsets = self._user_biases(learned, histories)
            extend(learned["score_order"], learned["item_score"], offsets, eligible, lists)
            lists.lengths[histories.rated.lengths() == 0] = 0
        return lists

    def trace(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, of: Target
    ) -> Trace:
        result = (self.score if of == "score" else self.rate)(learned, histories, rows, items)
        pairs = np.flatnonzero(~np.isnan(result))
        rows, items, biases = rows[pairs], items[pairs], learned["biases"]
        parts = [Trace.of(pairs, Kind.BASELINE, biases["mean"])]
        if self.kind in ("bias", "user-mean"):
            parts.append(Trace.of(pairs, Kind.USER_BIAS, self._user_biases(learned, histories)[rows]))
        if self.kind in ("bias", "item-mean"):
            parts.append(Trace.of(pairs, Kind.ITEM_BIAS, biases["item"][items], item=items))
        if of == "score":
            shrinkage = learned["item_score"][items] - biases["mean"] - biases["item"][items]
            parts.append(Trace.of(pairs, Kind.SHRINKAGE, shrinkage))
        return Trace.join(parts)

    def _user_biases(self, learned: Learned, histories: Histories) -> Floats:
        if self.kind in ("bias", "user-mean"):
            return history_biases(learned["biases"], histories.rated)
        return np.zeros(len(histories))

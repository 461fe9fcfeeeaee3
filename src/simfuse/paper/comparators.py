"""The four methods that Table 4 compares with, as we read them from secondary descriptions.

They work on whole users × items tables, with NaN for a missing rating: the paper's data is small.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, Method
from simfuse.methods.settings import Between, Count, Share, Size
from simfuse.runtime.jit import Floats, Positions

_RESIDUE = 1e-9  # what rounding leaves of a deviation or a correlation that should be 0
_MOST_LEVELS = 21
_PRIOR_RATINGS = 5  # of the common variance, in each user's own


@dataclass(frozen=True)
class _Tabular(Method):
    def predictions(self, learned: Learned, histories: Histories) -> Floats:
        """A rating of every item for every history."""
        raise NotImplementedError

    def rate(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return self.predictions(learned, histories)[rows, items]

    def memory(self, ratings: Ratings) -> int:
        return 64 * len(ratings.users) * len(ratings.items)


@dataclass(frozen=True)
class PCC(_Tabular):
    """Breese et al. 1998: r̄_u + Σ s·(r_vi − r̄_v) / Σ s over all raters v, by Pearson over shared items."""

    def learn(self, ratings: Ratings) -> Learned:
        return {"deviations": _deviations(ratings.rated)}

    def predictions(self, learned: Learned, histories: Histories) -> Floats:
        deviations = learned["deviations"]
        similarity = _neighbours_only(_pearson(_deviations(histories.rated), deviations), histories, 0.0)
        return _voted(histories, similarity, np.nan_to_num(deviations), 1.0 - np.isnan(deviations))


@dataclass(frozen=True)
class PersonalityDiagnosis(_Tabular):
    """Pennock et al. 2000: the mode of P(r) ∝ Σ_v g(r, r_vi) Π_j g(r_uj, r_vj).

    g(x, y) is a Gaussian around y that sums to 1 over the scale, and is uniform where v has no rating.
    `sigma` is in quarters of the scale, which are stars from 1 to 5. A fine scale is cut to 21 levels.
    """

    sigma: Annotated[float, Between(0.2)] = 2.5

    def learn(self, ratings: Ratings) -> Learned:
        levels = np.unique(ratings.rated.values).astype(np.float64)
        if len(levels) > _MOST_LEVELS:
            levels = np.linspace(levels[0], levels[-1], _MOST_LEVELS)
        sigma = self.sigma * (np.ptp(levels) or 1.0) / 4
        noise = np.exp(-0.5 * ((levels[:, None] - levels) / sigma) ** 2)
        # A row for each x. The last column is for a missing y.
        noise = np.column_stack([noise / noise.sum(axis=0), np.full(len(levels), 1 / len(levels))])
        return {"levels": levels, "noise": noise, "table": _level_table(ratings.rated, levels)}

    def predictions(self, learned: Learned, histories: Histories) -> Floats:
        levels, noise, table = learned["levels"], learned["noise"], learned["table"]
        given = _level_table(histories.rated, levels)
        log_likelihood = np.zeros((len(given), len(table)))
        for level, chances in enumerate(noise):
            log_likelihood += (given == level) @ np.log(chances)[table].T
        log_likelihood = _neighbours_only(log_likelihood, histories, np.finfo(np.float64).min)
        likelihood = softmax(log_likelihood, axis=1)
        mode, highest = np.zeros(given.shape), np.zeros(given.shape)
        for level, chances in zip(levels, noise, strict=True):
            chance = likelihood @ chances[table]
            mode[chance > highest * (1 + _RESIDUE)] = level
            highest = np.maximum(highest, chance)
        return np.where(likelihood @ (table < len(levels)) > 0, mode, np.nan)


@dataclass(frozen=True)
class AspectModel(_Tabular):
    """Hofmann 2004: p(r | u, i) = Σ_z P(z | u) N(r; μ_iz, σ_iz), on ratings standardised for each user.

    EM fits it. A history is folded in by updating P(z | u) alone. Each Gaussian starts with one rating's worth
    of N(0, 1), or a class with one rater of an item would have no variance.
    """

    classes: Count = 10
    passes: Count = 20
    seed: Size = 0

    def learn(self, ratings: Ratings) -> Learned:
        rated = ratings.rated
        deviations = rated.values - rated.row_means()[rated.rows()]
        learned: Learned = {"user_variance": float(np.mean(deviations**2)) or 1.0}
        scores = _standardised(rated, learned["user_variance"])[0][:, None]
        users, items = rated.rows(), rated.columns
        posterior = np.random.default_rng(self.seed).dirichlet(np.ones(self.classes), rated.height)[users]
        for _ in range(self.passes):
            weight = _totals(items, posterior, rated.width) + 1
            mean = _totals(items, posterior * scores, rated.width) / weight
            spread = _totals(items, posterior * (scores - mean[items]) ** 2, rated.width)
            learned |= {"class_means": mean, "class_variances": (spread + 1) / weight}
            posterior = _shares(_mixtures(rated, posterior)[users] * _densities(learned, items, scores))
        return learned

    def predictions(self, learned: Learned, histories: Histories) -> Floats:
        rated = histories.rated
        scores, spreads = _standardised(rated, learned["user_variance"])
        densities = _densities(learned, rated.columns, scores[:, None])
        mixtures = np.ones((rated.height, self.classes))
        for _ in range(self.passes):
            mixtures = _mixtures(rated, _shares(mixtures[rated.rows()] * densities))
        expected: Floats = mixtures @ learned["class_means"].T
        return rated.row_means()[:, None] + spreads[:, None] * expected


@dataclass(frozen=True)
class SCBPCC(_Tabular):
    """Xue et al. 2005: user-based Pearson over the `k` nearest users, after clusters fill in their gaps.

    A missing deviation becomes the mean one of the user's k-means cluster. It weighs `smoothing`, and a real one
    1 − `smoothing`, both in the similarity and in the vote.
    """

    clusters: Count = 20
    smoothing: Share = 0.35
    k: Count = 20
    passes: Count = 10

    def learn(self, ratings: Ratings) -> Learned:
        deviations = _deviations(ratings.rated)
        missing, known = np.isnan(deviations), np.nan_to_num(deviations)
        centroids = deviations[: self.clusters]
        for _ in range(self.passes):
            # Rounded, so that correlations of exactly 1 tie, and go to the first cluster.
            cluster = _pearson(deviations, centroids).round(9).argmax(axis=1)
            members = 1.0 * (np.arange(len(centroids))[:, None] == cluster)
            centroids = _ratio(members @ known, members @ ~missing)
        weights = np.where(missing, self.smoothing, 1 - self.smoothing)
        filled = np.where(missing, np.nan_to_num(centroids)[cluster], deviations)
        return {"weights": weights, "weighted": weights * filled}

    def predictions(self, learned: Learned, histories: Histories) -> Floats:
        similarity = _pearson(_deviations(histories.rated), learned["weighted"])
        similarity = _neighbours_only(similarity, histories, 0.0)
        farther = np.argsort(-similarity.round(9), axis=1, kind="stable")[:, self.k :]
        np.put_along_axis(similarity, farther, 0.0, axis=1)
        return _voted(histories, similarity, learned["weighted"], learned["weights"])


COMPARATORS: dict[str, Method] = {
    "scbpcc": SCBPCC(),
    "am": AspectModel(),
    "pd": PersonalityDiagnosis(),
    "pcc": PCC(),
}


def _deviations(rated: Sparse) -> Floats:
    return rated.dense() - rated.row_means()[:, None]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    quotients: Floats = np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)
    return quotients


def _pearson(left: Floats, right: Floats) -> Floats:
    """Between rows of deviations, over the columns that both have. 0 where either has no variance."""
    a, b = (np.where(np.abs(side) > _RESIDUE, side, 0.0) for side in (left, right))
    squares = (a**2 @ ~np.isnan(right).T) * (~np.isnan(left) @ (b**2).T)
    return np.nan_to_num(_ratio(a @ b.T, np.sqrt(squares)))


def _neighbours_only(scores: Floats, histories: Histories, otherwise: float) -> Floats:
    """Histories × training users, without a history's own row and the deleted ones."""
    users = np.arange(scores.shape[1])
    return np.where((users == histories.own[:, None]) | np.isin(users, histories.hidden), otherwise, scores)


def _voted(histories: Histories, similarity: Floats, weighted_deviations: Floats, weights: Floats) -> Floats:
    votes = np.where(similarity > _RESIDUE, similarity, 0.0)
    return histories.rated.row_means()[:, None] + _ratio(votes @ weighted_deviations, votes @ weights)


def _level_table(rated: Sparse, levels: Floats) -> NDArray[np.intp]:
    """Each rating's nearest level, and `len(levels)` where there is none."""
    nearest = np.searchsorted((levels[1:] + levels[:-1]) / 2, rated.values)
    return rated.with_values(nearest).dense(len(levels)).astype(np.intp)


def _shares(weights: Floats) -> Floats:
    return _ratio(weights, weights.sum(axis=1, keepdims=True))


def _totals(groups: NDArray[np.integer], values: Floats, count: int) -> Floats:
    """The rows of `values`, added up by group."""
    groups = groups.astype(np.intp)
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])


def _standardised(rated: Sparse, common_variance: float) -> tuple[Floats, Floats]:
    """Each rating as a z-score among its user's, and each user's standard deviation."""
    users = rated.rows()
    deviations = rated.values - rated.row_means()[users]
    squares = np.bincount(users, deviations**2, rated.height) + _PRIOR_RATINGS * common_variance
    spreads = np.sqrt(squares / (rated.lengths() + _PRIOR_RATINGS))
    return deviations / spreads[users], spreads


def _densities(learned: Learned, items: NDArray[np.integer], scores: Floats) -> Floats:
    """N(r; μ_iz, σ_iz) for each rating and class, up to a factor for each rating."""
    mean, variance = learned["class_means"], learned["class_variances"]
    logs = -0.5 * ((scores - mean[items]) ** 2 / variance[items] + np.log(variance)[items])
    return np.asarray(softmax(logs, axis=1))


def _mixtures(rated: Sparse, posterior: Floats) -> Floats:
    """P(z | u). The residue keeps a class from dying out for good, and serves a user without ratings."""
    return _shares(_totals(rated.rows(), posterior, rated.height) + _RESIDUE)

"""From a model's estimate to the chance of a yes, by logistic regression on answers that it has not seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.kernels.jit import Floats, Mask, Positions
from simfuse.kernels.pairs import values_at
from simfuse.kernels.sparse import group
from simfuse.matching.scale import Scale, answers_in, logistic
from simfuse.measures.splits import at_random, in_folds
from simfuse.methods.base import Method
from simfuse.model.scorer import Scorer

_HELD_ANSWERS = 5000
_FOLDS = 5
_SPARE_SHARE = 0.01  # a model that lacks no more of the answers than this is not fitted again
_STRANGERS = 4  # likes come without a no, so each is set against this many people drawn at random

# The weights that a few answers start from, how firmly each is held, and the least that it may be.
_YES_NO_PRIOR = np.array([[0.0, 4.0], [0.1, 0.2], [-np.inf, 0.5]])
_LIKES_PRIOR = np.array([[-2.0, 0.5, 0.3, 0.0], [0.3, 4.0, 4.0, 4.0], [-np.inf, 0.1, 0.01, -np.inf]])


class Calibration(NamedTuple):
    weights: Floats
    unit: float = 1.0  # list scores well above this count by their logarithm

    def chances(
        self, scale: Scale, scorer: Scorer, histories: Histories, rows: Positions, items: Positions
    ) -> Floats:
        evidence = _evidence(scale, scorer, histories, rows, items)
        if not histories.explicit:
            evidence[1] = np.arcsinh(evidence[1] / self.unit)
        return logistic((self.weights[:, None] * evidence).sum(0))


def fit_calibrated(
    method: Method, ratings: Ratings, scale: Scale, circles: NDArray[Any]
) -> tuple[Scorer, Calibration]:
    """The fitted method and its calibration. A stranger comes from the same circle as the person liked."""
    if scale.kind == "ratings":
        return Scorer.fit(method, ratings), Calibration(np.empty(0))
    share = _HELD_ANSWERS / max(len(ratings), 1)
    small = share > 1 / _FOLDS
    folds = in_folds(ratings, _FOLDS, 0)[: int(share * _FOLDS)] if small else [at_random(ratings, share, 0)]
    prior = _YES_NO_PRIOR if ratings.explicit else _LIKES_PRIOR
    evidence, said_yes = [np.empty((prior.shape[1], 0))], [np.empty(0, bool)]
    for held in folds:
        rest = replace(ratings, interactions=ratings.interactions.where(~held))
        rows, items, yes = _questions(ratings, held, circles)
        if len(rows) and len(rest.rated.values):
            scorer = Scorer.fit(method, rest)
            asked, rows = np.unique(rows, return_inverse=True)
            evidence.append(_evidence(scale, scorer, rest.histories(asked), rows.astype(np.int32), items))
            said_yes.append(yes)
    if share > _SPARE_SHARE or len(evidence) == 1:
        scorer = Scorer.fit(method, ratings)
    return scorer, _regress(np.hstack(evidence), np.concatenate(said_yes), prior)


def _questions(ratings: Ratings, held: Mask, circles: NDArray[Any]) -> tuple[Positions, Positions, Mask]:
    """The held-out pairs in order of row, and which of them were a yes."""
    answers = answers_in(ratings.interactions.where(held))
    answers = answers.where(~np.isnan(answers.values))
    rows, items, yes = answers.rows(), answers.columns.astype(np.int32), answers.values > 0
    if ratings.explicit:
        return rows, items, yes
    starts, members = group(circles, int(circles.max()) + 1)
    circle = np.repeat(circles[items], _STRANGERS)
    drawn = members[np.random.default_rng(0).integers(starts[circle], starts[circle + 1])]
    askers, strangers = np.repeat(rows, _STRANGERS), drawn.astype(np.int32)
    fair = np.isnan(values_at(ratings.cells, askers, strangers))
    if ratings.users is ratings.items:
        fair &= askers != strangers
    rows, items = np.append(rows, askers[fair]), np.append(items, strangers[fair])
    order = np.argsort(rows, kind="stable")
    return rows[order], items[order], np.append(yes, np.zeros(fair.sum(), bool))[order]


def _evidence(
    scale: Scale, scorer: Scorer, histories: Histories, rows: Positions, items: Positions
) -> Floats:
    """A column for each pair: 1, the estimate, and on likes how liked the one is and how active the other."""
    estimates = scorer.estimate(histories, rows, items)
    if histories.explicit:
        return np.array([np.ones(len(rows)), (estimates.value - scale.low) / (1 - scale.low) - 0.5])
    shares = scorer.learned["popularity"]
    fame = np.log1p(np.where(items >= 0, shares[items], 0) * len(shares))
    scores = np.where(estimates.source, 0, estimates.value)
    return np.array([np.ones(len(rows)), scores, fame, np.log1p(histories.cells.lengths())[rows]])


def _regress(evidence: Floats, yes: Mask, prior: Floats) -> Calibration:
    from scipy.optimize import Bounds, minimize

    unit = 1.0
    if prior is _LIKES_PRIOR and evidence[1].any():
        unit = float(np.quantile(np.abs(evidence[1][evidence[1] != 0]), 0.25))
        evidence[1] = np.arcsinh(evidence[1] / unit)
    start, firmness, least = prior

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, pull = weights @ evidence, firmness * (weights - start)
        misfit = (np.logaddexp(0, odds) - yes * odds).sum() + pull @ (weights - start) / 2
        return misfit, evidence @ (logistic(odds) - yes) + pull

    found = minimize(loss, start, jac=True, bounds=Bounds(least, np.inf), tol=1e-12)
    return Calibration(found.x, unit)

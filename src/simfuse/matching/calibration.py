"""From a model's estimate to the chance of a yes, by logistic regression on answers that it has not seen.

Beside the estimate, the regression weighs how readily the one person says yes and how often the other hears it.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, group
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.matching.scale import Scale, answers_in, logistic
from simfuse.measures.splits import at_random, has_pairs, in_folds
from simfuse.methods.base import Method
from simfuse.methods.results import Source
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Floats, Mask, Positions

_HELD_ANSWERS = 5000
_FOLDS = 5
_SPARE_SHARE = 0.01  # a model that lacks no more of the answers than this is not fitted again
_STRANGERS = 4  # likes come without a no, so each is set against this many people drawn at random
_DAMPING = 0.5  # of each person's log-odds
_NEWTON_STEPS = 8

# For the rows of `_evidence`: the weights to start from, how firmly each is held, and the least it may be.
_YES_NO_PRIOR = np.array([[0.0, 1.0, 0.8, 0.8], [0.3, 0.5, 4.0, 4.0], [-np.inf, 0.5, 0.0, 0.0]])
_LIKES_PRIOR = np.array([[-2.0, 0.5, 0.3, 0.3], [0.3, 4.0, 4.0, 4.0], [-np.inf, 0.1, 0.01, -np.inf]])


class Calibration(NamedTuple):
    weights: Floats
    appeal: Floats  # of each person answered, and last of someone unknown
    unit: float = 1.0  # list scores well above this count by their logarithm

    def chances(
        self, scale: Scale, scorer: Scorer, histories: Histories, rows: Positions, items: Positions
    ) -> Floats:
        evidence = _evidence(scale, scorer, self.appeal, histories, rows, items)
        if not histories.explicit:
            evidence[1] = np.arcsinh(evidence[1] / self.unit)
        return logistic((self.weights[:, None] * evidence).sum(0))


def fit_calibrated(
    method: Method, ratings: Ratings, scale: Scale, cohorts: NDArray[Any]
) -> tuple[Scorer, Calibration]:
    """The fitted method and its calibration. A stranger comes from the cohort of the person liked."""
    if scale.kind == "ratings":
        return Scorer.fit(method, ratings), Calibration(np.empty(0), np.empty(0))
    share = _HELD_ANSWERS / max(len(ratings), 1)
    small = share > 1 / _FOLDS
    folds = in_folds(ratings, _FOLDS, 0)[: int(share * _FOLDS)] if small else [at_random(ratings, share, 0)]
    prior = _YES_NO_PRIOR if ratings.explicit else _LIKES_PRIOR
    evidence, votes = [np.empty((prior.shape[1], 0))], [np.empty(0)]
    for held in folds:
        rest = replace(ratings, interactions=ratings.interactions.where(~held))
        rows, items, cast = _questions(ratings, held, cohorts)
        if len(rows) and len(rest.rated.values):
            scorer = Scorer.fit(method, rest)
            asked, places = np.unique(rows, return_inverse=True)
            histories, rows = rest.histories(asked), places.astype(np.int32)
            evidence.append(_evidence(scale, scorer, _appeal(rest), histories, rows, items))
            votes.append(cast)
    if share > _SPARE_SHARE or len(evidence) == 1:
        scorer = Scorer.fit(method, ratings)
    weights, unit = _regress(np.hstack(evidence), np.concatenate(votes), prior)
    return scorer, Calibration(weights, _appeal(ratings), unit)


def _questions(ratings: Ratings, held: Mask, cohorts: NDArray[Any]) -> tuple[Positions, Positions, Floats]:
    """The held-out pairs in order of row, and how much each counts: for a yes if above 0, and else against."""
    answers = answers_in(ratings.interactions.where(held))
    answers = answers.where(~np.isnan(answers.values))
    rows, items = answers.rows(), answers.columns.astype(np.int32)
    votes = np.where(answers.values > 0, 1.0, -1.0)
    if ratings.explicit or len(rows) == 0:
        return rows, items, votes
    starts, members = group(cohorts, int(cohorts.max()) + 1)
    cohort = np.repeat(cohorts[items], _STRANGERS)
    drawn = members[np.random.default_rng(0).integers(starts[cohort], starts[cohort + 1])]
    users, strangers = np.repeat(rows, _STRANGERS), drawn.astype(np.int32)
    fair = ~has_pairs(ratings.cells, users, strangers)
    if ratings.users is ratings.items:
        fair &= users != strangers
    # Someone with many likes draws many strangers, but has no more of them to pass over than anyone else.
    against = np.diff(starts)[cohort] / np.maximum(ratings.cells.lengths()[users], 1)
    rows, items = np.append(rows, users[fair]), np.append(items, strangers[fair])
    order = np.argsort(rows, kind="stable")
    return rows[order], items[order], np.append(votes, -against[fair] / against.mean())[order]


def _evidence(
    scale: Scale, scorer: Scorer, appeal: Floats, histories: Histories, rows: Positions, items: Positions
) -> Floats:
    """A column for each pair: 1, the model's estimate, the appeal of the one and the readiness of the other."""
    estimates = scorer.estimate(histories, rows, items)
    if histories.explicit:
        values = (estimates.value - scale.low) / (1 - scale.low) - 0.5
        readiness = _log_odds(histories.rated, appeal, np.zeros(len(histories)), _NEWTON_STEPS)[rows]
    else:
        values = estimates.value * (estimates.source == Source.MODEL)
        readiness = np.log1p(histories.cells.lengths())[rows]
        # A count of likes only tempers the estimate. With none, it alone would order a newcomer's list.
        if (unknown := items < 0).any():
            readiness[unknown] = appeal[:-1].mean()
    return np.array([np.ones(len(rows)), values, appeal[items], readiness])


def _appeal(ratings: Ratings) -> Floats:
    """On likes, the logarithm of their count. On yes/no, log-odds that allow for who was answering."""
    if not ratings.explicit:
        return np.append(np.log1p(ratings.cells.column_counts()), 0)
    yes = int((ratings.rated.values > 0).sum())
    usual = np.log((yes + 1) / (len(ratings.rated.values) - yes + 1))
    readiness, appeal = np.zeros(len(ratings.users)), np.zeros(len(ratings.items))
    for _ in range(_NEWTON_STEPS):
        readiness = _log_odds(ratings.rated, usual + appeal, readiness, 1)
        appeal = _log_odds(ratings.rated_by_item, usual + readiness, appeal, 1)
    return np.append(usual + appeal, usual)


def _log_odds(answers: Sparse, of_columns: Floats, of_rows: Floats, steps: int) -> Floats:
    """Newton's steps towards each row's log-odds, where a pair's are its row's plus its column's."""
    rows, height = answers.rows(), answers.height
    for _ in range(steps):
        chances = logistic(of_rows[rows] + of_columns[answers.columns])
        slope = np.bincount(rows, (answers.values > 0) - chances, height) - _DAMPING * of_rows
        curvature = np.bincount(rows, chances * (1 - chances), height) + _DAMPING
        of_rows = of_rows + np.clip(slope / curvature, -1, 1)
    return of_rows


def _regress(evidence: Floats, votes: Floats, prior: Floats) -> tuple[Floats, float]:
    from scipy.optimize import Bounds, minimize

    unit = 1.0
    if prior is _LIKES_PRIOR and evidence[1].any():
        unit = float(np.quantile(np.abs(evidence[1][evidence[1] != 0]), 0.25))
        evidence[1] = np.arcsinh(evidence[1] / unit)
    (start, firmness, least), yes, counts = prior, votes > 0, np.abs(votes)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds, pull = weights @ evidence, firmness * (weights - start)
        misfit = counts @ (np.logaddexp(0, odds) - yes * odds) + pull @ (weights - start) / 2
        return misfit, evidence @ (counts * (logistic(odds) - yes)) + pull

    found = minimize(loss, start, jac=True, bounds=Bounds(least, np.inf), tol=1e-12)
    return found.x, unit

"""Learns from held-out ratings how far to trust each signal, and how large the errors are."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.draws import Hashes
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.evidence import (
    CONSTANT,
    NEW_ITEM,
    NEW_USER,
    USER_VOTES,
    RatingEvidence,
    evidence_of,
    joined,
    without_users_on_head,
)
from simfuse.methods.learned_ratings.head_table import HeadTable
from simfuse.methods.learned_ratings.pair_batch import Block, PairBatch
from simfuse.methods.learned_ratings.rating_folds import RatingFold, held_out_folds
from simfuse.methods.learned_ratings.rating_tables import Shuffles, learn_tables
from simfuse.methods.learned_ratings.time_effects import (
    TIME_SCALES,
    learn_time_weights,
    nearby_residuals,
    rating_times,
)
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.jit import Floats, Mask, Offsets, Values, kernel

_NEGLIGIBLE_SHARE = 0.01  # where no more of the ratings are held out, K is not learned again with them
_COMMON = 0.1  # where this share of pairs has a new user or item, those pairs' biases are weighed too
_USER_FOLDS = 5
# Among this many users the search for similar ones is slow, and is dropped where the error grows by so little.
_COSTLY_SEARCH, _NEGLIGIBLE_LOSS = 10_000, 0.002
_PENALTIES = 10.0 ** np.arange(1.5, 4.5, 0.5)
_PLAIN_WEIGHT_PENALTY = 0.03  # a neighbour signal's plain weight is far from zero; a gate's need not be
_STANDARD_ERRORS = 2.0
_LEAST_GAIN = 10.0  # in squared units; on a handful of ratings the standard error is itself unreliable

_LENGTH_EDGES = np.array([1, 4, 12, 40])  # histories between two edges share their error quantiles
_LEAST_ERROR_SIZE = 0.15
# With nothing to learn from, errors are taken as normal, and larger for a new user or item.
_NORMAL_SIZE, _NEW_SIZE, _SIZE_PENALTY = 0.8, 0.3, 10.0
_NORMAL_QUANTILES = np.array([-1.6, 1.6])  # the 10th and 90th percentiles, in mean absolute errors
_NORMAL_WORTH, _POOLED_WORTH = 20, 100  # how many errors the usual quantiles count for


class _Targets(NamedTuple):
    """What goes with the evidence for held-out ratings."""

    residuals: Floats  # in units
    users: Offsets
    whole: Mask  # asked with the user's whole history, and not a cut one
    nearby: Floats  # for the whole histories: the user's residuals at about that time


def learn_weights(
    ratings: Ratings, fading: Values, fades: bool, shuffles: Shuffles
) -> tuple[Learned, HeadTable | None]:
    """What the model keeps of this: the `weights`, and `users_vote_on_head`. Then K, if it can stand as it is."""
    rated, evidences, all_targets = ratings.rated, [], []
    for fold in held_out_folds(ratings, fading, fades):
        tables = learn_tables(fold.training, fold.training_fading, fades, shuffles)
        blocks = map_blocks(_evidence_block, (tables, fold.batch), fold.batch.blocks(), "Learning weights")
        evidences.append(joined(blocks))
        residuals = (rated.values[fold.entries[fold.about]] - evidences[-1].bias) / tables["unit"]
        whole = np.arange(len(fold.about)) < len(fold.entries)
        all_targets.append(_Targets(residuals, fold.users, whole, _nearby(ratings, tables, fold)))
    evidence, targets = joined(evidences), joined(all_targets)

    cold = targets.whole & (evidence.sides < 2)
    sides = 1 if cold.sum() > _COMMON * targets.whole.sum() else 2
    evidence.signals[evidence.sides < sides] = 0
    fold_of_pair = ratings.users.hashes[targets.users] % _USER_FOLDS
    weights, errors = _regress(evidence, targets, fold_of_pair)
    users_vote = True
    if rated.height >= _COSTLY_SEARCH:
        fewer = without_users_on_head(evidence)
        fewer_weights, fewer_errors = _regress(fewer, targets, fold_of_pair)
        allowed_error = (1 + _NEGLIGIBLE_LOSS) * np.linalg.norm(errors[targets.whole])
        if np.linalg.norm(fewer_errors[targets.whole]) <= allowed_error:
            users_vote, evidence, weights, errors = False, fewer, fewer_weights, fewer_errors
    time_weights = learn_time_weights(targets.nearby, errors[targets.whole])
    learned = {"signals": weights, "sides": sides, "times": time_weights, **_learn_errors(evidence, errors)}
    stands = len(fold.entries) < _NEGLIGIBLE_SHARE * len(rated.values)
    head_table = HeadTable(tables["head"], tables["slots"], tables["table"]) if stands else None
    return {"weights": learned, "users_vote_on_head": users_vote}, head_table


def signal_weights(weights: Learned, evidence: RatingEvidence) -> Floats:
    """Each pair's weight for each signal."""
    gates = evidence.gates * (evidence.sides >= weights["sides"])[:, None]
    return np.asarray(gates @ weights["signals"].T)


def weighed(weights: Learned, evidence: RatingEvidence, unit: float) -> Floats:
    """Three rows: each pair's predicted rating, and the ends of its 80% interval."""
    estimates = np.empty((3, len(evidence.bias)))
    error_model = weights["sizes"], weights["quantiles"]
    _weigh(evidence, weights["signals"], weights["sides"], error_model, unit, estimates)
    return estimates


@kernel
def _weigh(
    evidence: RatingEvidence,
    weights: Floats,
    sides: int,
    errors: tuple[Floats, Floats],
    unit: float,
    estimates: Floats,
) -> None:
    """Not by BLAS, whose rounding depends on the size of the batch."""
    sizes, quantiles = errors
    for pair in range(len(evidence.bias)):
        correction = size = 0.0
        for gate in range(len(sizes)):
            size += sizes[gate] * evidence.gates[pair, gate]
            for signal in range(len(weights)):
                correction += (
                    weights[signal, gate] * evidence.gates[pair, gate] * evidence.signals[pair, signal]
                )
        value = evidence.bias[pair] + (unit * correction if evidence.sides[pair] >= sides else 0.0)
        group, size = 0, unit * max(size, _LEAST_ERROR_SIZE)
        for edge in _LENGTH_EDGES:
            group += evidence.counts[pair] >= edge
        estimates[0, pair] = value
        estimates[1, pair] = value + size * quantiles[group, 0]
        estimates[2, pair] = value + size * quantiles[group, 1]


def _evidence_block(shared: tuple[Learned, PairBatch], block: Block) -> RatingEvidence:
    tables, batch = shared
    return evidence_of(tables, batch.take(*block))


def _nearby(ratings: Ratings, tables: Learned, fold: RatingFold) -> Floats:
    """`nearby_residuals` at the times of the held-out ratings."""
    if ratings.interactions.times is None:
        return np.zeros((len(fold.entries), 2, len(TIME_SCALES)))
    users = np.unique(fold.users)
    times = rating_times(ratings.interactions.take(users))
    held = np.isin(ratings.rated.entries(users)[1], fold.entries, kind="sort")
    whole_histories = fold.batch.take(slice(0, len(users)), slice(0, len(fold.entries)))
    return nearby_residuals(tables, whole_histories, times[~held], times[held])


def _regress(evidence: RatingEvidence, targets: _Targets, fold_of_pair: Hashes) -> tuple[Floats, Floats]:
    """Ridge regression on every signal times every gate, and its errors on users that it did not see.

    The weights are zero, which leaves `bias`, unless they help those users by more than chance would.
    """
    shape, wanted = (evidence.signals.shape[1], evidence.gates.shape[1]), targets.residuals
    folds = [np.flatnonzero(fold_of_pair == fold) for fold in range(_USER_FOLDS)]
    products = (evidence.signals[fold, :, None] * evidence.gates[fold, None, :] for fold in folds)
    designs = [product.reshape(-1, shape[0] * shape[1]) for product in products]
    grams = np.array([design.T @ design for design in designs])
    moments = np.array([wanted[fold] @ design for design, fold in zip(designs, folds, strict=True)])
    relative = np.ones(shape)
    relative[USER_VOTES:, CONSTANT] = _PLAIN_WEIGHT_PENALTY
    ridges = grams.sum(axis=0) + _PENALTIES[:, None, None] * np.diag(relative.ravel())
    errors = np.tile(wanted, (len(_PENALTIES), 1))
    for design, fold, gram, moment in zip(designs, folds, grams, moments, strict=True):
        errors[:, fold] -= np.linalg.solve(ridges - gram, moments.sum(axis=0) - moment) @ design.T
    best = (errors**2).sum(axis=1).argmin()
    gains = np.bincount(targets.users, (wanted**2 - errors[best] ** 2) * targets.whole)
    if gains.sum() <= _STANDARD_ERRORS * np.linalg.norm(gains) + _LEAST_GAIN:
        return np.zeros(shape), wanted
    return np.linalg.solve(ridges[best], moments.sum(axis=0)).reshape(shape), errors[best]


def _learn_errors(evidence: RatingEvidence, errors: Floats) -> Learned:
    """`sizes` regresses the absolute error on the gates. `quantiles` are of the error over that size."""
    gates = evidence.gates
    sizes = np.zeros(gates.shape[1])
    sizes[CONSTANT], sizes[[NEW_USER, NEW_ITEM]] = _NORMAL_SIZE, _NEW_SIZE
    ridge = gates.T @ gates + _SIZE_PENALTY * np.eye(len(sizes))
    sizes += np.linalg.solve(ridge, (np.abs(errors) - gates @ sizes) @ gates)
    scaled = errors / np.maximum(gates @ sizes, _LEAST_ERROR_SIZE)
    pooled = _quantiles(scaled, _NORMAL_QUANTILES, _NORMAL_WORTH)
    groups = _LENGTH_EDGES.searchsorted(evidence.counts, "right")
    quantiles = [
        _quantiles(scaled[groups == group], pooled, _POOLED_WORTH) for group in range(len(_LENGTH_EDGES) + 1)
    ]
    return {"sizes": sizes, "quantiles": np.array(quantiles)}


def _quantiles(errors: Floats, usual: Floats, worth: int) -> Floats:
    """The 10th and 90th percentiles, drawn towards `usual`, which is worth this many errors."""
    found = np.quantile(errors, [0.1, 0.9]) if len(errors) else usual
    low, high = usual + (found - usual) * len(errors) / (len(errors) + worth)
    return np.array([min(low, 0), max(high, 0)])

"""Learns from held-out ratings how far to trust each source, and how large the errors are."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.evidence import NEW, USERS, Asked, Evidence, evidence_of, joined
from simfuse.methods.learned_ratings.rating_tables import from_latest, learn_tables
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.jit import Floats, Indices, Mask, Offsets, Values

_WANTED = 24_000  # held-out ratings
_FOLDS = 10
_FEWEST_USERS = 1000  # to hold ratings out from, however long their histories are
_MOST_FROM_ONE_USER = 1000
_CUT_LENGTHS = np.array([0, 1, 1, 2, 3, 4, 5, 7, 10, 14, 20])
_CUT_SHARE = 0.6
_COMMON = 0.1  # where this share of pairs has a new user or item, those pairs' biases are weighed too
_PENALTIES = 10.0 ** np.arange(1.5, 4.5, 0.5)
_STANDARD_ERRORS = 2.0
_LEAST_GAIN = 10.0  # in squared units; on a handful of ratings the standard error is itself unreliable
_LENGTH_EDGES = np.array([1, 4, 12, 40])  # histories between two edges share their error quantiles
_NORMAL_QUANTILES = np.array([-1.6, 1.6])  # the 10th and 90th percentiles, in mean absolute errors


class Answers(NamedTuple):
    """What goes with the evidence for held-out ratings."""

    residuals: Floats  # in units
    users: Offsets
    whole: Mask  # asked with the user's whole history, and not a cut one


def learn_weights(rated: Sparse, fading: Values, fades: bool, order: Indices) -> Learned:
    """What `source_weights` and `error_range` read."""
    rounds = list(_rounds(rated, fading, fades, order))
    evidence, answers = joined(part for part, _ in rounds), joined(part for _, part in rounds)
    cold = answers.whole & (evidence.sides < 2)
    sides = 1 if cold.sum() > _COMMON * answers.whole.sum() else 2
    evidence.sources[evidence.sides < sides] = 0
    weights, errors = _regress(evidence, answers)
    return {"sources": weights, "sides": sides, **_learn_errors(evidence, errors)}


def source_weights(weights: Learned, evidence: Evidence) -> Floats:
    """Each pair's weight for each source. Not by BLAS, whose rounding depends on the size of the batch."""
    gates = evidence.gates * (evidence.sides >= weights["sides"])[:, None]
    return np.asarray(np.einsum("pg,sg->ps", gates, weights["sources"]))


def error_range(weights: Learned, evidence: Evidence) -> Floats:
    """The 10th and the 90th percentile of each pair's error, in units, as two rows."""
    quantiles = weights["quantiles"][_LENGTH_EDGES.searchsorted(evidence.counts, "right")]
    return np.asarray(_error_sizes(weights["sizes"], evidence) * quantiles.T)


def _error_sizes(weights: Floats, evidence: Evidence) -> Floats:
    return np.asarray(np.maximum(np.einsum("pg,g->p", evidence.gates, weights), 0.15))


def _rounds(rated: Sparse, fading: Values, fades: bool, order: Indices) -> Iterator[tuple[Evidence, Answers]]:
    """A round holds out a tenth of the ratings: on large data of some users only, on small data in turn.

    A faded rating is less likely to be held out, so that the weights suit the present.
    """
    random = np.random.default_rng(0)
    share = _WANTED * _FOLDS / (fading.sum(dtype=np.float64) + 1)
    users = np.flatnonzero(random.random(rated.height) < max(share, _FEWEST_USERS / (rated.height + 1)))
    entries = rated.entries(users)[1]
    lengths = rated.lengths()[users]
    chances = fading[entries] * np.minimum(_MOST_FROM_ONE_USER / np.repeat(lengths, lengths), 1)
    entries = entries[random.random(len(entries)) < chances]
    folds = random.integers(max(_FOLDS, len(entries) // _WANTED), size=len(entries))
    for fold in range(min(_FOLDS, max(1, round(share)))):
        held = entries[folds == fold]
        kept = np.ones(len(rated.values), bool)
        kept[held] = False
        training = rated.where(kept)
        training_fading = fading[kept] if fades else fading[len(held) :]  # all ones: spare the copy
        tables = learn_tables(training, training_fading, fades, order)
        owners = rated.starts.searchsorted(held, "right") - 1
        asked, about = _questions(training, training_fading, owners, rated.columns[held], random)
        evidence = joined(map_blocks(_evidence_block, (tables, asked), asked.blocks(), "Learning weights"))
        residuals = (rated.values[held[about]] - evidence.bias) / tables["unit"]
        yield evidence, Answers(residuals, owners[about], np.arange(len(about)) < len(held))


def _questions(
    training: Sparse, fading: Values, owners: Offsets, items: Indices, random: np.random.Generator
) -> tuple[Asked, Offsets]:
    """The held-out pairs, then some of them again from a cut history; and which pair each question is about."""
    users, rows = np.unique(owners, return_inverse=True)
    lengths, available = random.choice(_CUT_LENGTHS, len(owners)), training.lengths()[owners]
    again = np.flatnonzero((lengths < available) & (random.random(len(owners)) < _CUT_SHARE))
    # Each of these gets a history of its own: evenly spaced ratings, from a random first one.
    cut = np.repeat(again, lengths[again])
    steps = np.arange(len(cut)) - cut.searchsorted(cut)
    places = (random.integers(available + (available == 0))[cut] + steps * available[cut]) // lengths[cut]
    entries = np.append(training.entries(users)[1], training.starts[owners[cut]] + places)
    starts = starts_of(np.append(training.lengths()[users], lengths[again]))
    histories = Sparse(starts, training.columns[entries], training.values[entries], training.width)
    about = np.append(np.arange(len(rows)), again)
    asked = Asked(
        histories,
        from_latest(histories, fading[entries]),
        np.append(users, owners[again]).astype(np.int32),
        np.empty(0, np.int32),
        np.append(rows, len(users) + np.arange(len(again))).astype(np.int32),
        items[about].astype(np.int32),
    )
    return asked, about


def _evidence_block(shared: tuple[Learned, Asked], block: tuple[slice, slice]) -> Evidence:
    tables, asked = shared
    return evidence_of(tables, asked.take(*block))


def _regress(evidence: Evidence, answers: Answers) -> tuple[Floats, Floats]:
    """Ridge regression on every source times every gate, and its errors on users that it did not see.

    The weights are zero, which leaves `bias`, unless they help those users by more than chance would.
    """
    shape, wanted = (evidence.sources.shape[1], evidence.gates.shape[1]), answers.residuals
    folds = [np.flatnonzero(answers.users % 5 == fold) for fold in range(5)]
    products = (evidence.sources[fold, :, None] * evidence.gates[fold, None, :] for fold in folds)
    designs = [product.reshape(-1, shape[0] * shape[1]) for product in products]
    grams = np.array([design.T @ design for design in designs])
    moments = np.array([wanted[fold] @ design for design, fold in zip(designs, folds, strict=True)])
    relative = np.ones(shape)
    relative[USERS:, 0] = 0.03  # a neighbour source's plain weight is far from zero; a gate's need not be
    ridges = grams.sum(axis=0) + _PENALTIES[:, None, None] * np.diag(relative.ravel())
    errors = np.tile(wanted, (len(_PENALTIES), 1))
    for design, fold, gram, moment in zip(designs, folds, grams, moments, strict=True):
        errors[:, fold] -= np.linalg.solve(ridges - gram, moments.sum(axis=0) - moment) @ design.T
    best = (errors**2).sum(axis=1).argmin()
    gains = np.bincount(answers.users, (wanted**2 - errors[best] ** 2) * answers.whole)
    if gains.sum() <= _STANDARD_ERRORS * np.linalg.norm(gains) + _LEAST_GAIN:
        return np.zeros(shape), wanted
    return np.linalg.solve(ridges[best], moments.sum(axis=0)).reshape(shape), errors[best]


def _learn_errors(evidence: Evidence, errors: Floats) -> Learned:
    """`sizes` regresses the absolute error on the gates. `quantiles` are of the error over that size."""
    gates = evidence.gates
    sizes = np.zeros(gates.shape[1])
    sizes[0], sizes[NEW] = 0.8, 0.3  # with nothing to learn from: a normal error, and more for newcomers
    ridge = gates.T @ gates + 10 * np.eye(len(sizes))
    sizes += np.linalg.solve(ridge, (np.abs(errors) - gates @ sizes) @ gates)
    scaled = errors / _error_sizes(sizes, evidence)
    pooled, groups = (
        _quantiles(scaled, _NORMAL_QUANTILES, 20),
        _LENGTH_EDGES.searchsorted(evidence.counts, "right"),
    )
    quantiles = [_quantiles(scaled[groups == group], pooled, 100) for group in range(len(_LENGTH_EDGES) + 1)]
    return {"sizes": sizes, "quantiles": np.array(quantiles)}


def _quantiles(errors: Floats, usual: Floats, worth: int) -> Floats:
    """The 10th and 90th percentiles, drawn towards `usual`, which is worth this many errors."""
    found = np.quantile(errors, [0.1, 0.9]) if len(errors) else usual
    low, high = usual + (found - usual) * len(errors) / (len(errors) + worth)
    return np.array([min(low, 0), max(high, 0)])

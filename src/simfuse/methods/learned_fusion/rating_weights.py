"""Learns from held-out ratings how far to trust each source, and how large the errors are."""

from collections.abc import Iterator

import numpy as np

from simfuse.kernels.executor import map_blocks
from simfuse.kernels.jit import Floats, Positions, Values
from simfuse.kernels.sparse import Sparse, stack
from simfuse.methods.base import Learned
from simfuse.methods.learned_fusion.rating_evidence import Asked, Evidence, evidence_of
from simfuse.methods.learned_fusion.rating_tables import learn_tables

_FOLDS = 10
_WANTED = 24_000  # held-out ratings
_CUT_SHARE = 0.4  # of those, the share that is asked about again with a short history
_CUT_LENGTHS = np.array([0, 1, 1, 2, 3, 4, 5, 7, 10, 14, 20])
_COMMON = 0.12  # where this share of pairs has a new user or item, those pairs' biases are weighed too
_PENALTIES = 10.0 ** np.arange(0.5, 4, 0.5)
_LENGTH_EDGES = np.array([1, 4, 12, 40])  # histories between two edges share their error quantiles
_NORMAL_QUANTILE = 1.6  # the 90th percentile of a normal error, in mean absolute errors


def learn_weights(rated: Sparse, fading: Values, fades: bool) -> Learned:
    """`sources`, a weight for each source and gate; `risks`; and `quantiles` of the scaled error."""
    rounds = list(_rounds(rated, fading, fades))
    evidence = Evidence._make(map(np.concatenate, zip(*(part[0] for part in rounds), strict=True)))
    wanted, importance, users = map(np.concatenate, zip(*(part[1:] for part in rounds), strict=True))
    sides = 1 if np.count_nonzero(evidence.sides < 2) > _COMMON * len(wanted) else 2
    evidence.sources[evidence.sides < sides] = 0
    weights, corrections = _source_weights(evidence, wanted, importance, users)
    errors, risks = wanted - corrections, risks_of(evidence, corrections)
    usual = np.zeros(risks.shape[1])
    usual[0], usual[-4:-2] = 0.8, 0.3  # a normal error, and more where the user or the item is new
    weighted = risks.T * importance
    usual += np.linalg.solve(
        weighted @ risks + 10 * np.eye(len(usual)), weighted @ (np.abs(errors) - risks @ usual)
    )
    scaled, groups = errors / error_sizes(usual, risks), length_groups(evidence.counts)
    pooled = _quantiles(scaled, importance, np.array([-_NORMAL_QUANTILE, _NORMAL_QUANTILE]), 20)
    members = (groups == group for group in range(len(_LENGTH_EDGES) + 1))
    quantiles = np.array([_quantiles(scaled[inside], importance[inside], pooled, 100) for inside in members])
    return {"sources": weights, "sides": sides, "risks": usual, "quantiles": quantiles}


def source_weights(weights: Learned, evidence: Evidence) -> Floats:
    """Each pair's weight for each source. Not by BLAS, whose rounding depends on the size of the batch."""
    gates = evidence.gates * (evidence.sides >= weights["sides"])[:, None]
    return np.asarray(np.einsum("pg,sg->ps", gates, weights["sources"]))


def risks_of(evidence: Evidence, corrections: Floats) -> Floats:
    """What the size of an error depends on. That includes the prediction: the ends of a scale differ."""
    height = np.tanh((evidence.level + corrections) / 2)
    return np.array([*evidence.risks.T, height, height * height]).T


def error_sizes(weights: Floats, risks: Floats) -> Floats:
    """The expected absolute error, in units."""
    return np.asarray(np.maximum(np.einsum("pr,r->p", risks, weights), 0.15))


def length_groups(counts: Floats) -> Positions:
    return _LENGTH_EDGES.searchsorted(counts, "right")


def _rounds(
    rated: Sparse, fading: Values, fades: bool
) -> Iterator[tuple[Evidence, Floats, Floats, Positions]]:
    """Evidence for held-out ratings, with their residuals, their fading and their users.

    A round holds out a tenth of the ratings: on large data of some users only, on small data in turn.
    """
    random = np.random.default_rng(0)
    share = _WANTED * _FOLDS / max(len(rated.values), 1)
    users = np.flatnonzero(random.random(rated.height) < max(share, 1000 / max(rated.height, 1)))
    entries = np.arange(len(rated.values))[:0] if len(users) == 0 else rated.entries(users)[1]
    folds = random.integers(max(_FOLDS, round(len(entries) / _WANTED)), size=len(entries))
    for fold in range(min(_FOLDS, max(1, round(share)))):
        held = entries[folds == fold]
        kept = np.ones(len(rated.values), bool)
        kept[held] = False
        training = rated.where(kept)
        tables = learn_tables(training, fading[kept], fades)
        owners = rated.starts.searchsorted(held, "right") - 1
        asked, again = _questions(training, fading[kept], owners, rated.columns[held], random)
        held = held[again]
        parts = map_blocks(_evidence_block, (tables, asked), asked.blocks(), "Learning weights")
        evidence = Evidence._make(map(np.concatenate, zip(*parts, strict=True)))
        wanted = (rated.values[held] - evidence.bias) / tables["unit"]
        yield evidence, wanted, fading[held].astype(np.float64), owners[again]


def _questions(
    training: Sparse, fading: Values, owners: Positions, items: Positions, random: np.random.Generator
) -> tuple[Asked, Positions]:
    """The held-out pairs, then some of them again from a cut history; and which pair each question is."""
    users, rows = np.unique(owners, return_inverse=True)
    whole, fading = training.take(users), fading[training.entries(users)[1]]
    lengths = random.choice(_CUT_LENGTHS, len(users))
    whole_rows = whole.rows()
    shuffled = np.argsort(whole_rows + random.random(len(whole_rows)))
    shown = shuffled - whole.starts[whole_rows] < lengths[whole_rows]
    again = np.flatnonzero((lengths < whole.lengths())[rows] & (random.random(len(rows)) < _CUT_SHARE))
    asked = Asked(
        stack([whole, whole.where(shown)]),
        np.concatenate([fading, fading[shown]]),
        np.tile(users, 2).astype(np.int32),
        np.empty(0, np.int32),
        np.concatenate([rows, rows[again] + len(users)]).astype(np.int32),
        np.concatenate([items, items[again]]).astype(np.int32),
    )
    return asked, np.concatenate([np.arange(len(rows)), again])


def _evidence_block(shared: tuple[Learned, Asked], block: tuple[slice, slice]) -> Evidence:
    tables, asked = shared
    return evidence_of(tables, asked.take(*block))


def _source_weights(
    evidence: Evidence, wanted: Floats, importance: Floats, users: Positions
) -> tuple[Floats, Floats]:
    """Ridge regression, and its corrections for users that it did not see.

    The weights are zero, which leaves `bias`, unless those corrections help by more than chance.
    """
    shape = evidence.sources.shape[1], evidence.gates.shape[1]
    design = (evidence.sources[:, :, None] * evidence.gates[:, None, :]).reshape(-1, shape[0] * shape[1])
    folds = [np.flatnonzero(users % 5 == fold) for fold in range(5)]
    parts = [design[fold] for fold in folds]
    grams = np.array([(part.T * importance[fold]) @ part for part, fold in zip(parts, folds, strict=True)])
    moments = np.array([(importance * wanted)[fold] @ part for part, fold in zip(parts, folds, strict=True)])
    relative = np.ones(shape)
    relative[4:, 0] = 0.03  # a neighbour source's plain weight is far from zero; a gate's need not be
    ridges = _PENALTIES[:, None, None] * np.diag(relative.ravel())
    corrections = np.zeros((len(_PENALTIES), len(wanted)))
    for part, fold, gram, moment in zip(parts, folds, grams, moments, strict=True):
        corrections[:, fold] = np.linalg.solve(grams.sum(0) - gram + ridges, moments.sum(0) - moment) @ part.T
    gains = importance * (wanted**2 - (wanted - corrections) ** 2)
    best = gains.sum(1).argmax()
    if gains[best].sum() <= 1.5 * np.linalg.norm(gains[best]):
        return np.zeros(shape), np.zeros(len(wanted))
    return np.linalg.solve(grams.sum(0) + ridges[best], moments.sum(0)).reshape(shape), corrections[best]


def _quantiles(errors: Floats, importance: Floats, usual: Floats, worth: float) -> Floats:
    """The 10th and 90th percentiles, drawn towards `usual`, which is worth this many errors."""
    if len(errors) == 0:
        return usual
    found = np.quantile(errors, [0.1, 0.9], weights=importance, method="inverted_cdf")
    blended = usual + (found - usual) * importance.sum() / (importance.sum() + worth)
    return np.array([min(blended[0], 0), max(blended[1], 0)])

"""Takes a predicted rating apart into its biases, and the neighbours' ratings behind each signal."""

from collections.abc import Iterator

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings import joint, neighbour_votes
from simfuse.methods.learned_ratings.evidence import (
    BOTH_VOTES,
    CONSENSUS,
    DAMPINGS,
    ITEM_BIAS,
    ITEM_VOTES,
    JOINT,
    OFFSET,
    USER_BIAS,
    USER_VOTES,
    evidence_of,
)
from simfuse.methods.learned_ratings.pair_batch import PairBatch
from simfuse.methods.learned_ratings.rating_weights import signal_weights
from simfuse.methods.learned_ratings.residuals import residuals_of
from simfuse.methods.results import Kind, Trace
from simfuse.runtime.jit import Floats, Values


def trace_of(learned: Learned, batch: PairBatch) -> Trace:
    biases, unit, items, rows = learned["biases"], learned["unit"], batch.items, batch.rows
    pairs = np.arange(len(items))
    evidence = evidence_of(learned, batch)
    weights = signal_weights(learned["weights"], evidence)
    shares = unit * weights * evidence.signals
    residuals = residuals_of(batch.rated, batch.fading, biases, unit)
    item_biases = biases["item"][items] + shares[:, ITEM_BIAS] + shares[:, CONSENSUS]
    parts = [
        Trace.of(pairs, Kind.BASELINE, biases["mean"] + shares[:, OFFSET]),
        Trace.of(pairs, Kind.USER_BIAS, residuals.biases[rows] + shares[:, USER_BIAS]),
        Trace.of(pairs, Kind.ITEM_BIAS, item_biases, item=items),
    ]
    worths = weights * unit * residuals.spreads[rows, None]
    for pair in np.flatnonzero(worths.any(axis=1)):
        row = slice(rows[pair], rows[pair] + 1)
        one = batch.take(row, slice(pair, pair + 1))
        for votes in _votes(learned, one, residuals.z.take(row), worths[pair]):
            parts.append(votes._replace(pair=np.full_like(votes.pair, pair)).where(votes.weight != 0))
    return Trace.join(parts)


def _votes(learned: Learned, batch: PairBatch, residuals: Sparse, worths: Floats) -> Iterator[Trace]:
    """One pair's votes, a signal at a time. `worths` turns a signal's mean residual into a rating."""

    def rows(kind: Kind, weights: Floats, votes: Values, **cited: object) -> Trace:
        return Trace.of(np.zeros(len(weights)), kind, weights * votes, weight=weights, **cited)

    def shared_out(signal: int, weights: Floats | Values) -> Floats:
        support = weights.sum(dtype=np.float64) + DAMPINGS[signal - USER_VOTES]
        return np.asarray(worths[signal] * weights / support)

    target, history = batch.items[0], batch.rated
    _, voters = neighbour_votes.count_votes(learned, batch, residuals)
    voting = voters.rater_weights > 0
    users = learned["user_order"][learned["by_item"].columns[voters.raters[voting]]]
    user_weights = voters.rater_weights[voting]
    theirs = learned["by_user"].take(users)
    ranks = theirs.rows()
    raters = users[ranks]
    deviations = theirs.values - learned["user_centres"][raters] - learned["item_biases"][theirs.columns]
    their_z = deviations * learned["residual_scales"][raters]

    on_target = theirs.columns == target
    weights, ratings = shared_out(USER_VOTES, user_weights), theirs.values[on_target]
    yield rows(Kind.SIMILAR_USER, weights, their_z[on_target], user=users, item=target, rating=ratings)

    voting = voters.place_weights > 0
    places, item_weights = voters.places[voting], voters.place_weights[voting]
    items, weights = history.columns[places], shared_out(ITEM_VOTES, item_weights)
    yield rows(
        Kind.SIMILAR_ITEM, weights, residuals.values[places], item=items, rating=history.values[places]
    )

    per_item = np.zeros(history.width)
    per_item[items] = item_weights
    searched = np.arange(len(users)) < neighbour_votes.USERS_FOR_BOTH
    searched &= theirs.lengths() <= neighbour_votes.LONGEST_ROW
    weights = shared_out(BOTH_VOTES, (user_weights * searched)[ranks] * per_item[theirs.columns])
    yield rows(Kind.SIMILAR_BOTH, weights, their_z, user=raters, item=theirs.columns, rating=theirs.values)

    for chunk, weights in joint.joint_weights(learned, history.columns, batch.fading, target):
        items, ratings = history.columns[chunk], history.values[chunk]
        yield rows(Kind.JOINT, worths[JOINT] * weights, residuals.values[chunk], item=items, rating=ratings)

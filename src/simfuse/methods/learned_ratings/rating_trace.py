"""Takes a predicted rating apart into its biases, and the neighbours' ratings behind each source."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings import evidence as source
from simfuse.methods.learned_ratings.evidence import Asked, evidence_of, vote
from simfuse.methods.learned_ratings.item_table import TABLE_STEP
from simfuse.methods.learned_ratings.joint import LEVEL
from simfuse.methods.learned_ratings.neighbour_votes import LONGEST_ROW, USERS_FOR_BOTH
from simfuse.methods.learned_ratings.rating_tables import residuals_of
from simfuse.methods.learned_ratings.rating_weights import source_weights
from simfuse.methods.results import Kind, Trace
from simfuse.runtime.jit import Floats, Values


def trace_of(learned: Learned, asked: Asked) -> Trace:
    biases, unit, items = learned["biases"], learned["unit"], asked.items
    pairs = np.arange(len(items))
    evidence = evidence_of(learned, asked)
    weights = source_weights(learned["weights"], evidence)
    shares = unit * weights * evidence.sources
    residuals, user_biases, spreads = residuals_of(asked.rated, asked.fading, biases, unit)
    item_biases = biases["item"][items] + shares[:, source.ITEM_BIAS] + shares[:, source.CONSENSUS]
    parts = [
        Trace.of(pairs, Kind.USER_BIAS, user_biases[asked.rows] + shares[:, source.USER_BIAS]),
        Trace.of(pairs, Kind.ITEM_BIAS, item_biases, item=items),
    ]
    worths = weights * unit * spreads[asked.rows, None]
    for pair in np.flatnonzero(worths.any(axis=1)):
        row = asked.rows[pair]
        one = asked.take(slice(row, row + 1), slice(pair, pair + 1))
        for votes in _votes(learned, one, residuals.take(slice(row, row + 1)), worths[pair]):
            parts.append(votes._replace(pair=np.full_like(votes.pair, pair)).where(votes.weight != 0))
    rest = Trace.join(parts)
    # μ and the learned offset, taken as the remainder so that the kernels' 32-bit rounding lands here.
    baseline = evidence.bias + shares.sum(axis=1) - np.bincount(rest.pair, rest.contribution, len(pairs))
    return Trace.join([Trace.of(pairs, Kind.BASELINE, baseline), rest])


def _votes(learned: Learned, asked: Asked, residuals: Sparse, worths: Floats) -> Iterator[Trace]:
    """One pair's votes, a source at a time. `worths` turns a source's mean residual into a rating."""

    def rows(kind: Kind, weights: Floats, votes: Values, users: Any, items: Any, ratings: Values) -> Trace:
        return Trace.of(weights * 0, kind, weights * votes, users, items, ratings, weights)

    def shared_out(name: int, weights: Floats | Values) -> Floats:
        support = weights.sum(dtype=np.float64) + source.DAMPINGS[name - source.USERS]
        return np.asarray(worths[name] * weights / support)

    target, history = asked.items[0], asked.rated
    voters = vote(learned, asked, residuals, asked.pairs(), np.zeros((1, 3, 2)))
    users, user_weights = voters.users[voters.user_weights > 0], voters.user_weights[voters.user_weights > 0]
    theirs = learned["by_user"].take(users)
    their_ratings, their_places = learned["ratings"][learned["by_user"].entries(users)[1]], theirs.rows()

    on_target = theirs.columns == target
    weights = shared_out(source.USERS, user_weights)
    yield rows(Kind.SIMILAR_USER, weights, theirs.values[on_target], users, target, their_ratings[on_target])

    entries, item_weights = (
        voters.items[voters.item_weights > 0],
        voters.item_weights[voters.item_weights > 0],
    )
    items, weights = history.columns[entries], shared_out(source.ITEMS, item_weights)
    yield rows(Kind.SIMILAR_ITEM, weights, residuals.values[entries], -1, items, history.values[entries])

    per_item = np.zeros(history.width)
    per_item[items] = item_weights
    searched = (np.arange(len(users)) < USERS_FOR_BOTH) & (theirs.lengths() <= LONGEST_ROW)
    weights = (user_weights * searched)[their_places] * per_item[theirs.columns]
    weights = shared_out(source.BOTH, weights)
    yield rows(Kind.SIMILAR_BOTH, weights, theirs.values, users[their_places], theirs.columns, their_ratings)

    slots, slot = learned["slots"][history.columns], learned["slots"][target]
    inside = np.flatnonzero((slots >= 0) & (slot >= 0))
    hands = -(-len(inside) // source.LARGEST_HAND)
    for hand in (inside[first::hands] for first in range(hands)):
        entries = hand[slots[hand] != slot]
        table = (
            learned["table"][np.append(slots[entries], slot)[:, None], slots[entries]] * TABLE_STEP + LEVEL
        )
        noise = np.diag(source.JOINT_NOISE / asked.fading[entries].astype(np.float64))
        weights = worths[source.JOINT] / hands * np.linalg.solve(table[:-1] + noise, table[-1])
        votes = residuals.values[entries]
        yield rows(Kind.JOINT, weights, votes, -1, history.columns[entries], history.values[entries])

"""How far to trust each list source, by least squares on held-out cells, for each length of history."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.fuse import BOTH, ITEMS, POPULAR, SOURCES, USERS, Query, values_at
from simfuse.methods.learned_lists.ranking_sources import best_items, confidence, similar_users
from simfuse.methods.learned_lists.ranking_tables import learn_tables
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Mask, Positions

# A row of weights for each of these history lengths, which the data then moves. Others lie between two.
LENGTHS = (0, 1, 8, 64)
USUAL_WEIGHTS = np.array(
    [  # items, users, both, joint, popular
        [0.0, 0.0, 0.0, 0.0, 1.0],
        [0.05, 0.5, 0.0, 0.05, 0.4],
        [0.1, 0.55, -0.05, 0.2, 0.2],
        [0.2, 0.3, -0.1, 0.55, 0.05],
    ]
)

_FEWEST_CELLS = 300
_VALIDATION_CELLS = 200_000
_FEWEST_VALIDATION_USERS, _MOST_VALIDATION_USERS = 1000, 6000
_HELD_OUT = 0.15
_SHORTENED = 0.15  # of the validation users keep only a few cells, as newcomers
_CANDIDATES = 100
_USUAL_WEIGHTS_WORTH = 3  # users
_LEAST_GAIN = 0.01  # of the explained variance, for the slow search for similar users to be kept
_LEAST_WEIGHT = 0.02
_LOG_LENGTHS, _PLACES = np.log1p(LENGTHS), np.arange(len(LENGTHS))


def blend(lengths: NDArray[Any]) -> Floats:
    """Histories × LENGTHS: the share that each row of weights has in each history."""
    places = np.interp(np.log1p(lengths), _LOG_LENGTHS, _PLACES)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - _PLACES), 0))


def learn_weights(chosen: Sparse, explicit: bool) -> Floats:
    """LENGTHS × sources."""
    weights = USUAL_WEIGHTS.copy()
    if len(chosen.values) < _FEWEST_CELLS or chosen.lengths().max() < 2:
        return weights
    users, held = _hold_out(chosen)
    known = chosen.where(~held)
    histories = known.take(users)
    shared = learn_tables(known, explicit), histories, chosen.where(held).take(users), users
    parts = map_blocks(_moments, shared, blocks_of(len(users), 128), "Weighing sources")
    moments = np.concatenate(list(parts))
    telling = moments[:, -1, -1] > 0  # some candidate was a hit
    for place, says in enumerate(blend(histories.lengths()).T * telling):
        if says.any():
            weights[place] = _regress(np.tensordot(says, moments, 1), says.sum(), weights[place])
    # A trace of these two orders the items that no other source reaches.
    weights[1:, [ITEMS, POPULAR]] = np.maximum(weights[1:, [ITEMS, POPULAR]], _LEAST_WEIGHT)
    return weights


def _hold_out(chosen: Sparse) -> tuple[Positions, Mask]:
    """The validation users, and which cells are kept from them. Each keeps one and loses one, at least."""
    random = np.random.default_rng(0)
    users = random.permutation(np.flatnonzero(chosen.lengths() > 1))[:_MOST_VALIDATION_USERS]
    enough = int(np.cumsum(chosen.lengths()[users]).searchsorted(_VALIDATION_CELLS))
    users = np.sort(users[: max(enough, _FEWEST_VALIDATION_USERS)])
    starts, entries = chosen.entries(users)
    lengths = np.diff(starts)
    keep = np.floor(lengths * (1 - _HELD_OUT))
    few = np.floor(12 ** random.random(len(users)))
    keep = np.where(random.random(len(users)) < _SHORTENED, np.minimum(few, keep), keep)
    rows = np.repeat(np.arange(len(users)), lengths)
    shuffled = np.argsort(rows + random.random(len(rows)))
    held = np.zeros(len(chosen.values), bool)
    held[entries] = shuffled - starts[rows] >= keep[rows]
    return users.astype(np.int32), held


def _moments(shared: tuple[Learned, Sparse, Sparse, Positions], block: slice) -> Floats:
    """For each user, over their candidates: the centred products of the sources and the held-out weight."""
    tables, histories, held, users = shared
    liked, held = histories.take(block), held.take(block)
    height, width = liked.height, liked.width
    usual = blend(liked.lengths()) @ USUAL_WEIGHTS
    usual[usual == 0] = 1e-6  # so that every source is computed
    weights = (usual * confidence(tables, liked)).astype(np.float32)
    neighbours = similar_users(tables, liked, weights, users[block], np.empty(0, np.int32))
    nothing = sparse.empty(height, width)
    query = Query(weights, liked, neighbours, nothing, nothing)
    found = best_items(tables, query, Eligible(np.ones(width, bool), liked), _CANDIDATES, parts=True)

    rows = np.repeat(np.arange(height), _CANDIDATES)
    hits = values_at(held, rows, np.maximum(found.items, 0)) * (found.items >= 0)
    table = np.column_stack([found.parts / usual[rows], hits / np.sqrt(held.lengths())[rows]])
    table = table.reshape(height, _CANDIDATES, -1)
    listed = found.items.reshape(height, _CANDIDATES, 1) >= 0
    table -= listed * table.sum(1, keepdims=True) / np.maximum(listed.sum(1, keepdims=True), 1)
    # However peaked a user's scores are, they count the same.
    table[..., :-1] /= np.sqrt(np.square(table[..., :-1]).sum((1, 2), keepdims=True)) + 1e-12
    products: Floats = table.transpose(0, 2, 1) @ table
    return products


def _regress(moments: Floats, users: float, usual: Floats) -> Floats:
    """Ridge regression towards the usual weights. Only BOTH, which corrects the others, may be negative."""
    gram, hits = moments[:-1, :-1], moments[:-1, -1]
    if usual @ hits <= 0:
        return usual
    pull = (gram.diagonal() + 1e-9) * _USUAL_WEIGHTS_WORTH / users
    hits = hits + pull * usual * (usual @ hits) / (usual @ gram @ usual)
    gram = gram + np.diag(pull)
    best, best_gain = usual, 0.0
    for used in map(np.array, product([False, True], repeat=len(SOURCES))):
        weights = np.zeros(len(SOURCES))
        weights[used] = np.linalg.solve(gram[used][:, used], hits[used])
        gain = weights @ hits * (1 - _LEAST_GAIN * (used[USERS] or used[BOTH]))
        if gain > best_gain and np.delete(weights, BOTH).min() >= 0:
            best, best_gain = weights / np.abs(weights).sum(), gain
    return best

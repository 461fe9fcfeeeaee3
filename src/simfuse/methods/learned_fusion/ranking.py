"""The default model's lists: what a person is likely to choose and like."""

import numpy as np

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.kernels import sparse
from simfuse.kernels.executor import blocks_of, map_blocks
from simfuse.kernels.fuse import BOTH, ITEMS, JOINT, POPULAR, USERS, Query, look_up
from simfuse.kernels.jit import Floats, Positions, Values
from simfuse.kernels.lists import Eligible, Lists
from simfuse.kernels.sparse import Sparse
from simfuse.methods.base import Learned
from simfuse.methods.learned_fusion import ranking_tables
from simfuse.methods.learned_fusion.ranking_sources import best_items, given_items, similar_users
from simfuse.methods.learned_fusion.ranking_taste import learn_scale, taste_of
from simfuse.methods.learned_fusion.ranking_weights import blend, learn_weights
from simfuse.methods.results import Kind, Trace

_HISTORIES_AT_ONCE = 256
_TRACED_AT_ONCE = 1000


def learn(ratings: Ratings, half_life: float | None) -> Learned:
    scale = learn_scale(ratings, half_life)
    taste = taste_of(scale, ratings.interactions)
    chosen = ratings.cells.with_values(taste.fade * taste.liking if ratings.explicit else taste.fade)
    del taste
    weights = learn_weights(chosen)
    return {"scale": scale, "weights": weights, **ranking_tables.learn_tables(chosen, ratings.explicit)}


def memory(ratings: Ratings) -> int:
    head = min(len(ratings.items), ranking_tables.LARGEST_HEAD)
    similar = len(ratings.items) * min(len(ratings.items), ranking_tables.SIMILAR_ITEMS)
    return 40 * len(ratings) + 8 * similar + 12 * head**2


def rank(learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
    found = best_items(learned, _query(learned, histories), eligible, n)
    items = found.items.reshape(len(histories), n)
    return Lists(items, found.scores.astype(np.float64).reshape(items.shape), (items >= 0).sum(1, np.int32))


def score(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
    edges = np.searchsorted(rows, np.arange(0, len(histories) + _HISTORIES_AT_ONCE, _HISTORIES_AT_ONCE))
    blocks = [slice(*edges[at : at + 2]) for at in np.flatnonzero(np.diff(edges))]
    return np.concatenate(
        [[], *map_blocks(_score_block, (learned, histories, rows, items), blocks, "Scoring")]
    )


def trace(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Trace:
    """The parts of `score`: a row for each history item, similar user and bridging item that adds to it."""
    blocks = blocks_of(len(rows), _TRACED_AT_ONCE)
    parts = map_blocks(_trace_block, (learned, histories, rows, items), blocks, "Explaining")
    return Trace.join([Trace.of(rows[:0], Kind.MODEL, 0), *parts])


def _query(learned: Learned, histories: Histories) -> Query:
    cells = histories.cells
    taste = taste_of(learned["scale"], histories.interactions)
    rows, fade = cells.rows(), taste.fade
    if learned["scale"]["half_life"]:  # ages count from a history's own last event, however long ago
        latest = np.zeros(len(histories), np.float32)
        np.maximum.at(latest, rows, fade)
        fade = fade / latest[rows]
    lengths = np.bincount(rows, fade * (1 - taste.dislike), len(histories))
    weights = (blend(lengths) @ learned["weights"]).astype(np.float32)
    liked = cells.with_values(fade * taste.liking)
    return Query(
        weights,
        liked,
        similar_users(learned, liked, weights, histories.own, histories.hidden),
        cells.with_values(fade * taste.dislike).where(taste.dislike > 0),
        cells.with_values(fade * taste.repeats).where(taste.repeats > 0),
    )


Pairs = tuple[Learned, Histories, Positions, Positions]


def _only(pairs: Pairs, block: slice) -> Pairs:
    """A block of the pairs, with just the histories that it names."""
    learned, histories, rows, items = pairs
    named, rows = np.unique(rows[block], return_inverse=True)
    return learned, histories.take(named), rows.astype(np.int32), items[block]


def _score_block(pairs: Pairs, block: slice) -> Values:
    learned, histories, rows, items = _only(pairs, block)
    return given_items(learned, _query(learned, histories), rows, items).scores


def _trace_block(pairs: Pairs, block: slice) -> Trace:
    learned, histories, rows, items = _only(pairs, block)
    query = _query(learned, histories)
    fused = given_items(learned, query, rows, items)
    scored = np.flatnonzero(~np.isnan(fused.scores))
    rows, items = rows[scored], items[scored].astype(np.int32)
    scales, peaks = fused.scales[rows].T.astype(np.float64), fused.peaks[rows].astype(np.float64)

    def terms(kind: Kind, left: Sparse, right: Sparse | None, factors: Floats) -> Trace:
        """The terms of left × right at each pair. With no `right`, that is the joint weights."""
        starts, entries = left.entries(rows)
        pair = np.repeat(np.arange(len(rows)), np.diff(starts))
        middle, item = left.columns[entries], items[pair]
        links = _joint_at(learned, middle, item) if right is None else _at(right, middle, item)
        weight = left.values[entries] if kind == Kind.SIMILAR_USER else links * factors[pair]
        contribution = factors[pair] * left.values[entries] * links
        if kind == Kind.SIMILAR_USER:
            found = Trace.of(pair, kind, contribution, user=middle, item=item, weight=weight)
        else:
            own = np.nan if kind == Kind.SIMILAR_BOTH else _at(histories.cells, rows[pair], middle)
            found = Trace.of(pair, kind, contribution, item=middle, rating=own, weight=weight)
        return found.where(contribution != 0)

    each = np.arange(len(rows))
    repeats = peaks * _at(query.repeated, rows, items)
    popular = learned["popular"][items]
    found = Trace.join(
        [
            terms(Kind.SIMILAR_ITEM, query.liked, learned["similar"], scales[ITEMS]),
            terms(Kind.SIMILAR_ITEM, query.disliked, learned["closest"], -peaks),
            terms(Kind.JOINT, query.liked, None, scales[JOINT]),
            terms(Kind.SIMILAR_USER, query.neighbours, learned["votes"], scales[USERS]),
            terms(Kind.SIMILAR_BOTH, fused.bridges, learned["similar"], scales[BOTH]),
            Trace.of(each, Kind.REPEAT, repeats, item=items, rating=_at(histories.cells, rows, items)).where(
                repeats != 0
            ),
            Trace.of(each, Kind.POPULAR, scales[POPULAR] * popular, item=items, weight=scales[POPULAR]),
        ]
    )
    return found._replace(pair=(block.start + scored[found.pair]).astype(np.int32))


def _at(matrix: Sparse, rows: np.ndarray, columns: np.ndarray) -> Values:
    return look_up(
        matrix, rows.astype(np.uint32), columns.astype(np.int32), sparse.group(rows, matrix.height)[1]
    )


def _joint_at(learned: Learned, sources: np.ndarray, targets: Positions) -> Values:
    rows, columns = learned["head_place"][sources], learned["head_place"][targets]
    inside = (rows >= 0) & (columns >= 0)
    links = np.zeros(len(rows), np.float32)
    links[inside] = learned["joint"][rows[inside], columns[inside]]
    return links

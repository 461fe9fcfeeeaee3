"""The default model's lists: what a person is likely to choose and like."""

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists import ranking_tables
from simfuse.methods.learned_lists.fuse import Query
from simfuse.methods.learned_lists.ranking_sources import best_items, confidence, given_items, similar_users
from simfuse.methods.learned_lists.ranking_taste import learn_scale, taste_of
from simfuse.methods.learned_lists.ranking_trace import trace_of
from simfuse.methods.learned_lists.ranking_weights import blend, learn_weights
from simfuse.methods.results import Kind, Trace
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions, Values

_LEAST_TRUST = 0.02
_DISLIKE_DILUTION = 20  # items
_HISTORIES_AT_ONCE = 256
_TRACED_AT_ONCE = 1000


def learn(ratings: Ratings, half_life: float | None) -> Learned:
    scale = learn_scale(ratings, half_life)
    taste = taste_of(scale, ratings.interactions)
    chosen = ratings.cells.with_values(taste.fade * taste.liking)
    del taste
    if not ratings.explicit:  # to click on everything is to say nothing
        lengths = chosen.lengths()
        trust = np.maximum(1 - (lengths / chosen.width) ** 2, _LEAST_TRUST)
        chosen.values[:] *= np.repeat(trust.astype(np.float32), lengths)
    weights = learn_weights(chosen, ratings.explicit)
    tables = ranking_tables.learn_tables(chosen, ratings.explicit)
    return tables | {"scale": scale, "weights": weights, "cells": ratings.cells}


def memory(ratings: Ratings) -> int:
    head = ranking_tables.head_size(ratings.cells)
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
    # Sources are shares of one choice. Times the length, a score is about the chance of having the item.
    weights = blend(lengths) @ learned["weights"] * confidence(learned, cells) * (1 + lengths[:, None])
    weights = weights.astype(np.float32)
    liked = cells.with_values(fade * taste.liking)
    disliked = cells.with_values(fade * taste.dislike).where(taste.dislike > 0)
    if len(disliked.values):  # a dislike says less among many others, and in a long history
        dilution = disliked.lengths() * np.sqrt(1 + lengths / _DISLIKE_DILUTION)
        disliked.values[:] /= np.repeat(dilution, disliked.lengths())
    return Query(
        weights,
        liked,
        similar_users(learned, liked, weights, histories.own, histories.hidden),
        disliked,
        cells.with_values(fade * taste.repeats).where(taste.repeats > 0),
    )


Pairs = tuple[Learned, Histories, Positions, Positions]


def _only(pairs: Pairs, block: slice) -> Pairs:
    """A block of the pairs, with just the histories that it names."""
    learned, histories, rows, items = pairs
    named, places = np.unique(rows[block], return_inverse=True)
    return learned, histories.take(named), places.astype(np.int32), items[block]


def _score_block(pairs: Pairs, block: slice) -> Values:
    learned, histories, rows, items = _only(pairs, block)
    return given_items(learned, _query(learned, histories), rows, items).scores


def _trace_block(pairs: Pairs, block: slice) -> Trace:
    learned, histories, rows, items = _only(pairs, block)
    query = _query(learned, histories)
    fused = given_items(learned, query, rows, items)
    scored = np.flatnonzero(~np.isnan(fused.scores))
    found = trace_of(learned, histories, query, fused, rows[scored], items[scored])
    return found._replace(pair=(block.start + scored[found.pair]).astype(np.int32))

"""Finds each pair's neighbours: the similar users who rated the item, and the similar items that the user rated."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.product import Product, dense_rows, nearest
from simfuse.arrays.sparse import Sparse, group, span, starts_of
from simfuse.arrays.top_k import index_of, key_buffer, score_of, select
from simfuse.arrays.vectors import LANES, prefetch
from simfuse.data.interactions import Histories
from simfuse.methods.base import Learned
from simfuse.methods.similarity import Similarity
from simfuse.runtime.executor import blocks_by_cost, map_blocks
from simfuse.runtime.jit import Indices, Offsets, Positions, Values, kernel

_NOBODY = np.empty(0, np.int32)

_BLOCK_WORK = 8e6
_WORK_PER_NEIGHBOUR = 50  # sorting one in, against one multiplication
_SHORTLIST_PER_NEIGHBOUR = 12  # on dense data, this many times k of the nearest users are tried first
_USERS_AHEAD = 4  # how far ahead in the shortlist a row is fetched
_PREFETCHED = 6 * LANES  # entries of that row


class Neighbours(NamedTuple):
    """For each pair, its neighbours on one axis, most similar first, and the rating that each brings."""

    positions: Indices
    similarities: Values
    ratings: Values
    counts: Positions

    @classmethod
    def empty(cls, pairs: int, k: int) -> Neighbours:
        tables = (np.empty((pairs, k), dtype) for dtype in (np.uint32, np.float32, np.float32))
        return cls._make([*tables, np.zeros(pairs, np.int32)])

    def take(self, pairs: slice) -> Neighbours:
        return Neighbours._make(column[pairs] for column in self)


class _Search(NamedTuple):
    similarities: Product | Sparse  # a row for each group of pairs, still to be computed or stored
    pair_starts: Offsets
    candidates: Sparse
    candidate_rows: Positions
    k: int
    by_user: Sparse | None = None  # `candidates` transposed, if the nearest users are to be tried first


def compare_histories(similarity: Similarity, learned: Learned, histories: Histories) -> Product:
    return similarity.compare(learned["users"], histories.rated, histories.own, histories.hidden)


def compare_items(similarity: Similarity, space: Learned, by_item: Sparse, items: Any) -> Product:
    """These items (a slice or positions) against all the others."""
    own = np.arange(by_item.height, dtype=np.int32)[items]
    return similarity.compare(space, by_item.take(items), own, _NOBODY)


def shortlist_length(by_user: Sparse, k: int) -> int:
    """How many of the nearest users probably hold k raters of any item. Only on dense data is that not all."""
    length = _SHORTLIST_PER_NEIGHBOUR * k
    density = len(by_user.columns) / max(by_user.height * by_user.width, 1)
    return length if density * length >= 2 * k and 4 * length <= by_user.height else by_user.height


def similar_users(
    similarity: Similarity, learned: Learned, histories: Histories, rows: Positions, items: Positions, k: int
) -> Neighbours:
    asked, pair_counts = np.unique(rows, return_counts=True)
    similarities, by_user = compare_histories(similarity, learned, histories.take(asked)), learned["by_user"]
    search = _Search(similarities, starts_of(pair_counts), learned["by_item"], items, k)
    if shortlist_length(by_user, k) < by_user.height:
        search = search._replace(by_user=by_user)
    found = Neighbours.empty(len(rows), k)
    _find(search, np.arange(len(rows)), found)
    return found


def similar_items(
    similarity: Similarity, learned: Learned, histories: Histories, rows: Positions, items: Positions, k: int
) -> Neighbours:
    """From `learned["table"]` for the items marked in `learned["tabled"]`, and computed for the rest."""
    found = Neighbours.empty(len(rows), k)
    tabled = learned["tabled"][items]
    for stored, pairs in ((True, np.flatnonzero(tabled)), (False, np.flatnonzero(~tabled))):
        if len(pairs) == 0:
            continue
        targets, groups = np.unique(items[pairs], return_inverse=True)
        pair_starts, order = group(groups, len(targets))
        similarities: Product | Sparse = (
            learned["table"].take(targets)
            if stored
            else compare_items(similarity, learned["items"], learned["by_item"], targets)
        )
        pairs = pairs[order]
        _find(_Search(similarities, pair_starts, histories.rated, rows[pairs], k), pairs, found)
    return found


def _find(search: _Search, pairs: Offsets, found: Neighbours) -> None:
    """Fill in these pairs of `found`."""
    similarities, starts, rows = search.similarities, search.candidates.starts, search.candidate_rows
    pair_costs = starts[rows + 1] - starts[rows] + _WORK_PER_NEIGHBOUR * search.k
    row_costs = np.add.reduceat(pair_costs, search.pair_starts[:-1])
    if isinstance(similarities, Product):
        similarities, blocks = similarities.planned(row_costs)
        search = search._replace(similarities=similarities)
    else:
        blocks = blocks_by_cost(row_costs + similarities.lengths(), _BLOCK_WORK)
    parts = map_blocks(_find_block, search, blocks, "Finding neighbours")
    for block, part in zip(blocks, parts, strict=True):
        places = pairs[search.pair_starts[block.start] : search.pair_starts[block.stop]]
        for whole_column, column in zip(found, part, strict=True):
            whole_column[places] = column


def _find_block(search: _Search, block: slice) -> Neighbours:
    similarities = search.similarities.take(block)
    if isinstance(similarities, Product):
        dense = search.by_user is not None and similarities.formula.above == 0
        similarities = _whole_rows(similarities) if dense else nearest(similarities, 0).products
    pair_starts = search.pair_starts[block.start : block.stop + 1]
    rows = search.candidate_rows[pair_starts[0] : pair_starts[-1]]
    pair_starts, found = pair_starts - pair_starts[0], Neighbours.empty(len(rows), search.k)
    if search.by_user is not None:
        length = shortlist_length(search.by_user, search.k)
        _choose_from_shortlist(similarities, pair_starts, search.by_user, rows, length, found)
    _choose(similarities, pair_starts, search.candidates, rows, found)
    return found


def _whole_rows(similarities: Product) -> Sparse:
    """On dense data, keeping every column is quicker than picking out the positive ones, which alone are chosen."""
    table = dense_rows(similarities)
    height, width = table.shape
    columns = np.tile(np.arange(width, dtype=np.uint32), height)
    return Sparse(starts_of(np.full(height, width)), columns, table.ravel(), width)


@kernel
def _choose(
    similarities: Sparse,
    pair_starts: Offsets,
    candidates: Sparse,
    candidate_rows: Positions,
    found: Neighbours,
) -> None:
    """For each pair that has not yet k neighbours, the most similar of its row of `candidates` (Eq. 1 and 4).

    The pairs from `pair_starts[r]` to `pair_starts[r + 1]` share row r of `similarities`.
    """
    k = found.positions.shape[1]
    similarity = np.zeros(similarities.width, np.float32)
    scores = np.empty(similarities.width, np.float32)
    places = np.empty(similarities.width, np.uint32)
    keys = key_buffer(k)
    for row in range(len(pair_starts) - 1):
        short = 0
        for pair in span(pair_starts, row):
            short += found.counts[pair] < k
        if not short:
            continue
        for entry in span(similarities.starts, row):
            similarity[similarities.columns[entry]] = similarities.values[entry]
        for pair in span(pair_starts, row):
            if found.counts[pair] == k:
                continue
            first = candidates.starts[candidate_rows[pair]]
            count = np.uint64(0)
            for entry in span(candidates.starts, candidate_rows[pair]):
                scores[count] = similarity[candidates.columns[entry]]
                places[count] = np.int64(entry) - first
                count += np.uint64(scores[count] > 0)
            found.counts[pair] = select(scores, places, int(np.int64(count)), 0.0, k, keys)
            for slot in range(found.counts[pair]):
                chosen = first + index_of(keys[slot])
                found.positions[pair, slot] = candidates.columns[chosen]
                found.similarities[pair, slot] = score_of(keys[slot])
                found.ratings[pair, slot] = candidates.values[chosen]
        for entry in span(similarities.starts, row):
            similarity[similarities.columns[entry]] = 0.0


@kernel
def _choose_from_shortlist(
    similarities: Sparse,
    pair_starts: Offsets,
    by_user: Sparse,
    items: Positions,
    length: int,
    found: Neighbours,
) -> None:
    """Go through each row's `length` nearest users in order, and give each pair the first k who rated its item."""
    k, keys = found.positions.shape[1], key_buffer(length)
    # For each item, the last user who was found to have rated it, and their rating.
    rater, rating = np.full(by_user.width, -1, np.int64), np.zeros(by_user.width, np.float32)
    for row in range(len(pair_starts) - 1):
        first, end = similarities.starts[row], similarities.starts[row + 1]
        scores, users = similarities.values[first:end], similarities.columns[first:end]
        count = select(scores, users, end - first, 0.0, length, keys)
        for place in range(count):
            ahead = by_user.starts[index_of(keys[min(place + _USERS_AHEAD, count - 1)])]
            for offset in range(0, _PREFETCHED, LANES):  # the rows lie far apart in memory
                prefetch(by_user.columns, ahead + offset)
                prefetch(by_user.values, ahead + offset)
            user, similarity = index_of(keys[place]), score_of(keys[place])
            for entry in span(by_user.starts, user):
                rater[by_user.columns[entry]], rating[by_user.columns[entry]] = user, by_user.values[entry]
            short = 0
            for pair in span(pair_starts, row):
                slot, item = np.uint32(found.counts[pair]), np.uint32(items[pair])
                if slot < k:
                    # The slot is always written, and kept only for a rater: a branch could not be predicted.
                    found.positions[pair, slot], found.ratings[pair, slot] = user, rating[item]
                    found.similarities[pair, slot] = similarity
                    found.counts[pair] += rater[item] == user
                    short += 1
            if not short:
                break

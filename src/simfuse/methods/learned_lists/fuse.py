"""The default model's list scores: five sources for every item, and their weighted sum."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, group, span
from simfuse.arrays.top_k import Keys, index_of, key_buffer, score_of, select
from simfuse.arrays.top_lists import Eligible
from simfuse.arrays.vectors import prefetch
from simfuse.runtime.jit import Indices, Mask, Positions, Values, kernel, summing_kernel
from simfuse.runtime.scratch import helper, zeros

SOURCES = ITEMS, USERS, BOTH, JOINT, POPULAR = range(5)


class Tables(NamedTuple):
    similar: Sparse  # items × items
    votes: Sparse  # users × items
    closest: Sparse  # items × items: what a dislike keeps out
    head: Indices  # the items that `joint` covers
    head_place: Positions  # each item's place among those, or -1
    joint: NDArray[np.int16]
    popular: Values  # sums to 1
    credit: Values  # multiplies each item's weighted sum


class Query(NamedTuple):
    """A row for each history. The last two matrices count in units of its best fused score."""

    weights: Values  # of the sources; BOTH and JOINT are not computed where they weigh 0
    liked: Sparse
    neighbours: Sparse
    disliked: Sparse
    repeated: Sparse


class Fused(NamedTuple):
    """Results for `items[starts[row]:starts[row + 1]]`, and for each history what a trace needs."""

    starts: NDArray[np.int64]
    items: Positions
    scores: Values  # NaN for an item that no list would hold
    parts: Values  # items × sources: what each adds to the score; or no rows, if unwanted
    scales: Values  # histories × sources: what each raw sum was multiplied by
    peaks: Values  # the best fused score
    bridges: Sparse  # the neighbours' strongest items, from which BOTH starts; padded with zeros


def fuse(tables: Tables, query: Query, eligible: Eligible | None, out: Fused) -> None:
    """Score `out.items`. Given what is `eligible`, first fill those with the best; -1 stays in the rest."""
    width = len(tables.popular)
    sums = zeros(POPULAR * width)[: POPULAR * width].reshape(POPULAR, width)
    keys = key_buffer(max(out.starts[1] if eligible else 0, out.bridges.starts[1]))
    scratch = np.empty(width, np.float32), np.empty(len(tables.head), np.float32), keys
    _fuse(tables, query, eligible or Eligible(np.empty(0, bool), query.liked), out, sums, *scratch)


@kernel
def _fuse(
    tables: Tables,
    query: Query,
    eligible: Eligible,
    out: Fused,
    sums: Values,
    scores: Values,
    head_sums: Values,
    keys: Keys,
) -> None:
    width, bridges, by_place = len(scores), out.bridges, tables.head[:0]
    for row in range(len(query.weights)):
        weights, scales = query.weights[row], out.scales[row]
        _spread(query.liked, row, tables.similar, 1.0, sums[ITEMS])
        _spread(query.neighbours, row, tables.votes, 1.0, sums[USERS])
        if weights[BOTH] != 0:
            for place in range(select(sums[USERS], by_place, width, 0.0, bridges.starts[1], keys)):
                bridges.columns[bridges.starts[row] + place] = index_of(keys[place])
                bridges.values[bridges.starts[row] + place] = score_of(keys[place])
            _spread(bridges, row, tables.similar, 1.0, sums[BOTH])
        if weights[JOINT] != 0:
            _add_joint(query.liked, row, tables, head_sums, sums[JOINT])
        for source in range(POPULAR):
            total = _positive_sum(sums[source])
            scales[source] = weights[source] / total if total > 1e-30 else 0
        scales[POPULAR] = weights[POPULAR]
        out.peaks[row], least = _weigh(sums, tables.popular, tables.credit, scales, scores)
        least = _nudge(tables.closest, query, row, out.peaks[row], least, scores)

        # Below the least score with evidence, only popularity speaks: that is left to the popular fill.
        first, last = out.starts[row], out.starts[row + 1]
        if len(eligible.allowed):
            _bar(eligible, row, least, scores)
            for place in range(select(scores, by_place, width, -np.inf, last - first, keys)):
                out.items[first + place] = index_of(keys[place])
        for place in range(first, last):
            item = out.items[place]
            if item >= 0 and scores[item] >= least:
                out.scores[place] = scores[item]
                for source in range(POPULAR + 1 if len(out.parts) else 0):
                    raw = sums[source, item] if source < POPULAR else tables.popular[item]
                    out.parts[place, source] = raw * scales[source] * tables.credit[item]
        for source in range(POPULAR):
            for item in range(width):
                sums[source, item] = 0


@helper
def _spread(left: Sparse, row: int, right: Sparse, factor: float, sums: Values) -> None:
    """Add one row of left × right."""
    last = np.uint64(left.starts[row + 1] - 1)
    for entry in span(left.starts, row):
        soon = right.starts[left.columns[min(entry + np.uint64(2), last)]]
        prefetch(right.columns, soon)
        prefetch(right.values, soon)
        weight = np.float32(factor * left.values[entry])
        if weight != 0:
            for other in span(right.starts, left.columns[entry]):
                sums[right.columns[other]] += weight * right.values[other]


@helper
def _add_joint(liked: Sparse, row: int, tables: Tables, head_sums: Values, sums: Values) -> None:
    for other in range(len(head_sums)):
        head_sums[other] = 0
    for entry in span(liked.starts, row):
        place, weight = tables.head_place[liked.columns[entry]], liked.values[entry]
        if place >= 0:
            joint = tables.joint[place]
            for other in range(len(head_sums)):
                head_sums[other] += weight * np.float32(joint[other])
    for other in range(len(head_sums)):
        sums[tables.head[other]] = head_sums[other]


@summing_kernel
def _positive_sum(values: Values) -> np.float32:
    total = np.float32(0)
    for place in range(len(values)):
        total += values[place] if values[place] > 0 else np.float32(0)
    return total


@helper
def _weigh(sums: Values, popular: Values, credit: Values, scales: Values, scores: Values) -> tuple[Any, Any]:
    """Write the weighted sums. Returns the largest, and the least that has more than popularity behind it."""
    items, users, both, joint, prior = scales[0], scales[1], scales[2], scales[3], scales[4]
    # As integers, because a maximum of those vectorises.
    none = _ordered(np.float32(np.inf).view(np.int32))
    peak, least = np.int32(0), none
    for item in range(len(scores)):
        near = items * sums[ITEMS, item] + users * sums[USERS, item] + both * sums[BOTH, item]
        personal = near + joint * sums[JOINT, item]
        scores[item] = credit[item] * (personal + prior * popular[item])
        order = _ordered(np.float32(scores[item]).view(np.int32))
        peak, least = max(peak, order), min(least, order if personal != 0 else none)
    return np.int32(peak).view(np.float32), np.int32(_ordered(least)).view(np.float32)


@helper
def _ordered(bits: np.int32) -> np.int32:
    """From a float's bits to an integer of the same order, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@helper
def _nudge(closest: Sparse, query: Query, row: int, peak: float, least: Any, scores: Values) -> Any:
    """Apply dislikes and repeats, which are evidence too, and return the new `least`."""
    disliked, repeated = query.disliked, query.repeated
    _spread(disliked, row, closest, -np.float64(peak), scores)
    for entry in span(repeated.starts, row):
        scores[repeated.columns[entry]] += peak * repeated.values[entry]
        least = min(least, scores[repeated.columns[entry]])
    for entry in span(disliked.starts, row):
        for other in span(closest.starts, disliked.columns[entry]):
            least = min(least, scores[closest.columns[other]])
    return least


@helper
def _bar(eligible: Eligible, row: int, least: np.float32, scores: Values) -> None:
    allowed = eligible.allowed
    for item in range(len(scores)):
        scores[item] = scores[item] if allowed[item] & (scores[item] >= least) else np.float32(np.nan)
    for entry in span(eligible.banned.starts, row):
        scores[eligible.banned.columns[entry]] = np.nan


@kernel
def sample(matrix: Sparse, row_shares: Values, column_shares: Values, whole_rows: bool) -> Mask:
    """Marks each entry with the chance of its row times that of its column, by a hash of its position.

    With `whole_rows` the hash is of the row alone, so that thinned columns all keep the same rows.
    """
    kept = np.empty(len(matrix.columns), np.bool_)
    for row in range(len(row_shares)):
        for entry in span(matrix.starts, row):
            column = matrix.columns[entry]
            bits = np.uint64((row << 32) + (1 if whole_rows else column + 2))
            for _ in range(3):
                bits *= np.uint64(0x9E3779B97F4A7C15)
                bits ^= bits >> np.uint64(32)
            kept[entry] = (bits >> np.uint64(40)) < row_shares[row] * column_shares[column] * 2.0**24
    return kept


def values_at(matrix: Sparse, rows: NDArray[Any], columns: NDArray[Any]) -> Values:
    """The values at these positions, or 0. A row's columns need not be sorted."""
    return _values_at(
        matrix, rows.astype(np.uint32), columns.astype(np.uint32), group(rows, matrix.height)[1]
    )


@kernel
def _values_at(matrix: Sparse, rows: Indices, columns: Indices, order: Indices) -> Values:
    found = np.zeros(len(rows), np.float32)
    dense = np.zeros(matrix.width, np.float32)
    for step in range(len(order)):
        row = rows[order[step]]
        if step == 0 or rows[order[step - 1]] != row:
            for entry in span(matrix.starts, row):
                dense[matrix.columns[entry]] = matrix.values[entry]
        found[order[step]] = dense[columns[order[step]]]
        if step + 1 == len(order) or rows[order[step + 1]] != row:
            for entry in span(matrix.starts, row):
                dense[matrix.columns[entry]] = 0
    return found

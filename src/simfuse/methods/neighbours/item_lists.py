"""Lists and predictions from a stored table of similar items.

A history's votes are spread over all items at once. That is an item's score if at most k voted, and otherwise a
bound on it, so only the items that could still make the list are scored exactly, from their k most similar.
"""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import Keys, index_of, key_buffer, pack, passing, score_of, select
from simfuse.arrays.top_lists import Eligible, Lists, write_list
from simfuse.arrays.vectors import LANES, add_scaled, add_to, lowest_bit, prefetch, vector
from simfuse.methods.neighbours.user_lists import Scoring, shrunk_score
from simfuse.runtime.jit import Floats, Indices, Mask, Offsets, Positions, Values, Whole, kernel
from simfuse.runtime.scratch import helper

# The sums kept for each item: Σ s alone on clicks, and on ratings also Σ s·(r − c), its positive part, and the votes.
_SUPPORT, _TOTAL, _GAINS, _VOTES = range(4)
SUMS_PER_ITEM = 4

_SWEPT_PER_LISTED = 6  # items swept in the time that one is listed
_ITEMS_AHEAD = 2  # how far ahead in a history a row of the table is fetched
_PREFETCHED = 4 * LANES  # entries of that row
_ZERO, _ONE = np.float32(0), np.float32(1)


class StoredSimilarities(NamedTuple):
    similar: Sparse  # each item's similar items, best first
    listed_by: Sparse  # its transpose
    most_support: Values  # at least the sum of each item's k largest similarities


class _MarkedHistory(NamedTuple):
    """One history, laid out so that any item's neighbours can be looked up in it."""

    ratings: Values
    centre: float
    marks: Indices  # for each item, its place in the history from 1, or 0
    found: Offsets  # room for k + 1 entries of the table


class _Candidates(NamedTuple):
    """The items that got votes, each with a bound on its score."""

    bounds: Values
    items: Indices  # empty if the candidates are all the items, in order
    size: int


@kernel
def leading_sums(matrix: Sparse, k: int) -> Values:
    """The sum of each row's first k values."""
    sums = np.empty(len(matrix.starts) - 1, np.float32)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(matrix.starts[row], min(matrix.starts[row] + k, matrix.starts[row + 1])):
            total += matrix.values[entry]
        sums[row] = total
    return sums


@kernel
def estimate_pairs(
    histories: Sparse,
    similar: Sparse,
    scoring: Scoring,
    rows: Positions,
    items: Positions,
    marks: Indices,
) -> Floats:
    """Pairs × (estimate, Σ s). `marks` is a zero for each item."""
    estimates = np.empty((len(rows), 2), np.float64)
    found = np.empty(min(scoring.k, similar.width) + 1, np.int64)
    pair = 0
    while pair < len(rows):
        row = np.int64(rows[pair])
        history = _marked(histories, row, scoring, marks, found)
        while pair < len(rows) and rows[pair] == row:
            estimates[pair, 0], estimates[pair, 1], _ = _estimate(
                history, similar, np.int64(items[pair]), scoring
            )
            pair += 1
        _unmark(histories, row, marks)
    return estimates


@kernel
def lists_from_items(
    histories: Sparse,
    table: StoredSimilarities,
    scoring: Scoring,
    eligible: Eligible,
    sums: Values,
    marks: Indices,
    lists: Lists,
) -> None:
    """`sums` and `marks` are zeros, `SUMS_PER_ITEM` and one for each item."""
    width, n = table.similar.width, lists.items.shape[1]
    touched, bounds = np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    keys, found = key_buffer(n), np.empty(min(scoring.k, width) + 1, np.int64)
    per_item = SUMS_PER_ITEM if scoring.explicit else 1
    for row in range(len(lists.lengths)):
        listed, count = _spread_votes(histories, row, table.listed_by, scoring, sums, touched)
        for entry in span(eligible.banned.starts, row):
            sums[eligible.banned.columns[entry] * per_item + _SUPPORT] = 0
        candidates = _Candidates(bounds, touched[: count if listed else 0], count)
        history = _marked(histories, row, scoring, marks, found)
        _set_bounds(candidates, history, sums, table.most_support, eligible.allowed, scoring)
        length = select(bounds, candidates.items, count, -np.inf, n, keys)
        if len(history.ratings) > scoring.k and length:  # otherwise each bound is the score itself
            _rescore_best(candidates, history, table.similar, scoring, keys[:length])
        write_list(keys, length, lists, row)
        if len(lists.predictions):
            for place in range(length):
                item = np.int64(lists.items[row, place])
                lists.predictions[row, place] = _estimate(history, table.similar, item, scoring)[0]
        _unmark(histories, row, marks)


@helper
def _spread_votes(
    histories: Sparse, row: int, listed_by: Sparse, scoring: Scoring, sums: Values, touched: Indices
) -> tuple[bool, int]:
    """Returns whether the items with votes were listed in `touched`, and how many items there are to score."""
    cost = 0
    for rated in span(histories.starts, row):
        first = listed_by.starts[histories.columns[rated]]
        cost += listed_by.starts[histories.columns[rated] + 1] - first
        prefetch(listed_by.columns, first)
        prefetch(listed_by.values, first)
    listed, count = cost * _SWEPT_PER_LISTED < listed_by.width, np.uint64(0)
    for rated in span(histories.starts, row):
        neighbour = histories.columns[rated]
        soon = min(np.int64(rated) + _ITEMS_AHEAD, np.int64(len(histories.columns) - 1))
        ahead = listed_by.starts[histories.columns[soon]]
        for line in range(LANES, LANES + _PREFETCHED, LANES):  # the first line was fetched above
            prefetch(listed_by.columns, ahead + line)
            prefetch(listed_by.values, ahead + line)
        if scoring.explicit:
            deviation = np.float32(
                histories.values[rated] - scoring.centres.own[row] - scoring.centres.items[neighbour]
            )
            vote = vector((_ONE, deviation, max(deviation, _ZERO), _ZERO))  # this is weighed by s
            one_vote = vector((_ZERO, _ZERO, _ZERO, _ONE))
            for entry in span(listed_by.starts, neighbour):
                at = listed_by.columns[entry] * SUMS_PER_ITEM
                if listed:
                    touched[count] = listed_by.columns[entry]
                    count += np.uint64(sums[np.uint64(at)] == 0)
                add_to(sums, at, add_scaled(one_vote, vote, listed_by.values[entry]))
        else:
            for entry in span(listed_by.starts, neighbour):
                item = listed_by.columns[entry]
                if listed:
                    touched[count] = item
                    count += np.uint64(sums[item] == 0)
                sums[item] += listed_by.values[entry]
    return listed, int(np.int64(count)) if listed else listed_by.width


@helper
def _set_bounds(
    candidates: _Candidates,
    history: _MarkedHistory,
    sums: Values,
    most_support: Values,
    allowed: Mask,
    scoring: Scoring,
) -> None:
    """Score the candidates from above, and clear their sums. Each case has its own loop, so that it vectorises."""
    bounds, items, count = candidates
    floor, k, low = scoring.low - history.centre, np.float32(scoring.k), np.float32(scoring.low)
    centres, nothing = scoring.centres.items, np.float32(np.nan)
    if len(items):
        for place in range(count):
            item = items[place]
            most = most_support[item] if len(history.ratings) > scoring.k else np.float32(np.inf)
            if scoring.explicit:
                score = low + _rating_bound(sums, np.int64(item), np.float32(centres[item] - floor), most, k)
                for at in range(SUMS_PER_ITEM):
                    sums[np.uint64(item * SUMS_PER_ITEM + at)] = 0
            else:
                score = min(sums[item], most) if sums[item] > 0 else nothing
                sums[item] = 0
            bounds[place] = score if allowed[item] else nothing
        return
    if scoring.explicit:
        for place in range(count):
            height = np.float32(centres[place] - floor)
            score = low + _rating_bound(sums, place, height, most_support[place], k)
            bounds[place] = score if allowed[place] else nothing
    else:
        for place in range(count):
            score = min(sums[place], most_support[place])
            bounds[place] = score if allowed[place] & (score > 0) else nothing
    for at in range(count * (SUMS_PER_ITEM if scoring.explicit else 1)):
        sums[at] = 0


@helper
def _rating_bound(
    sums: Values, item: Whole, height: np.float32, most_support: np.float32, k: np.float32
) -> Any:
    """`shrunk`, less the bottom of the scale, for an item whose centre is `height` above it.

    Of more than k votes, the k most similar hold at least their share of Σ s, and at most all of the gains.
    """
    at = item * SUMS_PER_ITEM
    support, total = sums[np.uint64(at + _SUPPORT)], sums[np.uint64(at + _TOTAL)]
    gains, votes = sums[np.uint64(at + _GAINS)], sums[np.uint64(at + _VOTES)]
    if votes > k:
        total = gains
        support = min(support, most_support) if height > gains else support * k / votes
    return (height * support + total) / (support + _ONE) if support > 0 else np.float32(np.nan)


@helper
def _rescore_best(
    candidates: _Candidates, history: _MarkedHistory, similar: Sparse, scoring: Scoring, best: Keys
) -> None:
    """Turn the keys that are best by bound into those that are best by score."""
    bounds, items, count = candidates
    last = len(best) - 1
    lowest_bound = best[last]
    for place in range(len(best)):
        _insert(best, place, _exact_key(best[place], history, similar, scoring))
    if best[last] >= lowest_bound:
        return
    for first in range(0, count, LANES):
        passed = passing(bounds, first, count, score_of(best[last]))
        while passed:
            place = first + lowest_bit(passed)
            passed &= passed - 1
            key = pack(bounds[place], items[place] if len(items) else np.uint32(place))
            if best[last] < key < lowest_bound and not np.isnan(bounds[place]):
                key = _exact_key(key, history, similar, scoring)
                if key > best[last]:
                    _insert(best, last, key)


@helper
def _insert(keys: Keys, place: int, key: int) -> None:
    while place and keys[place - 1] < key:
        keys[place] = keys[place - 1]
        place -= 1
    keys[place] = key


@helper
def _exact_key(bound: int, history: _MarkedHistory, similar: Sparse, scoring: Scoring) -> int:
    """An item's key by score. Rounding never lifts it over its bound, so a shorter list stays a prefix."""
    item = index_of(bound)
    estimate, support, more_than_k = _estimate(history, similar, np.int64(item), scoring)
    score = shrunk_score(estimate, support, scoring.low) if scoring.explicit else support
    return min(bound, pack(np.float32(score), item)) if more_than_k else bound


@helper
def _estimate(
    history: _MarkedHistory, similar: Sparse, item: Whole, scoring: Scoring
) -> tuple[float, float, bool]:
    """The estimate and Σ s from an item's first k neighbours in the history, and whether there were more."""
    votes = np.uint64(0)
    for entry in span(similar.starts, item):
        history.found[votes] = entry
        votes += np.uint64(history.marks[similar.columns[entry]] > 0)
        if np.int64(votes) > scoring.k:
            break
    total = support = 0.0
    centres = scoring.centres.items
    for vote in range(min(int(np.int64(votes)), scoring.k)):
        found = np.uint64(history.found[vote])
        neighbour, similarity = similar.columns[found], similar.values[found]
        support += similarity
        if scoring.explicit:
            rating = history.ratings[np.uint64(history.marks[neighbour] - 1)]
            total += similarity * (rating - history.centre - centres[neighbour])
    return history.centre + centres[item] + total / support, support, bool(np.int64(votes) > scoring.k)


@kernel
def _marked(
    histories: Sparse, row: Whole, scoring: Scoring, marks: Indices, found: Offsets
) -> _MarkedHistory:
    first, end = histories.starts[row], histories.starts[row + 1]
    for rated in span(histories.starts, row):
        marks[histories.columns[rated]] = np.int64(rated) - first + 1
    return _MarkedHistory(histories.values[first:end], scoring.centres.own[row], marks, found)


@helper
def _unmark(histories: Sparse, row: Whole, marks: Indices) -> None:
    for rated in span(histories.starts, row):
        marks[histories.columns[rated]] = 0

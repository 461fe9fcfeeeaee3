"""Lists and predictions from a stored table of similar items.

A history's votes are spread over all items at once. That is an item's score if at most k voted, and otherwise a
bound on it, so only the items that could still make the list are polled for their k most similar voters.
"""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import Keys, index_of, key_buffer, pack, passing, score_of, select
from simfuse.arrays.top_lists import Eligible, Lists, write_list
from simfuse.arrays.vectors import LANES, add_scaled, add_to, lowest_bit, prefetch, vector
from simfuse.methods.neighbours.user_lists import Scoring, shrunk_score
from simfuse.runtime.jit import Floats, Indices, Mask, Positions, Values, Whole, kernel
from simfuse.runtime.scratch import helper

# The sums kept for each item: Σ s alone on clicks, and on ratings also Σ s·(r − c), its positive part, and the votes.
_SUPPORT, _TOTAL, _GAINS, _VOTES = range(4)
SUMS_PER_ITEM = 4

_SWEPT_PER_LISTED = 6  # items swept in the time that one is listed
_ZERO, _ONE = np.float32(0), np.float32(1)


class ItemTable(NamedTuple):
    similar: Sparse  # each item's similar items, best first
    listed_by: Sparse  # its transpose
    most_support: Values  # at least the sum of each item's k largest similarities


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
def poll_items(
    histories: Sparse,
    similar: Sparse,
    scoring: Scoring,
    rows: Positions,
    items: Positions,
    marks: Indices,
    polled: Floats,
) -> None:
    """Set `polled[pair]` to the estimate and Σ s. `marks` is a zero for each item."""
    voters = np.empty(min(scoring.k, similar.width) + 1, np.int64)
    for pair in range(len(rows)):
        row = np.int64(rows[pair])
        if pair == 0 or row != rows[pair - 1]:
            _mark(histories, row, marks, 1)
        polled[pair, 0], polled[pair, 1], _ = _poll(
            histories, row, similar, np.int64(items[pair]), scoring, marks, voters
        )
        if pair + 1 == len(rows) or row != rows[pair + 1]:
            _mark(histories, row, marks, 0)


@kernel
def lists_from_items(
    histories: Sparse,
    table: ItemTable,
    scoring: Scoring,
    eligible: Eligible,
    sums: Values,
    marks: Indices,
    lists: Lists,
) -> None:
    """`sums` and `marks` are zeros, `SUMS_PER_ITEM` and one for each item."""
    width, n = table.similar.width, lists.items.shape[1]
    touched, scores = np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    keys, voters = key_buffer(n), np.empty(min(scoring.k, width) + 1, np.int64)
    per_item = SUMS_PER_ITEM if scoring.explicit else 1
    for row in range(len(lists.lengths)):
        listed, count = _spread_votes(histories, row, table.listed_by, scoring, sums, touched)
        for entry in span(eligible.banned.starts, row):
            sums[eligible.banned.columns[entry] * per_item + _SUPPORT] = 0
        items = touched[: count if listed else 0]
        crowded = histories.starts[row + 1] - histories.starts[row] > scoring.k
        _bounds(sums, items, count, table.most_support, crowded, eligible.allowed, scoring, row, scores)
        length = select(scores, items, count, -np.inf, n, keys)
        _mark(histories, row, marks, 1)
        if crowded and length:
            _settle(histories, row, table.similar, scoring, marks, voters, scores, items, count, keys, length)
        write_list(keys, length, lists, row)
        for place in range(length if len(lists.predictions) else 0):
            item = np.int64(lists.items[row, place])
            lists.predictions[row, place] = _poll(
                histories, row, table.similar, item, scoring, marks, voters
            )[0]
        _mark(histories, row, marks, 0)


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
        voter = histories.columns[rated]
        ahead = listed_by.starts[
            histories.columns[min(np.int64(rated) + 2, np.int64(len(histories.columns) - 1))]
        ]
        for line in range(16, 80, 16):
            prefetch(listed_by.columns, ahead + line)
            prefetch(listed_by.values, ahead + line)
        if scoring.explicit:
            deviation = np.float32(
                histories.values[rated] - scoring.centres.askers[row] - scoring.centres.items[voter]
            )
            vote, ballot = (
                vector((_ONE, deviation, max(deviation, _ZERO), _ZERO)),
                vector((_ZERO, _ZERO, _ZERO, _ONE)),
            )
            for entry in span(listed_by.starts, voter):
                at = listed_by.columns[entry] * SUMS_PER_ITEM
                if listed:
                    touched[count] = listed_by.columns[entry]
                    count += np.uint64(sums[np.uint64(at)] == 0)
                add_to(sums, at, add_scaled(ballot, vote, listed_by.values[entry]))
        else:
            for entry in span(listed_by.starts, voter):
                item = listed_by.columns[entry]
                if listed:
                    touched[count] = item
                    count += np.uint64(sums[item] == 0)
                sums[item] += listed_by.values[entry]
    return listed, int(np.int64(count)) if listed else listed_by.width


@helper
def _bounds(
    sums: Values,
    items: Indices,
    count: int,
    most_support: Values,
    crowded: bool,
    allowed: Mask,
    scoring: Scoring,
    row: int,
    scores: Values,
) -> None:
    """Score the `items`, or else all, from above, and clear their sums."""
    floor, k, low = scoring.low - scoring.centres.askers[row], np.float32(scoring.k), np.float32(scoring.low)
    centres, nothing = scoring.centres.items, np.float32(np.nan)
    if len(items):
        for place in range(count):
            item = items[place]
            most = most_support[item] if crowded else np.float32(np.inf)
            if scoring.explicit:
                score = low + _rating_bound(sums, np.int64(item), np.float32(centres[item] - floor), most, k)
                for at in range(SUMS_PER_ITEM):
                    sums[np.uint64(item * SUMS_PER_ITEM + at)] = 0
            else:
                score = min(sums[item], most) if sums[item] > 0 else nothing
                sums[item] = 0
            scores[place] = score if allowed[item] else nothing
        return
    if scoring.explicit:
        for place in range(count):
            score = low + _rating_bound(
                sums, place, np.float32(centres[place] - floor), most_support[place], k
            )
            scores[place] = score if allowed[place] else nothing
    else:
        for place in range(count):
            score = min(sums[place], most_support[place])
            scores[place] = score if allowed[place] & (score > 0) else nothing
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
        total, support = gains, min(support, most_support) if height > gains else support * k / votes
    return (height * support + total) / (support + _ONE) if support > 0 else np.float32(np.nan)


@helper
def _settle(
    histories: Sparse,
    row: int,
    similar: Sparse,
    scoring: Scoring,
    marks: Indices,
    voters: Any,
    bounds: Values,
    items: Indices,
    count: int,
    keys: Keys,
    length: int,
) -> None:
    """Turn the best `length` keys by bound into the best by score."""
    last = keys[length - 1]
    for place in range(length):
        _insert(keys, place, _polled_key(keys[place], histories, row, similar, scoring, marks, voters))
    for first in range(0, count if keys[length - 1] < last else 0, LANES):
        passed = passing(bounds, first, count, score_of(keys[length - 1]))
        while passed:
            place = first + lowest_bit(passed)
            passed &= passed - 1
            key = pack(bounds[place], items[place] if len(items) else np.uint32(place))
            if keys[length - 1] < key < last and not np.isnan(bounds[place]):
                key = _polled_key(key, histories, row, similar, scoring, marks, voters)
                if key > keys[length - 1]:
                    _insert(keys, length - 1, key)


@helper
def _insert(keys: Keys, place: int, key: int) -> None:
    while place and keys[place - 1] < key:
        keys[place] = keys[place - 1]
        place -= 1
    keys[place] = key


@helper
def _polled_key(
    bound: int, histories: Sparse, row: int, similar: Sparse, scoring: Scoring, marks: Indices, voters: Any
) -> int:
    """An item's key by score. Rounding never lifts it over its bound, so a shorter list stays a prefix."""
    item = index_of(bound)
    estimate, support, crowded = _poll(histories, row, similar, np.int64(item), scoring, marks, voters)
    score = shrunk_score(estimate, support, scoring.low) if scoring.explicit else support
    return min(bound, pack(np.float32(score), item)) if crowded else bound


@helper
def _poll(
    histories: Sparse, row: Whole, similar: Sparse, item: Whole, scoring: Scoring, marks: Indices, voters: Any
) -> tuple[float, float, bool]:
    """The estimate and Σ s from an item's first k neighbours in the history, and whether there were more."""
    votes = np.uint64(0)
    for entry in span(similar.starts, item):
        voters[votes] = entry
        votes += np.uint64(marks[similar.columns[entry]] > 0)
        if np.int64(votes) > scoring.k:
            break
    total = support = 0.0
    asker, centres = scoring.centres.askers[row], scoring.centres.items
    for vote in range(min(int(np.int64(votes)), scoring.k)):
        voter, similarity = similar.columns[np.uint64(voters[vote])], similar.values[np.uint64(voters[vote])]
        support += similarity
        if scoring.explicit:
            total += similarity * (
                histories.values[np.uint64(histories.starts[row] + marks[voter] - 1)] - asker - centres[voter]
            )
    return asker + centres[item] + total / support, support, bool(np.int64(votes) > scoring.k)


@helper
def _mark(histories: Sparse, row: Whole, marks: Indices, on: Any) -> None:
    """Mark each of a history's items with its place there, from 1, or take the marks off."""
    for rated in span(histories.starts, row):
        marks[histories.columns[rated]] = (np.int64(rated) - histories.starts[row] + 1) * on

"""Top-n lists from neighbours, by spreading votes over all items at once."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.kernels.jit import Floats, Indices, Values, kernel
from simfuse.kernels.lists import Eligible, Lists, write_list
from simfuse.kernels.sparse import Sparse, span
from simfuse.kernels.top import key_buffer, select
from simfuse.kernels.votes import Centres

_TOTAL, _SUPPORT, _VOTES = range(3)


class Scoring(NamedTuple):
    centres: Centres  # with an asker for each history
    k: int
    explicit: bool
    low: float  # the bottom of the rating scale


def shrunk(estimate: Any, support: Any, low: float) -> Any:
    """A list score: the estimate, pulled toward the bottom of the scale when Σ s is small."""
    return low + (estimate - low) * support / (support + 1.0)


_shrunk = kernel(shrunk)


@kernel
def lists_from_users(
    neighbours: Sparse, by_user: Sparse, scoring: Scoring, eligible: Eligible, lists: Lists
) -> None:
    """`neighbours` holds each history's similar users, best first. An item hears its first k raters."""
    sums = np.zeros((by_user.width, 3), np.float64)
    touched, scores = np.empty(by_user.width + 1, np.uint32), np.empty(by_user.width, np.float32)
    centres = scoring.centres
    for row in range(len(lists.lengths)):
        count = 0
        for neighbour in span(neighbours.starts, row):
            user, similarity = neighbours.columns[neighbour], neighbours.values[neighbour]
            for entry in span(by_user.starts, user):
                item = by_user.columns[entry]
                if sums[item, _VOTES] < scoring.k:
                    touched[count] = item
                    count += sums[item, _VOTES] == 0
                    sums[item, _TOTAL] += similarity * (
                        by_user.values[entry] - centres.users[user] - centres.items[item]
                    )
                    sums[item, _SUPPORT] += similarity
                    sums[item, _VOTES] += 1
        _cut(sums, touched, count, scores, scoring, eligible, lists, row)


@kernel
def lists_from_items(
    histories: Sparse, table: Sparse, listed_by: Sparse, scoring: Scoring, eligible: Eligible, lists: Lists
) -> None:
    """`table` holds each item's similar items, best first, and `listed_by` is its transpose."""
    sums = np.zeros((table.width, 3), np.float64)
    touched, scores = np.empty(table.width + 1, np.uint32), np.empty(table.width, np.float32)
    deviations = np.full(table.width, np.nan, np.float64)
    centres = scoring.centres
    for row in range(len(lists.lengths)):
        count = 0
        for rated in span(histories.starts, row):
            voter = histories.columns[rated]
            deviation = histories.values[rated] - centres.askers[row] - centres.items[voter]
            deviations[voter] = deviation
            for entry in span(listed_by.starts, voter):
                item = listed_by.columns[entry]
                touched[count] = item
                count += sums[item, _VOTES] == 0
                sums[item, _TOTAL] += listed_by.values[entry] * deviation
                sums[item, _SUPPORT] += listed_by.values[entry]
                sums[item, _VOTES] += 1
        for place in range(count):
            item = touched[place]
            if sums[item, _VOTES] > scoring.k:  # too many voted: hear only the k most similar
                total, support, votes = 0.0, 0.0, 0
                for entry in span(table.starts, item):
                    deviation = deviations[table.columns[entry]]
                    if not np.isnan(deviation):
                        total += table.values[entry] * deviation
                        support += table.values[entry]
                        votes += 1
                        if votes == scoring.k:
                            break
                sums[item, _TOTAL], sums[item, _SUPPORT] = total, support
        for rated in span(histories.starts, row):
            deviations[histories.columns[rated]] = np.nan
        _cut(sums, touched, count, scores, scoring, eligible, lists, row)


@kernel
def _cut(
    sums: Floats,
    touched: Indices,
    count: int,
    scores: Values,
    scoring: Scoring,
    eligible: Eligible,
    lists: Lists,
    row: int,
) -> None:
    """Write one list from the touched sums, and clear them."""
    for entry in span(eligible.banned.starts, row):
        sums[eligible.banned.columns[entry], _VOTES] = 0
    for place in range(count):
        item = touched[place]
        score = support = sums[item, _SUPPORT]
        if scoring.explicit:
            estimate = (
                scoring.centres.askers[row] + scoring.centres.items[item] + sums[item, _TOTAL] / support
            )
            score = _shrunk(estimate, support, scoring.low)
        scores[place] = score if eligible.allowed[item] and sums[item, _VOTES] > 0 else np.nan
        sums[item, _TOTAL] = sums[item, _SUPPORT] = sums[item, _VOTES] = 0
    n = lists.items.shape[1]
    keys = key_buffer(n)
    write_list(keys, select(scores, touched, count, -np.inf, n, keys), lists, row)

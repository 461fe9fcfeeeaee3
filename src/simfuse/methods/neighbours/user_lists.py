"""How neighbours score a list, and lists from similar users."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import index_of, key_buffer, score_of, select
from simfuse.arrays.top_lists import Eligible, Lists, write_list
from simfuse.methods.neighbours.vote_sums import Centres
from simfuse.runtime.jit import Floats, kernel

_SHORTLIST_GROWTH = 4


class Scoring(NamedTuple):
    centres: Centres  # with a centre of its own for each history
    k: int
    explicit: bool
    low: float  # the bottom of the rating scale


def shrunk(estimate: Any, support: Any, low: float) -> Any:
    """A list score: the estimate, pulled toward the bottom of the scale when Σ s is small."""
    return low + (estimate - low) * support / (support + 1.0)


shrunk_score = kernel(shrunk)


def list_scores(estimates: Floats, support: Floats, low: float, explicit: bool) -> Floats:
    """`shrunk` on ratings and the estimates themselves on clicks; NaN without support."""
    return np.where(support > 0, shrunk(estimates, support, low) if explicit else estimates, np.nan)


@kernel
def lists_from_users(
    neighbours: Sparse, shortlist: int, by_user: Sparse, scoring: Scoring, eligible: Eligible, lists: Lists
) -> None:
    """`neighbours` holds each history's similar users. An item counts the votes of its k most similar raters.

    The nearest `shortlist` users vote first, and more are sorted only while some item is short of votes.
    """
    width, n, centres = by_user.width, lists.items.shape[1], scoring.centres
    sums, votes = np.empty(2 * width, np.float64), np.zeros(width, np.int32)
    touched, scores, keys = np.empty(width + 1, np.uint32), np.empty(width, np.float32), key_buffer(n)
    counted, nearest = np.empty(width + 1, np.int64), key_buffer(neighbours.width)
    for row in range(len(lists.lengths)):
        first, end = neighbours.starts[row], neighbours.starts[row + 1]
        similarities, users = neighbours.values[first:end], neighbours.columns[first:end]
        count, in_order, missing_votes = 0, 0, width * scoring.k
        for neighbour in range(len(users)):
            if missing_votes == 0:
                break
            if neighbour == in_order:
                wanted = min(max(shortlist, _SHORTLIST_GROWTH * in_order), len(users))
                in_order = select(similarities, users, len(users), 0.0, wanted, nearest)
            user, similarity = index_of(nearest[neighbour]), np.float64(score_of(nearest[neighbour]))
            cast = np.uint64(0)
            for entry in span(by_user.starts, user):  # no branch, as it could not be predicted
                counted[cast] = entry
                cast += np.uint64(votes[by_user.columns[entry]] < scoring.k)
            missing_votes -= int(np.int64(cast))
            for place in range(cast):
                vote = np.uint64(counted[place])
                item = by_user.columns[vote]
                touched[count] = item
                count += votes[item] == 0
                total, support = (sums[2 * item], sums[2 * item + 1]) if votes[item] else (0.0, 0.0)
                deviation = by_user.values[vote] - centres.users[user] - centres.items[item]
                sums[2 * item], sums[2 * item + 1] = total + similarity * deviation, support + similarity
                votes[item] += 1
        for entry in span(eligible.banned.starts, row):
            votes[eligible.banned.columns[entry]] = 0
        for place in range(count):
            item = touched[place]
            score = support = sums[2 * item + 1]
            if scoring.explicit:
                sums[2 * item] = centres.own[row] + centres.items[item] + sums[2 * item] / support
                score = shrunk_score(sums[2 * item], support, scoring.low)
            scores[place] = score if eligible.allowed[item] and votes[item] else np.nan
            votes[item] = 0
        write_list(keys, select(scores, touched, count, -np.inf, n, keys), lists, row)
        if len(lists.predictions):
            for place in range(lists.lengths[row]):
                lists.predictions[row, place] = sums[2 * lists.items[row, place]]

"""How neighbours score a list, and lists from similar users."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import key_buffer, select
from simfuse.arrays.top_lists import Eligible, Lists, write_list
from simfuse.methods.neighbours.votes import Centres
from simfuse.runtime.jit import kernel


class Scoring(NamedTuple):
    centres: Centres  # with an asker for each history
    k: int
    explicit: bool
    low: float  # the bottom of the rating scale


def shrunk(estimate: Any, support: Any, low: float) -> Any:
    """A list score: the estimate, pulled toward the bottom of the scale when Σ s is small."""
    return low + (estimate - low) * support / (support + 1.0)


shrunk_score = kernel(shrunk)


@kernel
def lists_from_users(
    neighbours: Sparse, by_user: Sparse, scoring: Scoring, eligible: Eligible, lists: Lists
) -> None:
    """`neighbours` holds each history's similar users, best first. An item hears its first k raters."""
    width, n, centres = by_user.width, lists.items.shape[1], scoring.centres
    sums, votes = np.empty(2 * width, np.float64), np.zeros(width, np.int32)
    touched, scores, keys = np.empty(width + 1, np.uint32), np.empty(width, np.float32), key_buffer(n)
    unheard = np.empty(width + 1, np.int64)
    for row in range(len(lists.lengths)):
        count = 0
        for neighbour in span(neighbours.starts, row):
            user, similarity = neighbours.columns[neighbour], np.float64(neighbours.values[neighbour])
            heard = np.uint64(0)
            for entry in span(by_user.starts, user):  # no branch: it would be a coin toss
                unheard[heard] = entry
                heard += np.uint64(votes[by_user.columns[entry]] < scoring.k)
            for place in range(heard):
                vote = np.uint64(unheard[place])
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
                sums[2 * item] = centres.askers[row] + centres.items[item] + sums[2 * item] / support
                score = shrunk_score(sums[2 * item], support, scoring.low)
            scores[place] = score if eligible.allowed[item] and votes[item] else np.nan
            votes[item] = 0
        write_list(keys, select(scores, touched, count, -np.inf, n, keys), lists, row)
        for place in range(lists.lengths[row] if len(lists.predictions) else 0):
            lists.predictions[row, place] = sums[2 * lists.items[row, place]]

"""Choosing the neighbours of a pair, and adding up their votes in the paper's three sources."""

from typing import NamedTuple

import numpy as np

from simfuse.kernels.jit import Floats, Indices, Offsets, Positions, Values, kernel
from simfuse.kernels.sparse import Sparse, span
from simfuse.kernels.top import index_of, key_buffer, score_of, select

USERS, ITEMS, BOTH = range(3)  # SUR, SIR and SUIR in the paper


class Voters(NamedTuple):
    """For each pair, its neighbours on one axis, most similar first, and the rating that each brings."""

    who: Indices
    similarity: Values
    rating: Values
    counts: Positions


class Centres(NamedTuple):
    """A rating is compared with the sum of its user's and its item's centre."""

    users: Floats
    items: Floats
    askers: Floats  # the centre of each pair's own user


class Ballots(NamedTuple):
    """Single votes, recorded for explanations and distributions."""

    pair: Positions
    source: Positions
    user: Positions
    item: Positions
    rating: Floats
    similarity: Floats
    deviation: Floats


def empty_voters(pairs: int, k: int) -> Voters:
    tables = (np.empty((pairs, k), dtype) for dtype in (np.uint32, np.float32, np.float32))
    return Voters._make([*tables, np.zeros(pairs, np.int32)])


def empty_ballots(room: int) -> Ballots:
    return Ballots._make(np.empty(room, dtype) for dtype in [np.int32] * 4 + [np.float64] * 3)


@kernel
def choose(
    similarities: Sparse, pair_starts: Offsets, candidates: Sparse, candidate_rows: Positions, voters: Voters
) -> None:
    """For each pair, the most similar of its row of `candidates` (Eq. 1 and 4).

    The pairs from `pair_starts[r]` to `pair_starts[r + 1]` share row r of `similarities`.
    """
    k = voters.who.shape[1]
    similarity = np.zeros(similarities.width, np.float32)
    scores = np.empty(similarities.width, np.float32)
    places = np.empty(similarities.width, np.uint32)
    keys = key_buffer(k)
    for row in range(len(pair_starts) - 1):
        for entry in span(similarities.starts, row):
            similarity[similarities.columns[entry]] = similarities.values[entry]
        for pair in span(pair_starts, row):
            first = candidates.starts[candidate_rows[pair]]
            count = np.uint64(0)
            for entry in span(candidates.starts, candidate_rows[pair]):
                scores[count] = similarity[candidates.columns[entry]]
                places[count] = np.int64(entry) - first
                count += np.uint64(scores[count] > 0)
            voters.counts[pair] = select(scores, places, int(np.int64(count)), 0.0, k, keys)
            for slot in range(voters.counts[pair]):
                chosen = first + index_of(keys[slot])
                voters.who[pair, slot] = candidates.columns[chosen]
                voters.similarity[pair, slot] = score_of(keys[slot])
                voters.rating[pair, slot] = candidates.values[chosen]
        for entry in span(similarities.starts, row):
            similarity[similarities.columns[entry]] = 0.0


@kernel
def tally(
    users: Voters,
    items: Voters,
    targets: Positions,
    by_user: Sparse,
    centres: Centres,
    k: int,
    with_both: bool,
    sums: Floats,
    ballots: Ballots,
) -> int:
    """Set `sums[pair, source]` to Σ s·(r − c) and Σ s over the first k voters of each axis.

    A NaN rating does not vote. Returns how many ballots were recorded: none unless there is room for them.
    """
    slot_of = np.full(by_user.width, -1, np.int32)
    most_users = most_items = 0
    for pair in range(len(targets)):
        most_users, most_items = max(most_users, users.counts[pair]), max(most_items, items.counts[pair])
    room = most_users + most_items + most_users * most_items + 1
    vote_user, vote_item = np.empty(room, np.int32), np.empty(room, np.int32)
    vote_rating, vote_weight = np.empty(room, np.float32), np.empty(room, np.float64)
    recorded = 0
    for pair in range(len(targets)):
        user_count, item_count = min(users.counts[pair], k), min(items.counts[pair], k)
        for source in range(3 if with_both else 2):
            votes = 0
            if source == USERS:
                for slot in range(user_count):
                    vote_user[slot], vote_item[slot] = users.who[pair, slot], targets[pair]
                    vote_rating[slot], vote_weight[slot] = (
                        users.rating[pair, slot],
                        users.similarity[pair, slot],
                    )
                votes = user_count
            elif source == ITEMS:
                for slot in range(item_count):
                    vote_user[slot], vote_item[slot] = -1, items.who[pair, slot]
                    vote_rating[slot], vote_weight[slot] = (
                        items.rating[pair, slot],
                        items.similarity[pair, slot],
                    )
                votes = item_count
            elif item_count:
                for slot in range(item_count):
                    slot_of[items.who[pair, slot]] = slot
                for slot in range(user_count):
                    user, first = users.who[pair, slot], votes
                    for entry in span(
                        by_user.starts, user
                    ):  # no branch: every entry is written, few are kept
                        vote_item[votes], vote_rating[votes] = by_user.columns[entry], by_user.values[entry]
                        votes += slot_of[by_user.columns[entry]] >= 0
                    s_u = np.float64(users.similarity[pair, slot])
                    for vote in range(first, votes):
                        s_i = np.float64(items.similarity[pair, slot_of[vote_item[vote]]])
                        vote_user[vote], vote_weight[vote] = (
                            user,
                            s_u * s_i / np.sqrt(s_u * s_u + s_i * s_i),
                        )  # Eq. 14
                for slot in range(item_count):
                    slot_of[items.who[pair, slot]] = -1
            total, support = 0.0, 0.0
            for vote in range(votes):
                user_centre = centres.users[vote_user[vote]] if source != ITEMS else centres.askers[pair]
                deviation = vote_rating[vote] - user_centre - centres.items[vote_item[vote]]
                if np.isnan(deviation):
                    continue
                total += vote_weight[vote] * deviation
                support += vote_weight[vote]
                if len(ballots.pair):
                    ballots.pair[recorded], ballots.source[recorded] = pair, source
                    ballots.user[recorded], ballots.item[recorded] = vote_user[vote], vote_item[vote]
                    ballots.rating[recorded], ballots.similarity[recorded] = (
                        vote_rating[vote],
                        vote_weight[vote],
                    )
                    ballots.deviation[recorded] = deviation
                    recorded += 1
            sums[pair, source, 0], sums[pair, source, 1] = total, support
    return recorded

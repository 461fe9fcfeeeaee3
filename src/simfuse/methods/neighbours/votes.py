"""Choosing the neighbours of a pair, and adding up their votes in the paper's three sources."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, group, span
from simfuse.arrays.top_k import index_of, key_buffer, score_of, select
from simfuse.arrays.vectors import prefetch
from simfuse.runtime.jit import Floats, Indices, Offsets, Positions, Values, Whole, kernel, summing_kernel
from simfuse.runtime.scratch import helper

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


class Count(NamedTuple):
    """Where a tally goes."""

    sums: Floats  # pairs × sources × (Σ s·(r − c), Σ s), which start as zeros
    ballots: Ballots  # with no room, if they are not wanted
    recorded: Offsets  # one number: how many ballots are filled


@kernel
def tally(voters: Voters, source: int, targets: Positions, centres: Centres, k: int, count: Count) -> None:
    """The first k similar users on the item, or the user on the first k similar items. NaN does not vote."""
    for pair in range(len(targets)):
        total = support = 0.0
        for slot in range(min(voters.counts[pair], k)):
            who, rating = np.int64(voters.who[pair, slot]), voters.rating[pair, slot]
            user, item = (who, np.int64(targets[pair])) if source == USERS else (np.int64(-1), who)
            centre = centres.users[user] if source == USERS else centres.askers[pair]
            deviation, weight = rating - centre - centres.items[item], voters.similarity[pair, slot]
            if not np.isnan(deviation):
                total += weight * deviation
                support += weight
                if len(count.ballots.pair):
                    _record(count, pair, source, user, item, rating, weight, deviation)
        count.sums[pair, source, 0], count.sums[pair, source, 1] = total, support


def tally_both(users: Voters, items: Voters, by_user: Sparse, centres: Centres, k: int, count: Count) -> None:
    """Those users on those items. It goes user by user, so that a row is laid out once for all its pairs."""
    seated = np.arange(users.who.shape[1]) < np.minimum(users.counts, k)[:, None]
    starts, order = group(users.who[seated], by_user.height)
    seats = np.flatnonzero(seated)[order]
    ratings, deviations = np.empty(by_user.width, np.float32), np.full(by_user.width, np.nan)
    _tally_both(users, items, by_user, centres, k, starts, seats, ratings, deviations, count)


@summing_kernel
def _tally_both(
    users: Voters,
    items: Voters,
    by_user: Sparse,
    centres: Centres,
    k: int,
    starts: Offsets,
    seats: Offsets,
    ratings: Values,
    deviations: Floats,
    count: Count,
) -> None:
    last, per_pair = len(seats) - 1, users.who.shape[1]
    for user in range(len(starts) - 1):
        if starts[user] == starts[user + 1]:
            continue
        for entry in span(by_user.starts, user):
            item = by_user.columns[entry]
            ratings[item] = by_user.values[entry]
            deviations[item] = ratings[item] - centres.users[user] - centres.items[item]
        for seat in range(starts[user], starts[user + 1]):
            soon = seats[min(seat + 4, last)] // per_pair * items.who.shape[1]
            for line in range(0, 64, 16):
                prefetch(items.who, soon + line)
                prefetch(items.similarity, soon + line)
            pair, slot = divmod(seats[seat], per_pair)
            s_u, voters = users.similarity[pair, slot], np.uint64(min(items.counts[pair], k))
            total = support = 0.0
            for other in range(voters):
                deviation = deviations[items.who[pair, other]]
                weight = _joint_similarity(s_u, items.similarity[pair, other])
                total += 0.0 if np.isnan(deviation) else weight * deviation
                support += 0.0 if np.isnan(deviation) else weight
            count.sums[pair, BOTH, 0] += total
            count.sums[pair, BOTH, 1] += support
            for other in range(voters if len(count.ballots.pair) else np.uint64(0)):
                item, weight = items.who[pair, other], _joint_similarity(s_u, items.similarity[pair, other])
                if not np.isnan(deviations[item]):
                    _record(count, pair, BOTH, user, np.int64(item), ratings[item], weight, deviations[item])
        for entry in span(by_user.starts, user):
            deviations[by_user.columns[entry]] = np.nan


@helper
def _joint_similarity(s_u: np.float32, s_i: np.float32) -> Any:
    """Eq. 14."""
    return s_u * s_i / np.sqrt(s_u * s_u + s_i * s_i)


@helper
def _record(
    count: Count,
    pair: Whole,
    source: int,
    user: Whole,
    item: Whole,
    rating: float,
    weight: float,
    deviation: float,
) -> None:
    ballots, at = count.ballots, count.recorded[0]
    ballots.pair[at], ballots.source[at], ballots.user[at], ballots.item[at] = pair, source, user, item
    ballots.rating[at], ballots.similarity[at], ballots.deviation[at] = rating, weight, deviation
    count.recorded[0] += 1

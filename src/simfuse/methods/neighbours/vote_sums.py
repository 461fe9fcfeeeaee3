"""Adds up the neighbours' votes in the paper's three terms: similar users, similar items, and both."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, group, span
from simfuse.arrays.vectors import LANES, prefetch
from simfuse.methods.neighbours.neighbour_search import Neighbours
from simfuse.runtime.jit import Floats, Offsets, Positions, Values, Whole, kernel, summing_kernel
from simfuse.runtime.scratch import helper

USER_TERM, ITEM_TERM, BOTH_TERM = TERMS = range(3)  # SUR, SIR and SUIR in the paper
TOTAL, SUPPORT = range(2)  # the sums of a term: Σ s·(r − c) and Σ s

_PAIRS_AHEAD = 4  # how far ahead a pair's similar items are fetched
_PREFETCHED = 4 * LANES  # of those items


class Centres(NamedTuple):
    """A rating is compared with the sum of its user's and its item's centre."""

    users: Floats
    items: Floats
    own: Floats  # the centre of each pair's, or each history's, own user


class PairNeighbours(NamedTuple):
    """A batch of pairs with their similar users and their similar items."""

    users: Neighbours
    items: Neighbours
    targets: Positions  # each pair's item
    centres: Centres

    def take(self, pairs: slice) -> PairNeighbours:
        centres = self.centres._replace(own=self.centres.own[pairs])
        return PairNeighbours(self.users.take(pairs), self.items.take(pairs), self.targets[pairs], centres)

    def baselines(self) -> Floats:
        return self.centres.own + self.centres.items[self.targets]


class Votes(NamedTuple):
    """Single votes, recorded for explanations and distributions."""

    pair: Positions
    term: Positions
    user: Positions
    item: Positions
    rating: Floats
    similarity: Floats
    deviation: Floats


class _VoteTally(NamedTuple):
    sums: Floats  # pairs × terms × (TOTAL, SUPPORT), which start as zeros
    votes: Votes  # with no room, if they are not wanted
    recorded: Offsets  # one number: how many of the votes are filled


class _UsersPairs(NamedTuple):
    """For each training user, where they are a neighbour: places in the flattened table of similar users."""

    starts: Offsets
    places: Offsets


def sum_votes(
    found: PairNeighbours, by_user: Sparse, k: int, *, with_both: bool, record: bool = False
) -> tuple[Floats, Votes]:
    """Each pair's sums over its first k neighbours and, with `record`, the single votes."""
    room = 0
    if record:
        users, items = found.users.counts.astype(np.int64), found.items.counts
        room = int((users + items + users * items * with_both).sum())
    votes = Votes._make(np.empty(room, dtype) for dtype in [np.int32] * 4 + [np.float64] * 3)
    tally = _VoteTally(np.zeros((len(found.targets), len(TERMS), 2)), votes, np.zeros(1, np.int64))
    _sum_direct(found.users, USER_TERM, found.targets, found.centres, k, tally)
    _sum_direct(found.items, ITEM_TERM, found.targets, found.centres, k, tally)
    if with_both:
        voting = np.arange(found.users.positions.shape[1]) < np.minimum(found.users.counts, k)[:, None]
        starts, order = group(found.users.positions[voting], by_user.height)
        ratings, deviations = np.empty(by_user.width, np.float32), np.full(by_user.width, np.nan)
        pairs_of = _UsersPairs(starts, np.flatnonzero(voting)[order])
        _sum_both(found, by_user, k, pairs_of, ratings, deviations, tally)
    return tally.sums, Votes._make(column[: tally.recorded[0]] for column in votes)


@kernel
def _sum_direct(
    neighbours: Neighbours, term: int, targets: Positions, centres: Centres, k: int, tally: _VoteTally
) -> None:
    """The first k similar users on the item, or the user on the first k similar items. NaN does not vote."""
    for pair in range(len(targets)):
        total = support = 0.0
        for slot in range(min(neighbours.counts[pair], k)):
            neighbour, rating = np.int64(neighbours.positions[pair, slot]), neighbours.ratings[pair, slot]
            if term == USER_TERM:
                user, item, centre = neighbour, np.int64(targets[pair]), centres.users[neighbour]
            else:
                user, item, centre = np.int64(-1), neighbour, centres.own[pair]
            deviation, weight = rating - centre - centres.items[item], neighbours.similarities[pair, slot]
            if not np.isnan(deviation):
                total += weight * deviation
                support += weight
                if len(tally.votes.pair):
                    _record(tally, pair, term, (user, item), (rating, weight, deviation))
        tally.sums[pair, term, TOTAL], tally.sums[pair, term, SUPPORT] = total, support


@summing_kernel
def _sum_both(
    found: PairNeighbours,
    by_user: Sparse,
    k: int,
    pairs_of: _UsersPairs,
    ratings: Values,
    deviations: Floats,
    tally: _VoteTally,
) -> None:
    """Those users on those items. It goes user by user, so that a row is laid out once for all its pairs."""
    users, items, centres = found.users, found.items, found.centres
    last, per_pair = len(pairs_of.places) - 1, users.positions.shape[1]
    for user in range(len(pairs_of.starts) - 1):
        if pairs_of.starts[user] == pairs_of.starts[user + 1]:
            continue
        for entry in span(by_user.starts, user):
            item = by_user.columns[entry]
            ratings[item] = by_user.values[entry]
            deviations[item] = ratings[item] - centres.users[user] - centres.items[item]
        for at in range(pairs_of.starts[user], pairs_of.starts[user + 1]):
            soon = pairs_of.places[min(at + _PAIRS_AHEAD, last)] // per_pair * items.positions.shape[1]
            for line in range(0, _PREFETCHED, LANES):
                prefetch(items.positions, soon + line)
                prefetch(items.similarities, soon + line)
            pair, slot = divmod(pairs_of.places[at], per_pair)
            s_u, item_count = users.similarities[pair, slot], np.uint64(min(items.counts[pair], k))
            total = support = 0.0
            for other in range(item_count):
                deviation = deviations[items.positions[pair, other]]
                weight = _joint_similarity(s_u, items.similarities[pair, other])
                total += 0.0 if np.isnan(deviation) else weight * deviation
                support += 0.0 if np.isnan(deviation) else weight
            tally.sums[pair, BOTH_TERM, TOTAL] += total
            tally.sums[pair, BOTH_TERM, SUPPORT] += support
            if len(tally.votes.pair) == 0:
                continue
            for other in range(item_count):  # a loop of its own, so that the one above vectorises
                item = items.positions[pair, other]
                weight = _joint_similarity(s_u, items.similarities[pair, other])
                if not np.isnan(deviations[item]):
                    vote = ratings[item], weight, deviations[item]
                    _record(tally, pair, BOTH_TERM, (user, np.int64(item)), vote)
        for entry in span(by_user.starts, user):
            deviations[by_user.columns[entry]] = np.nan


@helper
def _joint_similarity(s_u: np.float32, s_i: np.float32) -> Any:
    """Eq. 14."""
    return s_u * s_i / np.sqrt(s_u * s_u + s_i * s_i)


@helper
def _record(
    tally: _VoteTally, pair: Whole, term: int, cell: tuple[Whole, Whole], vote: tuple[Any, Any, Any]
) -> None:
    votes, at = tally.votes, tally.recorded[0]
    votes.pair[at], votes.term[at] = pair, term
    votes.user[at], votes.item[at] = cell
    votes.rating[at], votes.similarity[at], votes.deviation[at] = vote
    tally.recorded[0] += 1

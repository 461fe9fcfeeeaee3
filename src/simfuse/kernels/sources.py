"""The paper's three sources over standardised residuals: similar users, similar items, and both."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.kernels.jit import Floats, Indices, Positions, Values, kernel, summing_kernel
from simfuse.kernels.sparse import Sparse, span
from simfuse.kernels.top import Keys, index_of, score_of, select

USERS, ITEMS, BOTH = range(3)
TOTAL, WEIGHT = range(2)

USERS_FOR_BOTH = 12
TABLE_STEP = np.float32(2.0**-11)  # what one step of the 16-bit item table is worth
SHARED_RATING = np.float32(0.6)  # what having rated the same thing counts for, beside agreeing on it


class Neighbourhood(NamedTuple):
    """The training data, as the sources read it."""

    by_user: Sparse
    by_item: Sparse  # a bounded number of raters an item
    rater_fading: Values  # for each entry of `by_item`; empty when nothing fades
    user_scales: Values
    item_scales: Values
    slots: Positions  # each item's row in `table`, or -1 outside the popular head
    table: NDArray[np.int16]


class Query(NamedTuple):
    residuals: Sparse
    fading: Values
    own: Positions
    hidden: Positions
    pairs: Sparse  # the target items of each history


class Voters(NamedTuple):
    """Who voted for the last pair, best first."""

    users: Indices
    user_weights: Values
    user_votes: Values
    items: Indices  # entries of the query's residuals
    item_weights: Values


class Room(NamedTuple):
    """Working space. The first two are all zeros between uses."""

    per_user: Values
    per_item: Values
    scores: Values  # as long as the longest history, or the longest row of the index
    places: Indices  # 0, 1, 2, ... and as long
    keys: Keys


@kernel
def three_sources(known: Neighbourhood, query: Query, room: Room, voters: Voters, sums: Floats) -> None:
    """Add each pair's Σ weight × residual and Σ weight to `sums[pair, source]`."""
    history, by_item = query.residuals, known.by_item
    for row in range(len(query.own)):
        if query.pairs.starts[row] == query.pairs.starts[row + 1]:
            continue
        first, length = history.starts[row], history.starts[row + 1] - history.starts[row]
        work, weight = 0, 1e-9
        for entry in span(history.starts, row):
            fading, item = query.fading[entry], history.columns[entry]
            agreement, shared = fading * history.values[entry], fading * SHARED_RATING
            for other in span(by_item.starts, item):
                room.per_user[by_item.columns[other]] += agreement * by_item.values[other] + shared
            work += by_item.starts[item + 1] - by_item.starts[item]
            weight += fading
        for user in query.hidden:
            room.per_user[user] = np.nan
        if query.own[row] >= 0:
            room.per_user[query.own[row]] = np.nan
        scale = np.float32(1 / np.sqrt(weight))

        for pair in span(query.pairs.starts, row):
            target = query.pairs.columns[pair]
            agreement, shared = np.float32(0), np.float32(0)
            for entry in span(history.starts, row):
                if history.columns[entry] == target:  # the pair's own rating picks no neighbours
                    agreement = query.fading[entry] * history.values[entry]
                    shared = query.fading[entry] * SHARED_RATING
            raters = 0
            for other in span(by_item.starts, target):
                user = by_item.columns[other]
                product = room.per_user[user] - (agreement * by_item.values[other] + shared)
                room.scores[np.uint64(raters)] = product * known.user_scales[user] * scale
                raters += 1
            users = select(room.scores, room.places, raters, 1e-4, len(voters.users), room.keys)
            for place in range(users):
                other = by_item.starts[target] + index_of(room.keys[place])
                weight = score_of(room.keys[place]) ** 4
                if len(known.rater_fading):
                    weight *= known.rater_fading[other]
                voters.users[place] = by_item.columns[other]
                voters.user_weights[place] = weight
                voters.user_votes[place] = by_item.values[other]
                sums[pair, USERS, TOTAL] += weight * by_item.values[other]
                sums[pair, USERS, WEIGHT] += weight
            users = min(users, USERS_FOR_BOTH)

            slot = known.slots[target]
            if slot < 0:  # outside the table, items are compared through the similar users alone
                for place in range(users):
                    for other in span(known.by_user.starts, voters.users[place]):
                        product = voters.user_votes[place] * known.by_user.values[other]
                        room.per_item[known.by_user.columns[other]] += product + SHARED_RATING
            for entry in span(history.starts, row):
                item = history.columns[entry]
                if slot < 0:
                    similarity = room.per_item[item] * known.item_scales[item] * known.item_scales[target]
                else:
                    similarity = known.table[slot, known.slots[item]] * TABLE_STEP
                room.scores[np.int64(entry) - first] = similarity * (item != target)
            if slot < 0:
                for place in range(users):
                    for other in span(known.by_user.starts, voters.users[place]):
                        room.per_item[known.by_user.columns[other]] = 0
            items = select(room.scores, room.places, length, 1e-4, len(voters.items), room.keys)
            for place in range(items):
                chosen = first + index_of(room.keys[place])
                weight = score_of(room.keys[place]) ** 4 * query.fading[chosen]
                voters.items[place] = chosen
                voters.item_weights[place] = weight
                room.per_item[history.columns[chosen]] = weight
                sums[pair, ITEMS, TOTAL] += weight * history.values[chosen]
                sums[pair, ITEMS, WEIGHT] += weight

            for place in range(users):
                total, weight = _weighted_row(known.by_user, voters.users[place], room.per_item)
                sums[pair, BOTH, TOTAL] += voters.user_weights[place] * total
                sums[pair, BOTH, WEIGHT] += voters.user_weights[place] * weight
            for place in range(items):
                room.per_item[history.columns[voters.items[place]]] = 0

        if 8 * work > len(room.per_user):
            for user in range(len(room.per_user)):
                room.per_user[user] = 0
        else:
            for entry in span(history.starts, row):
                for other in span(by_item.starts, history.columns[entry]):
                    room.per_user[by_item.columns[other]] = 0
            if query.own[row] >= 0:
                room.per_user[query.own[row]] = 0


@summing_kernel
def _weighted_row(matrix: Sparse, row: np.uint32, weights: Values) -> tuple[np.float32, np.float32]:
    total, weight = np.float32(0), np.float32(0)
    for entry in span(matrix.starts, row):
        total += weights[matrix.columns[entry]] * matrix.values[entry]
        weight += weights[matrix.columns[entry]]
    return total, weight

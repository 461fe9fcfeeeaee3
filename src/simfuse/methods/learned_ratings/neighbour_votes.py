"""The paper's three sources over standardised residuals: similar users, similar items, and both."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import Keys, index_of, score_of, select
from simfuse.methods.learned_ratings.item_table import TABLE_STEP
from simfuse.runtime.jit import Floats, Indices, Positions, Values, kernel, summing_kernel

USERS, ITEMS, BOTH = range(3)
TOTAL, WEIGHT = range(2)

USERS_FOR_BOTH = 12
LONGEST_ROW = 2000  # a neighbour with more ratings votes on the target alone: their row is not searched
LEAST_SIMILARITY = 1e-4
SHARED_RATING = np.float32(0.6)  # what having rated the same thing counts for, beside agreeing on it
_NEARLY_ZERO = np.float32(1e-30)  # marks a sum that cancelled as touched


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
    items: Indices  # places in the history
    item_weights: Values


class Room(NamedTuple):
    """Working space. The first three must start as zeros."""

    per_user: Values
    per_item: Values
    place_of: Indices  # for each item, its place in the history, counted from 1
    scores: Values  # this and the next two are as long as the longest history or row of the index
    candidates: Indices
    head_slots: Indices
    keys: Keys


@kernel
def three_sources(known: Neighbourhood, query: Query, room: Room, voters: Voters, sums: Floats) -> None:
    """Add each pair's Σ weight × residual and Σ weight to `sums[pair, source]`."""
    history, by_user, by_item = query.residuals, known.by_user, known.by_item
    per_user, per_item, place_of, scores, candidates, head_slots, keys = room
    head_places = np.empty(len(known.table) + 1, np.uint32)
    close = np.empty(USERS_FOR_BOTH, np.uint32)  # the index entries of the nearest users
    close_weights = np.empty(USERS_FOR_BOTH, np.float32)
    for row in range(len(query.own)):
        if query.pairs.starts[row] == query.pairs.starts[row + 1]:
            continue
        first = history.starts[row]
        in_head, work, length = 0, 0, 1e-9
        for entry in span(history.starts, row):
            fading, item = query.fading[entry], history.columns[entry]
            agreement, shared = fading * history.values[entry], fading * SHARED_RATING
            for other in span(by_item.starts, item):
                per_user[by_item.columns[other]] += agreement * by_item.values[other] + shared
            place_of[item] = np.int64(entry) - first + 1
            head_slots[in_head], head_places[in_head] = known.slots[item], place_of[item] - 1
            in_head += known.slots[item] >= 0
            work += by_item.starts[item + 1] - by_item.starts[item]
            length += fading
        for user in query.hidden:
            per_user[user] = np.nan
        if query.own[row] >= 0:
            per_user[query.own[row]] = np.nan
        scale = np.float32(1 / np.sqrt(length))

        for pair in span(query.pairs.starts, row):
            target = query.pairs.columns[pair]
            agreement = shared = np.float32(0)
            if place_of[target]:  # the pair's own rating picks no neighbours
                fading = query.fading[first + place_of[target] - 1]
                agreement, shared = (
                    fading * history.values[first + place_of[target] - 1],
                    fading * SHARED_RATING,
                )
            count = 0
            for other in span(by_item.starts, target):
                user = by_item.columns[other]
                product = per_user[user] - (agreement * by_item.values[other] + shared)
                scores[np.uint64(count)] = product * known.user_scales[user] * scale
                candidates[np.uint64(count)] = other
                count += 1
            nearest = 0
            for place in range(select(scores, candidates, count, LEAST_SIMILARITY, len(voters.users), keys)):
                rater, weight = index_of(keys[place]), score_of(keys[place]) ** 4
                if len(known.rater_fading):
                    weight *= known.rater_fading[rater]
                user = by_item.columns[rater]
                voters.users[place], voters.user_weights[place] = user, weight
                sums[pair, USERS, TOTAL] += weight * by_item.values[rater]
                sums[pair, USERS, WEIGHT] += weight
                if place < USERS_FOR_BOTH and by_user.starts[user + 1] - by_user.starts[user] <= LONGEST_ROW:
                    close[nearest], close_weights[nearest] = rater, weight
                    nearest += 1

            count, slot = 0, known.slots[target]
            if slot >= 0:
                for k in range(np.uint64(in_head)):
                    scores[k] = (
                        known.table[np.uint32(slot), head_slots[k]] * TABLE_STEP * (head_slots[k] != slot)
                    )
                    candidates[k] = head_places[k]
                count = in_head
            else:  # outside the table, items are compared through the nearest users alone
                for k in range(nearest):
                    for other in span(by_user.starts, by_item.columns[close[k]]):
                        item = by_user.columns[other]
                        if place_of[item] and item != target:
                            candidates[count] = place_of[item] - 1
                            count += per_item[item] == 0
                            product = by_item.values[close[k]] * by_user.values[other] + SHARED_RATING
                            per_item[item] = (per_item[item] + product) or _NEARLY_ZERO
                for k in range(count):
                    item = history.columns[first + candidates[k]]
                    scores[k] = per_item[item] * known.item_scales[item] * known.item_scales[target]
                    per_item[item] = 0
            count = select(scores, candidates, count, LEAST_SIMILARITY, len(voters.items), keys)
            for place in range(count):
                chosen = first + index_of(keys[place])
                weight = score_of(keys[place]) ** 4 * query.fading[chosen]
                voters.items[place], voters.item_weights[place] = index_of(keys[place]), weight
                per_item[history.columns[chosen]] = weight
                sums[pair, ITEMS, TOTAL] += weight * history.values[chosen]
                sums[pair, ITEMS, WEIGHT] += weight

            for k in range(nearest):
                total, weight = _weighted_row(by_user, by_item.columns[close[k]], per_item)
                sums[pair, BOTH, TOTAL] += close_weights[k] * total
                sums[pair, BOTH, WEIGHT] += close_weights[k] * weight
            for place in range(count):
                per_item[history.columns[first + voters.items[place]]] = 0

        sweep = 8 * work > len(per_user)
        for user in range(len(per_user) * sweep):
            per_user[user] = 0
        for entry in span(history.starts, row):
            place_of[history.columns[entry]] = 0
            if not sweep:
                for other in span(by_item.starts, history.columns[entry]):
                    per_user[by_item.columns[other]] = 0
        if query.own[row] >= 0:
            per_user[query.own[row]] = 0


@summing_kernel
def _weighted_row(matrix: Sparse, row: np.uint32, weights: Values) -> tuple[np.float32, np.float32]:
    total, weight = np.float32(0), np.float32(0)
    for entry in span(matrix.starts, row):
        total += weights[matrix.columns[entry]] * matrix.values[entry]
        weight += weights[matrix.columns[entry]]
    return total, weight

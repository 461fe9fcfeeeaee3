"""The paper's three terms over standardised residuals z: similar users, similar items, and both."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, prefetch_row, span
from simfuse.arrays.top_k import Keys, index_of, key_buffer, score_of, select
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.head_table import TABLE_STEP
from simfuse.methods.learned_ratings.pair_batch import PairBatch
from simfuse.methods.neighbours.vote_sums import BOTH_TERM, ITEM_TERM, SUPPORT, TERMS, TOTAL, USER_TERM
from simfuse.runtime.jit import Floats, Indices, Positions, Values, Whole, kernel, summing_kernel
from simfuse.runtime.scratch import helper, zeros

# On held-out ratings, larger counts than these cost time and gain under 0.001 of RMSE.
SIMILAR_USERS = 30
SIMILAR_ITEMS = 16
USERS_FOR_BOTH = 4
USERS_FOR_ITEMS = 12  # through whom an item outside the table is compared
LONGEST_ROW = 2000  # a neighbour with more ratings votes on the target alone: their row is not searched
LEAST_SIMILARITY = 1e-4
SHARED_RATING = np.float32(0.6)  # what having rated the same thing counts for, beside agreeing on it

_SHARPNESS = 4  # a vote weighs its similarity to this power
_NEARLY_ZERO = np.float32(1e-30)  # marks a sum that cancelled as touched
_ROWS_AHEAD = 2  # of the one being summed, are fetched
_SWEPT_PER_LISTED = 8  # users cleared in one sweep, in the time that one is looked up and cleared


class VoteTables(NamedTuple):
    """The training data, as the votes read it."""

    by_user: Sparse  # the ratings themselves, which the next three turn into z
    user_centres: Values
    item_biases: Values
    residual_scales: Values
    by_item: Sparse  # z, for a bounded number of raters an item, who are numbered by their places
    user_order: Indices  # the user at each place
    user_places: Indices  # the reverse
    rater_fading: Values  # for each entry of `by_item`; empty when nothing fades
    rater_scales: Values  # by place
    item_scales: Values
    slots: Positions  # each item's row in `table`, or -1 outside the popular head
    table: NDArray[np.int16]
    users_vote_on_head: bool  # if not, similar users are sought only for items outside the table


class Voters(NamedTuple):
    """Who voted on one pair, best first."""

    raters: Indices  # entries of `by_item`
    rater_weights: Values
    places: Indices  # in the history
    place_weights: Values


class _History(NamedTuple):
    items: Indices
    residuals: Values
    fading: Values


class _Scratch(NamedTuple):
    """The first four start as zeros, and are left so."""

    user_products: Values  # Σ (z z′ + SHARED_RATING) with the history, by place
    item_weights: Values
    weighted_biases: Values
    place_of: Indices  # for each item, its place in the history, counted from 1
    scores: Values
    candidates: Indices
    head_slots: Indices  # of the history's items that are in the table
    head_places: Indices
    keys: Keys


def count_votes(tables: Learned, batch: PairBatch, residuals: Sparse) -> tuple[Floats, Voters]:
    """Pairs × terms × (Σ weight × z, Σ weight), and the voters of the last pair."""
    known = VoteTables._make([tables[name] for name in VoteTables._fields])
    users, items = known.by_item.width, residuals.width
    longest = max(tables["most_raters"], min(len(residuals.values), items)) + 1
    blank = zeros(users + 2 * items)
    scratch = _Scratch(
        blank[:users],
        blank[users : users + items],
        blank[users + items :],
        zeros(items, np.uint32),
        np.empty(longest, np.float32),
        np.empty(longest, np.uint32),
        np.empty(longest, np.uint32),
        np.empty(longest, np.uint32),
        key_buffer(max(SIMILAR_USERS, SIMILAR_ITEMS)),
    )
    voters = Voters(
        np.zeros(SIMILAR_USERS, np.uint32),
        np.zeros(SIMILAR_USERS, np.float32),
        np.zeros(SIMILAR_ITEMS, np.uint32),
        np.zeros(SIMILAR_ITEMS, np.float32),
    )
    sums = np.zeros((len(batch.items), len(TERMS), 2))
    _count_votes(known, batch, residuals.values, scratch, voters, sums)
    return sums, voters


@kernel
def _count_votes(
    known: VoteTables, batch: PairBatch, residuals: Values, scratch: _Scratch, voters: Voters, sums: Floats
) -> None:
    for row in range(len(batch.own)):
        if batch.pair_starts[row] == batch.pair_starts[row + 1]:
            continue
        first, end = batch.rated.starts[row], batch.rated.starts[row + 1]
        history = _History(batch.rated.columns[first:end], residuals[first:end], batch.fading[first:end])
        in_head, scale = _lay_out(known, history, scratch)
        targets = batch.items[batch.pair_starts[row] : batch.pair_starts[row + 1]]
        reach = _reach(known, targets)
        if reach:
            _compare_with_users(known.by_item, history, reach, scratch.user_products)
            _set_left_out(known, batch, row, scratch.user_products, np.nan)  # NaN is never selected
        for pair in span(batch.pair_starts, row):
            target, raters = np.uint32(batch.items[pair]), int(np.int64(0))
            if _users_vote_on(known, target):
                raters = _choose_raters(known, history, target, scale, scratch, voters)
            if known.slots[target] >= 0:
                count = _compare_by_table(known, target, in_head, scratch)
            else:
                count = _compare_through_raters(known, history, target, voters.raters[:raters], scratch)
            places = _choose_places(history, count, scratch, voters)
            _add_votes(known, history, voters, (raters, places), scratch, sums[pair])
        for item in history.items:
            scratch.place_of[item] = 0
        if reach:
            _set_left_out(known, batch, row, scratch.user_products, 0.0)
            _clear_products(known.by_item, history.items, scratch.user_products[:reach])


@helper
def _lay_out(known: VoteTables, history: _History, scratch: _Scratch) -> tuple[int, np.float32]:
    """Put a history in `scratch`. Returns how many of its items are in the table, and 1 / its norm."""
    in_head, length = 0, 1e-9
    for place in range(len(history.items)):
        fading, item = history.fading[place], history.items[place]
        scratch.place_of[item] = place + 1
        scratch.head_slots[in_head], scratch.head_places[in_head] = known.slots[item], place
        in_head += known.slots[item] >= 0
        length += fading
    return in_head, np.float32(1 / np.sqrt(length))


@helper
def _users_vote_on(known: VoteTables, target: Whole) -> bool:
    return bool(known.users_vote_on_head or known.slots[target] < 0)


@helper
def _reach(known: VoteTables, targets: Positions) -> int:
    """Only the targets' raters can vote, and all their places are below this."""
    by_item, reach = known.by_item, 0
    for target in targets:
        if _users_vote_on(known, target) and by_item.starts[target + 1] > by_item.starts[target]:
            reach = max(reach, by_item.columns[by_item.starts[target + 1] - 1] + 1)
    return reach


@helper
def _compare_with_users(by_item: Sparse, history: _History, reach: int, user_products: Values) -> None:
    last = len(history.items) - 1
    for place in range(len(history.items)):
        prefetch_row(by_item, history.items[min(place + _ROWS_AHEAD, last)])
        fading = history.fading[place]
        agreement, shared = fading * history.residuals[place], fading * SHARED_RATING
        for entry in span(by_item.starts, history.items[place]):
            if by_item.columns[entry] >= reach:
                break
            user_products[by_item.columns[entry]] += agreement * by_item.values[entry] + shared


@helper
def _clear_products(by_item: Sparse, items: Indices, user_products: Values) -> None:
    touched = 0
    for item in items:
        touched += by_item.starts[item + 1] - by_item.starts[item]
    if _SWEPT_PER_LISTED * touched > len(user_products):
        for user in range(len(user_products)):
            user_products[user] = 0
        return
    for item in items:
        for entry in span(by_item.starts, item):
            if by_item.columns[entry] < len(user_products):
                user_products[by_item.columns[entry]] = 0


@helper
def _set_left_out(known: VoteTables, batch: PairBatch, row: int, user_products: Values, value: float) -> None:
    for user in batch.hidden:
        user_products[known.user_places[user]] = value
    if batch.own[row] >= 0:
        user_products[known.user_places[batch.own[row]]] = value


@helper
def _choose_raters(
    known: VoteTables,
    history: _History,
    target: np.uint32,
    scale: np.float32,
    scratch: _Scratch,
    voters: Voters,
) -> int:
    """Put the target's most similar raters in `voters`, and return how many there are."""
    by_item, agreement, shared = known.by_item, np.float32(0), np.float32(0)
    if scratch.place_of[target]:  # the pair's own rating picks no neighbours
        own = scratch.place_of[target] - 1
        agreement, shared = history.fading[own] * history.residuals[own], history.fading[own] * SHARED_RATING
    first = by_item.starts[target]
    users, residuals = by_item.columns[first : by_item.starts[target + 1]], by_item.values[first:]
    for at in range(len(users)):
        product = scratch.user_products[users[at]] - (agreement * residuals[at] + shared)
        scratch.scores[at] = product * known.rater_scales[users[at]] * scale
    in_place = scratch.candidates[:0]
    count = select(scratch.scores, in_place, len(users), LEAST_SIMILARITY, len(voters.raters), scratch.keys)
    for rank in range(count):
        rater, weight = first + index_of(scratch.keys[rank]), score_of(scratch.keys[rank]) ** _SHARPNESS
        voters.raters[rank] = rater
        voters.rater_weights[rank] = weight * known.rater_fading[rater] if len(known.rater_fading) else weight
        if rank < USERS_FOR_BOTH:
            prefetch_row(known.by_user, known.user_order[by_item.columns[rater]])
    return count


@helper
def _compare_by_table(known: VoteTables, target: np.uint32, in_head: int, scratch: _Scratch) -> int:
    """Make the history's items the candidates, each with its similarity to the target. Returns how many."""
    slot = np.uint32(known.slots[target])
    for at in range(np.uint64(in_head)):
        other = scratch.head_slots[at]
        scratch.scores[at] = known.table[slot, other] * TABLE_STEP * (other != slot)
        scratch.candidates[at] = scratch.head_places[at]
    return in_head


@helper
def _compare_through_raters(
    known: VoteTables, history: _History, target: np.uint32, raters: Indices, scratch: _Scratch
) -> int:
    """The same for a target outside the table, from the ratings of its nearest raters alone."""
    by_user, products, count = known.by_user, scratch.item_weights, 0
    for rater in raters[:USERS_FOR_ITEMS]:
        user = known.user_order[known.by_item.columns[rater]]
        if by_user.starts[user + 1] - by_user.starts[user] > LONGEST_ROW:
            continue
        for entry in span(by_user.starts, user):
            item = by_user.columns[entry]
            if scratch.place_of[item] and item != target:
                scratch.candidates[count] = scratch.place_of[item] - 1
                count += products[item] == 0
                residual = by_user.values[entry] - known.user_centres[user] - known.item_biases[item]
                agreement = known.by_item.values[rater] * residual * known.residual_scales[user]
                products[item] = (products[item] + agreement + SHARED_RATING) or _NEARLY_ZERO
    for at in range(count):
        item = history.items[scratch.candidates[at]]
        scratch.scores[at] = products[item] * known.item_scales[item] * known.item_scales[target]
        products[item] = 0
    return count


@helper
def _choose_places(history: _History, candidates: int, scratch: _Scratch, voters: Voters) -> int:
    """Put the most similar of the candidates in `voters`, and return how many there are."""
    keys = scratch.keys
    count = select(scratch.scores, scratch.candidates, candidates, LEAST_SIMILARITY, len(voters.places), keys)
    for rank in range(count):
        place = voters.places[rank] = index_of(keys[rank])
        voters.place_weights[rank] = score_of(keys[rank]) ** _SHARPNESS * history.fading[place]
    return count


@helper
def _add_votes(
    known: VoteTables,
    history: _History,
    voters: Voters,
    counts: tuple[int, int],
    scratch: _Scratch,
    sums: Floats,
) -> None:
    """Add up one pair's three terms. `counts` is how many raters and how many places vote."""
    by_user, (raters, places) = known.by_user, counts
    for rank in range(raters):
        sums[USER_TERM, TOTAL] += voters.rater_weights[rank] * known.by_item.values[voters.raters[rank]]
        sums[USER_TERM, SUPPORT] += voters.rater_weights[rank]
    for rank in range(places):
        item, weight = history.items[voters.places[rank]], voters.place_weights[rank]
        sums[ITEM_TERM, TOTAL] += weight * history.residuals[voters.places[rank]]
        sums[ITEM_TERM, SUPPORT] += weight
        scratch.item_weights[item], scratch.weighted_biases[item] = weight, weight * known.item_biases[item]
    for rank in range(min(raters, USERS_FOR_BOTH)):
        user = known.user_order[known.by_item.columns[voters.raters[rank]]]
        if by_user.starts[user + 1] - by_user.starts[user] > LONGEST_ROW:
            continue
        first, end = by_user.starts[user], by_user.starts[user + 1]
        row = by_user.columns[first:end], by_user.values[first:end]
        total, support = _weigh_row(
            row, known.user_centres[user], scratch.item_weights, scratch.weighted_biases
        )
        sums[BOTH_TERM, TOTAL] += voters.rater_weights[rank] * total * known.residual_scales[user]
        sums[BOTH_TERM, SUPPORT] += voters.rater_weights[rank] * support
    for rank in range(places):
        item = history.items[voters.places[rank]]
        scratch.item_weights[item] = scratch.weighted_biases[item] = 0


@summing_kernel
def _weigh_row(
    row: tuple[Indices, Values], centre: np.float32, weights: Values, weighted_biases: Values
) -> tuple[np.float32, np.float32]:
    """Σ weight × (r − centre − b_i) and Σ weight. Most weights are 0, but a loop without a branch vectorises."""
    items, ratings = row
    total, support = np.float32(0), np.float32(0)
    for at in range(len(items)):
        total += weights[items[at]] * (ratings[at] - centre) - weighted_biases[items[at]]
        support += weights[items[at]]
    return total, support

"""The default model's similar items. docs/methods.md has the formulas.

An item's neighbours come from the best evidence that there is: the orders that hold it, or the table K of the
rating model. A list that is still short goes on with the items that the item's users have.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.product import Nearest
from simfuse.arrays.sparse import Sparse, span, starts_of
from simfuse.arrays.top_k import index_of, key_buffer, score_of, select
from simfuse.arrays.top_lists import Lists, empty_lists, write_list
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.head_table import LARGEST_K, SHRINKAGE, TABLE_STEP, HeadTable, compiled_k
from simfuse.methods.similar_items.user_index import SAMPLED_USERS, UserIndex, is_indexed_whole, shuffled
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Indices, Mask, Positions, Values, kernel
from simfuse.runtime.scratch import zeros

_DAMPING = 3.0  # users of the usual weight, added to an item's norm so that a rare item is no perfect match
_LENGTH_POWER = -0.5  # a long history, or a wholesale order, says less about any two of its items
_LEAST_HEAD_SHARE = 2 / 3  # of the ratings; a table that covers fewer would miss too many neighbours
# Chosen by how well films find the rest of their series, on films other than those of the benchmark.
_MOST_TASTES, _ITEMS_PER_TASTE, _TASTE_DISCOUNT = 16, 200, 0.8
_ROWS_IN_CACHE = 64


class Cooccurrence(NamedTuple):
    """Users, or orders in their place, and what weighs the items that they have together."""

    by_user: Sparse
    by_item: UserIndex
    user_weights: Values
    overlap_scales: Values  # one over each item's norm
    # The rest turns a rating into a residual, and is empty on clicks.
    user_centres: Values
    user_scales: Values
    item_biases: Values
    agreement_scales: Values  # one over the norm of each item's residuals


def learn(ratings: Ratings, rating_tables: Learned | None) -> Learned:
    """What `LearnedItems` reads, given what the rating model has learned, if there are ratings."""
    order = shuffled(ratings.users.hashes)
    learned: Learned = {}
    if rating_tables is not None and len(ratings.rated.values):
        learned["users"] = _from_ratings(ratings.rated, order, rating_tables)
        head_counts = learned["users"]["by_item"]["counts"][rating_tables["head"]]
        if head_counts.sum() >= _LEAST_HEAD_SHARE * len(ratings.rated.values):
            learned |= {name: rating_tables[name] for name in ("head", "slots", "table")}
            learned["tastes"] = _broad_tastes(rating_tables["table"])
    else:
        learned["users"] = _from_choices(ratings.cells, UserIndex.of(ratings.cells, order))
    if ratings.baskets is not None:
        # Orders have no ids, so a fixed shuffle stands in for their hashes.
        order = np.random.default_rng(0).permutation(ratings.baskets.height).astype(np.uint32)
        learned["orders"] = _from_choices(ratings.baskets, UserIndex.of(ratings.baskets, order))
    return learned


def memory(ratings: Ratings) -> int:
    """About how many bytes `learn` needs."""
    baskets = 0 if ratings.baskets is None else len(ratings.baskets.columns)
    return 12 * (len(ratings) + baskets) + 80 * len(ratings.items)


def _broad_tastes(table: NDArray[np.int16]) -> Values:
    """Tastes × items, as T in K ≈ TᵀT: what popularity, era and genre explain of K, by Nyström's method.

    Less most of that, what is left of K is particular to two items.
    """

    def times_k(vectors: Values) -> Values:
        blocks = blocks_of(len(table), _ROWS_IN_CACHE)
        return np.concatenate([table[rows].astype(np.float32) @ vectors for rows in blocks]) * TABLE_STEP

    count = min(len(table) // _ITEMS_PER_TASTE, _MOST_TASTES)
    basis = np.random.default_rng(0).standard_normal((len(table), count), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(times_k(basis))[0]
    images = times_k(basis)
    strengths, directions = np.linalg.eigh(basis.T @ images)
    kept = strengths > 1  # an item's own K is more, so anything less is rounding
    return np.ascontiguousarray((images @ directions[:, kept] / np.sqrt(strengths[kept])).T, np.float32)


def _from_choices(by_user: Sparse, index: UserIndex) -> Learned:
    lengths = by_user.lengths()
    weights = np.maximum(lengths, 1) ** _LENGTH_POWER
    weights /= weights @ lengths / max(int(lengths.sum()), 1) or 1.0
    totals = by_user.with_values(np.repeat(weights.astype(np.float32), lengths)).column_sums()
    nothing = np.empty(0, np.float32)
    return {
        "by_user": by_user,
        "by_item": index._asdict(),
        "user_weights": weights.astype(np.float32),
        "overlap_scales": ((totals + _DAMPING) ** -0.5).astype(np.float32),
        **dict.fromkeys(("user_centres", "user_scales", "item_biases", "agreement_scales"), nothing),
    }


def _from_ratings(rated: Sparse, order: Indices, tables: Learned) -> Learned:
    if is_indexed_whole(rated):
        index = UserIndex.of(rated, order)
    else:  # the rating model holds the same sample
        sample = tables["by_item"]
        index = UserIndex(sample.starts, sample.columns, rated.column_counts(), tables["user_order"])
    _, counts, spreads, _ = tables["item_facts"][:-1].T
    return {
        "by_user": rated,
        "by_item": index._asdict(),
        "user_weights": tables["trust"],
        "overlap_scales": ((counts + _DAMPING) ** -0.5).astype(np.float32),
        "user_centres": tables["user_centres"],
        "user_scales": tables["residual_scales"],
        "item_biases": tables["item_biases"],
        "agreement_scales": ((counts + SHRINKAGE) ** -0.5 / spreads).astype(np.float32),
    }


@dataclass(frozen=True, eq=False)
class LearnedItems:
    learned: Learned
    users: Cooccurrence
    orders: Cooccurrence | None

    @classmethod
    def of(cls, learned: Learned) -> LearnedItems:
        def restored(part: Learned) -> Cooccurrence:
            return Cooccurrence(**part)._replace(by_item=UserIndex(**part["by_item"]))

        orders = restored(learned["orders"]) if "orders" in learned else None
        return cls(learned, restored(learned["users"]), orders)

    @property
    def index(self) -> UserIndex:
        return self.users.by_item

    def nearest(self, items: Positions, allowed: Mask, n: int) -> Nearest:
        lists, sums = empty_lists(len(items), n), zeros(2 * len(allowed))
        if self.orders is not None:
            _extend_lists(self.orders, items, allowed, sums, lists)
        elif "table" in self.learned:
            head = HeadTable(self.learned["head"], self.learned["slots"], self.learned["table"])
            _lists_from_table(head, self.learned["tastes"], items, allowed, lists)
        _extend_lists(self.users, items, allowed, sums, lists)
        filled = lists.filled()
        neighbours = lists.items[filled].astype(np.uint32)
        found = Sparse(
            starts_of(lists.lengths), neighbours, lists.scores[filled].astype(np.float32), len(allowed)
        )
        index = (self.orders or self.users).by_item
        return Nearest(found, index.overlaps(items.repeat(lists.lengths), lists.items[filled]))


@kernel
def _lists_from_table(
    known: HeadTable, tastes: Values, items: Positions, allowed: Mask, lists: Lists
) -> None:
    """The best of each item's row of K, less its broad tastes. An item outside the table gets an empty list."""
    head, n = known.head, lists.items.shape[1]
    scores, keys = np.empty(len(head), np.float32), key_buffer(n)
    for row in range(len(items)):
        slot = known.slots[items[row]]
        if slot < 0:
            continue
        for other in range(len(head)):
            scores[other] = known.table[slot, other] * TABLE_STEP
        for taste in range(len(tastes)):
            discount = np.float32(_TASTE_DISCOUNT * tastes[taste, slot])
            for other in range(len(head)):
                scores[other] -= discount * tastes[taste, other]
        for other in range(len(head)):
            related = allowed[head[other]] & (known.table[slot, other] > 0) & (other != slot)
            scores[other] = min(scores[other] / LARGEST_K, 1.0) if related else 0.0
        write_list(keys, select(scores, head, len(head), 0.0, n, keys), lists, row)


@kernel
def _extend_lists(known: Cooccurrence, items: Positions, allowed: Mask, sums: Values, lists: Lists) -> None:
    """Add to each short list the items that go with its item, scored no higher than those that it has.

    `sums` is two zeros for each item: for the weight of the shared users, and for their agreement.
    """
    by_user, index, n = known.by_user, known.by_item, lists.items.shape[1]
    touched, scores = np.empty(by_user.width + 1, np.uint32), np.empty(by_user.width, np.float32)
    keys, rated = key_buffer(n), len(known.item_biases) > 0
    for row in range(len(items)):
        item, length = items[row], lists.lengths[row]
        if length == n:
            continue
        first = index.starts[item]
        sampled = min(index.starts[item + 1] - first, SAMPLED_USERS)
        count = np.uint64(0)
        for user_place in index.places[first : first + sampled]:
            user = index.order[user_place]
            weight = np.float32(known.user_weights[user] * index.counts[item] / sampled)
            for entry in span(by_user.starts, user):
                other = by_user.columns[entry]
                touched[count] = other
                count += np.uint64(sums[2 * other] == 0)
                sums[2 * other] += weight
            if rated:
                _add_agreements(known, user, item, weight, sums)
        sums[2 * item] = 0
        for place in range(length):
            sums[2 * lists.items[row, place]] = 0
        for place in range(count):
            other = touched[place]
            score = sums[2 * other] * known.overlap_scales[item] * known.overlap_scales[other]
            if rated and score > 0:
                agreement = sums[2 * other + 1] * known.agreement_scales[item] * known.agreement_scales[other]
                score = compiled_k(agreement, score) / LARGEST_K
            scores[place] = score if allowed[other] else 0
            sums[2 * other] = sums[2 * other + 1] = 0
        ceiling = lists.scores[row, length - 1] if length else 1.0
        found = select(scores, touched, int(np.int64(count)), 0.0, n - length, keys)
        for place in range(found):
            lists.items[row, length + place] = index_of(keys[place])
            lists.scores[row, length + place] = min(score_of(keys[place]), ceiling)
        lists.lengths[row] += found


@kernel
def _add_agreements(
    known: Cooccurrence, user: np.uint32, item: int, weight: np.float32, sums: Values
) -> None:
    """Add the user's residual on `item` times their residual on each of their items."""
    by_user, centre = known.by_user, known.user_centres[user]
    rating = np.float32(0)
    for entry in span(by_user.starts, user):
        rating += by_user.values[entry] * (by_user.columns[entry] == item)
    scale = known.user_scales[user]
    vote = np.float32(weight * ((rating - centre - known.item_biases[item]) * scale) * scale)
    for entry in span(by_user.starts, user):
        other = by_user.columns[entry]
        sums[2 * other + 1] += vote * (by_user.values[entry] - centre - known.item_biases[other])

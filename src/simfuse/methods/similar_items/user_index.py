"""Each item's users, or a sample of them, and how many users two items share.

Every row lists its users in one common, shuffled order. So the start of a row is a random sample of it, and
two rows that are cut short still hold the same users up to the earlier cut. Rows hold the users' places in
that order, so the users of popular items are a few low numbers, which stay in the cache.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, span, starts_of
from simfuse.arrays.vectors import bit_count
from simfuse.runtime.jit import Indices, Offsets, Positions, Values, kernel
from simfuse.runtime.scratch import zeros

SAMPLED_USERS = 1000  # of an item, where all of them would cost too much
_LARGEST_WHOLE_INDEX = 5_000_000  # entries
_USERS_FOR_COSINES = 400  # of an item: enough to know a cosine to about 0.05
_WORD_BITS = 64


class UserIndex(NamedTuple):
    starts: Offsets
    places: Indices
    counts: Offsets  # how many users each item has, sampled or not
    order: Indices  # the user at each place

    @classmethod
    def of(cls, by_user: Sparse, order: Indices) -> UserIndex:
        """Whole on small data, and else with `SAMPLED_USERS` an item."""
        longest = by_user.height if is_indexed_whole(by_user) else SAMPLED_USERS
        by_item = transposed_sample(by_user, order, longest)
        return cls(by_item.starts, by_item.columns, by_user.column_counts(), order)

    def overlaps(self, first: Positions, second: Positions) -> Positions:
        """How many users have both items of each pair. It is quickest where `first` comes in runs."""
        shared = np.empty(len(first), np.int32)
        _count_overlaps(self, first, second, zeros(len(self.order), np.uint32), shared)
        return shared

    def cosines(self, items: Positions) -> Values:
        """Items × items: the cosine of two items' sets of users. An item outside the index has none."""
        cosines = np.zeros((len(items), len(items)), np.float32)
        _fill_cosines(self, items, zeros(len(self.order), np.uint32), cosines)
        return cosines


def is_indexed_whole(by_user: Sparse) -> bool:
    return len(by_user.columns) <= _LARGEST_WHOLE_INDEX


def shuffled(hashes: NDArray[np.uint64]) -> Indices:
    """Positions in an order that looks random, and in which no id moves another."""
    return np.argsort(hashes).astype(np.uint32)


def transposed_sample(by_user: Sparse, order: Indices, longest: int) -> Sparse:
    """For each item, the first `longest` of its users in this order, by their places in it, with their values."""
    starts = starts_of(np.minimum(by_user.column_counts(), longest))
    size = starts[-1]
    by_item = Sparse(starts, np.empty(size, np.uint32), np.empty(size, np.float32), by_user.height)
    _fill_rows(by_user, order, by_item, starts.copy())
    return by_item


@kernel
def _fill_rows(by_user: Sparse, order: Indices, by_item: Sparse, cursors: Offsets) -> None:
    for place, user in enumerate(order):
        for entry in span(by_user.starts, user):
            item = by_user.columns[entry]
            cursor = cursors[item]
            if cursor < by_item.starts[item + 1]:
                by_item.columns[cursor] = place
                by_item.values[cursor] = by_user.values[entry]
                cursors[item] += 1


@kernel
def _fill_cosines(index: UserIndex, items: Positions, bit_of: Indices, cosines: Values) -> None:
    """Each item's users become a row of bits. `bit_of` is a zero for each user; bits count from 1."""
    most_users = min(len(items) * _USERS_FOR_COSINES, len(index.order))
    bits = np.zeros((len(items), most_users // _WORD_BITS + 1), np.int64)
    met, users_met = np.empty(most_users + 2, np.uint32), 0
    sampled_shares, scales = np.empty(len(items), np.float32), np.empty(len(items), np.float32)
    for place in range(len(items)):
        item = items[place]
        if not 0 <= item < len(index.counts) or index.counts[item] == 0:
            sampled_shares[place], scales[place] = 1, 0
            continue
        first = index.starts[item]
        sampled = min(index.starts[item + 1] - first, _USERS_FOR_COSINES)
        sampled_shares[place] = sampled / index.counts[item]
        scales[place] = 1 / np.sqrt(index.counts[item])
        for entry in range(np.uint64(first), np.uint64(first + sampled)):
            user = index.places[entry]
            if bit_of[user] == 0:
                met[users_met] = user
                users_met += 1
                bit_of[user] = users_met
            own_word, bit = divmod(np.uint64(bit_of[user]), np.uint64(_WORD_BITS))
            bits[place, own_word] |= np.int64(1) << np.int64(bit)
        words = np.uint64(users_met // _WORD_BITS + 1)
        for other in range(place + 1):
            shared = 0
            for word in range(words):
                shared += bit_count(bits[place, word] & bits[other, word])
            estimate = shared / min(sampled_shares[place], sampled_shares[other])
            cosines[place, other] = cosines[other, place] = min(estimate * scales[place] * scales[other], 1.0)
    for user in met[:users_met]:
        bit_of[user] = 0


@kernel
def _count_overlaps(
    index: UserIndex, first: Positions, second: Positions, marks: Indices, overlaps: Positions
) -> None:
    """`marks` is a zero for each user."""
    for pair in range(len(first)):
        item, other = first[pair], second[pair]
        if pair == 0 or item != first[pair - 1]:
            for entry in span(index.starts, item):
                marks[index.places[entry]] = 1
        shared = 0
        for entry in span(index.starts, other):
            shared += marks[index.places[entry]]
        item_share = (index.starts[item + 1] - index.starts[item]) / index.counts[item]
        other_share = (index.starts[other + 1] - index.starts[other]) / index.counts[other]
        estimate = shared / min(item_share, other_share) if shared else 0.0
        overlaps[pair] = min(estimate + 0.5, index.counts[item], index.counts[other])
        if pair + 1 == len(first) or item != first[pair + 1]:
            for entry in span(index.starts, item):
                marks[index.places[entry]] = 0

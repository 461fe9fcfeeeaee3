"""The k best of many scores. Ties go to the lower index.

A score and its index are packed into one integer key, so that one comparison settles both.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.vectors import LANES, at_least, bit_count, larger, load, lowest_bit, spread, store
from simfuse.runtime.jit import Indices, Values, kernel
from simfuse.runtime.scratch import helper

Keys = NDArray[np.int64]

_LOW_BITS = 0xFFFFFFFF
_LEAST_KEY = -(2**63)
_LONGEST_COUNTING_SORT = 768


@kernel
def key_buffer(k: int) -> Keys:
    """Room for `select` to find the k best."""
    return np.empty(4 * k + 6 * LANES, np.int64)


@kernel
def pack(score: Any, index: Any) -> int:
    bits = np.int64(np.float32(score + np.float32(0.0)).view(np.int32))  # adding 0 turns -0 into 0
    return int(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (_LOW_BITS - np.int64(index)))


@kernel
def index_of(key: int) -> np.uint32:
    return np.uint32(_LOW_BITS - (key & _LOW_BITS))


@kernel
def score_of(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)


@kernel
def select(scores: Values, indices: Indices, count: int, above: float, k: int, keys: Keys) -> int:
    """Put the k best of the first `count` scores that exceed `above` in `keys`, best first.

    Returns how many there are. NaN never counts. With no `indices`, a score's index is its place.
    """
    bar = pack(np.float32(above), np.uint32(0))
    floor = _floor(scores, count, np.float32(above), k, keys)
    held = np.int64(0)
    for first in range(0, max(count, 1), LANES):
        passed = passing(scores, first, count, floor)
        while passed:
            place = np.uint64(first + lowest_bit(passed))
            passed &= passed - 1
            key = pack(scores[place], indices[place] if len(indices) else np.uint32(place))
            keys[np.uint64(held)] = key
            held += (key > bar) & (scores[place] >= floor)
        if held > 2 * k + LANES or first + LANES >= count:
            best_first(keys, held)
            if held >= k:
                held, bar = np.int64(k), keys[k - 1]
                floor = score_of(bar)
    return int(held)


@helper
def passing(scores: Values, first: int, count: int, floor: np.float32) -> Any:
    """A bit for each of the next `LANES` scores, short of `count`, that may be at least `floor`."""
    return at_least(load(scores, first), floor) if first + LANES <= count else (1 << (count - first)) - 1


@helper
def _floor(scores: Values, count: int, above: np.float32, k: int, room: Keys) -> np.float32:
    """A value that the k best all reach, and few others: about the k-th largest of some 3k groups' maxima."""
    whole = count - count % LANES
    groups = min(whole, (3 * k // LANES + 2) * LANES)
    if groups <= k:
        return above
    for group in range(0, groups, LANES):
        most = spread(-np.inf)
        for first in range(group, whole, groups):
            most = larger(most, load(scores, first))
        store(room, group, most)
    low, high = pack(above, np.uint32(0)) >> 32, pack(np.float32(np.inf), np.uint32(0)) >> 32
    while high - low > 1:
        middle = (low + high) >> 1
        reached = 0
        for group in range(0, groups, LANES):
            reached += bit_count(at_least(load(room, group), score_of(middle << 32)))
        low, high = (middle, high) if reached >= k else (low, middle)
        if k <= reached <= k + (k >> 4):
            break
    return score_of(low << 32)


@helper
def best_first(keys: Keys, held: Any) -> None:
    """Sort the first distinct keys of a `key_buffer`, largest first."""
    if held > _LONGEST_COUNTING_SORT:
        _merge_sort(keys, held)
        return
    # Counting the larger keys is quadratic, but it vectorises and never branches.
    padded = np.uint64((held + LANES - 1) & -LANES)
    for place in range(padded):
        keys[padded + place] = keys[place] if np.int64(place) < held else _LEAST_KEY
    for place in range(np.uint64(held)):
        key = keys[padded + place]
        rank = 0
        for other in range(padded):
            rank += keys[padded + other] > key
        keys[np.uint64(rank)] = key


@helper
def _merge_sort(keys: Keys, size: int) -> None:
    run = 1
    while run < size:
        for first in range(0, size, 2 * run):
            a, b = first, min(first + run, size)
            a_end, b_end = b, min(b + run, size)
            for place in range(size + first, size + b_end):
                from_a = (b == b_end) | ((a < a_end) & (keys[np.uint64(a)] > keys[np.uint64(b)]))
                keys[np.uint64(place)] = keys[np.uint64(a if from_a else b)]
                a, b = a + from_a, b + 1 - from_a
        for place in range(np.uint64(size)):
            keys[place] = keys[np.uint64(size) + place]
        run *= 2

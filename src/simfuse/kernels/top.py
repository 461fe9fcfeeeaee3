"""The k best of many scores. Ties go to the lower index.

A score and its index are packed into one integer key, so that one comparison settles both.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.kernels.jit import Indices, Values, kernel

Keys = NDArray[np.int64]

_LOW_BITS = 0xFFFFFFFF
_LONGEST_COUNTING_SORT = 256


@kernel
def key_buffer(k: int) -> Keys:
    """Room for `select` to find the k best."""
    return np.empty(2 * k + 64, np.int64)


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

    Returns how many there are. NaN never counts.
    """
    bar = pack(np.float32(above), np.uint32(0))
    floor = np.float32(above)
    held = 0
    for place in range(count):
        if scores[place] >= floor:
            key = pack(scores[place], indices[place])
            keys[held] = key
            held += key > bar
            if held == len(keys):
                held = keep_best(keys, held, k)
                bar = keys[k - 1]
                floor = score_of(bar)
    return best_first(keys, held, k)


@kernel
def keep_best(keys: Keys, held: int, k: int) -> int:
    """Quickselect: move the k largest keys to the front, with the least of them at k - 1."""
    if held <= k:
        return held
    low, high = 0, held - 1
    while low < high:
        middle = (low + high) >> 1
        pivot = keys[middle]
        keys[middle] = keys[high]
        split = np.uint64(low)
        for place in range(np.uint64(low), np.uint64(high)):  # no branch: it would be a coin toss
            key = keys[place]
            keys[place] = keys[split]
            keys[split] = key
            split += np.uint64(key > pivot)
        keys[high] = keys[split]
        keys[split] = pivot
        settled = int(np.int64(split))
        if settled >= k - 1:
            high = settled - 1
        if settled <= k - 1:
            low = settled + 1
    return k


@kernel
def best_first(keys: Keys, held: int, k: int) -> int:
    """Cut distinct keys in a `key_buffer` to the k largest and sort them, largest first."""
    held = keep_best(keys, held, k)
    if held > _LONGEST_COUNTING_SORT:
        _heapsort(keys, held)
        return held
    # Counting the larger keys is quadratic, but it vectorises and never branches.
    for place in range(held):
        key = keys[place]
        larger = 0
        for other in range(held):
            larger += keys[other] > key
        keys[held + larger] = key
    for place in range(held):
        keys[place] = keys[held + place]
    return held


@kernel
def _heapsort(keys: Keys, size: int) -> None:
    unheaped = size // 2
    while size > 1:
        if unheaped > 0:
            unheaped -= 1
            key = keys[unheaped]
        else:
            size -= 1
            key = keys[size]
            keys[size] = keys[0]
        parent = unheaped
        while 2 * parent + 1 < size:
            child = 2 * parent + 1
            if child + 1 < size and keys[child + 1] < keys[child]:
                child += 1
            if keys[child] >= key:
                break
            keys[parent] = keys[child]
            parent = child
        keys[parent] = key

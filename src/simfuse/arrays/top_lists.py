"""Cutting scores to top-n lists, after the filters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import Keys, index_of, key_buffer, score_of, select
from simfuse.runtime.jit import Floats, Indices, Mask, Positions, Values, kernel
from simfuse.runtime.scratch import zeros


class Eligible(NamedTuple):
    """What a batch of lists may hold: the `allowed` items, less each history's row of `banned`."""

    allowed: Mask
    banned: Sparse

    def take(self, rows: slice) -> Eligible:
        return Eligible(self.allowed, self.banned.take(rows))


class Lists(NamedTuple):
    """A row for each history, best first. The first `lengths[row]` places of a row are filled."""

    items: Positions
    scores: Floats
    lengths: Positions
    predictions: Floats = np.empty((0, 0))  # for the filled places, from a method that has them at hand
    sources: NDArray[np.uint8] = np.empty((0, 0), np.uint8)  # likewise, where each place came from

    def take(self, rows: slice) -> Lists:
        """Some of the lists, to be filled in place."""
        return Lists(self.items[rows], self.scores[rows], self.lengths[rows])

    def filled(self) -> Mask:
        return np.arange(self.items.shape[1]) < self.lengths[:, None]


def empty_lists(rows: int, n: int, predicted: bool = False) -> Lists:
    columns = np.empty((rows, n), np.int32), np.empty((rows, n), np.float64), np.zeros(rows, np.int32)
    return Lists(*columns, np.empty((rows, n))) if predicted else Lists(*columns)


def join_lists(parts: list[Lists]) -> Lists:
    return parts[0] if len(parts) == 1 else Lists(*map(np.concatenate, zip(*parts, strict=True)))


@kernel
def write_list(keys: Keys, count: int, lists: Lists, row: Any) -> None:
    """Copy what `select` found into one list."""
    for place in range(count):
        lists.items[row, place] = index_of(keys[place])
        lists.scores[row, place] = score_of(keys[place])
    lists.lengths[row] = count


@kernel
def cut(scores: Values, eligible: Eligible, lists: Lists) -> None:
    """Fill the lists from a histories × items table, which is overwritten. NaN is never listed."""
    n = lists.items.shape[1]
    keys = key_buffer(n)
    width, in_place = scores.shape[1], np.empty(0, np.uint32)
    for row in range(len(scores)):
        for item in range(width):  # every score is written, which is quicker than writing only some
            scores[row, item] += np.float32(0) if eligible.allowed[item] else np.float32(np.nan)
        for entry in span(eligible.banned.starts, row):
            scores[row, eligible.banned.columns[entry]] = np.nan
        write_list(keys, select(scores[row], in_place, width, -np.inf, n, keys), lists, row)


def extend(order: Indices, scores: Floats, offsets: Floats, eligible: Eligible, lists: Lists) -> None:
    """Add eligible items to short lists in a fixed order, scored `scores[item] + offsets[row]`."""
    _extend(order, scores, offsets, eligible, lists, zeros(len(scores), np.uint32))


@kernel
def _extend(
    order: Indices, scores: Floats, offsets: Floats, eligible: Eligible, lists: Lists, barred: Indices
) -> None:
    n = lists.items.shape[1]
    for row in range(len(lists.lengths)):
        length = lists.lengths[row]
        if length == n:
            continue
        for entry in span(eligible.banned.starts, row):
            barred[eligible.banned.columns[entry]] = 1
        for place in range(length):
            barred[lists.items[row, place]] = 1
        for item in order:
            if eligible.allowed[item] and not barred[item]:
                lists.items[row, length] = item
                lists.scores[row, length] = scores[item] + offsets[row]
                length += 1
                if length == n:
                    break
        lists.lengths[row] = length
        for entry in span(eligible.banned.starts, row):
            barred[eligible.banned.columns[entry]] = 0
        for place in range(length):
            barred[lists.items[row, place]] = 0

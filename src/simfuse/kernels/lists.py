"""Cutting scores to top-n lists, after the filters."""

from typing import Any, NamedTuple

import numpy as np

from simfuse.kernels.jit import Floats, Indices, Mask, Positions, Values, kernel
from simfuse.kernels.sparse import Sparse, span
from simfuse.kernels.top import Keys, index_of, key_buffer, score_of, select


class Eligible(NamedTuple):
    """What a batch of lists may hold: the `allowed` items, less each history's row of `banned`."""

    allowed: Mask
    banned: Sparse

    def take(self, rows: slice) -> "Eligible":
        return Eligible(self.allowed, self.banned.take(rows))


class Lists(NamedTuple):
    """A row for each history, best first. The first `lengths[row]` places of a row are filled."""

    items: Positions
    scores: Floats
    lengths: Positions

    def filled(self) -> Mask:
        return np.arange(self.items.shape[1]) < self.lengths[:, None]


def empty_lists(rows: int, n: int) -> Lists:
    return Lists(np.empty((rows, n), np.int32), np.empty((rows, n), np.float64), np.zeros(rows, np.int32))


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
    items = np.empty(scores.shape[1], np.uint32)
    for item in range(len(items)):
        items[item] = item
    for row in range(len(scores)):
        for item in range(len(items)):
            if not eligible.allowed[item]:
                scores[row, item] = np.nan
        for entry in span(eligible.banned.starts, row):
            scores[row, eligible.banned.columns[entry]] = np.nan
        write_list(keys, select(scores[row], items, len(items), -np.inf, n, keys), lists, row)


@kernel
def extend(order: Indices, scores: Floats, offsets: Floats, eligible: Eligible, lists: Lists) -> None:
    """Add eligible items to short lists in a fixed order, scored `scores[item] + offsets[row]`."""
    n = lists.items.shape[1]
    barred_from = np.zeros(len(scores), np.int32)  # holds row + 1, so it never needs clearing
    for row in range(len(lists.lengths)):
        length = lists.lengths[row]
        if length == n:
            continue
        for entry in span(eligible.banned.starts, row):
            barred_from[eligible.banned.columns[entry]] = row + 1
        for place in range(length):
            barred_from[lists.items[row, place]] = row + 1
        for item in order:
            if eligible.allowed[item] and barred_from[item] != row + 1:
                lists.items[row, length] = item
                lists.scores[row, length] = scores[item] + offsets[row]
                length += 1
                if length == n:
                    break
        lists.lengths[row] = length

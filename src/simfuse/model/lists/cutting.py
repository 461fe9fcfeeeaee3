"""From a ranked pool to a page of a list: variety, limits for each attribute, and the cut.

Each place depends only on the places above it, so pages join up and a shorter list is a prefix of a longer one.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from simfuse.methods.similar_items.user_index import UserIndex
from simfuse.model.lists.listed import Listed
from simfuse.runtime.executor import blocks_of, ceil_div

Draw = Callable[[slice, int], Listed]  # gives the pools of these rows, to this depth

_VARIED_AMONG = 50  # variety reorders the pool in runs of this many items
# About the least at which a variety of 0.5 removes two thirds of the monotonous lists, on validation data.
_COSINE_WEIGHT = 4 / 3
_DEPTH_FOR_LIMITS = 4  # times the places wanted, since limits pass over many items
_DEEPER = 8  # how much deeper each further pool is


class Limit(NamedTuple):
    values: Sequence[tuple[str, ...]]  # each item's values of the attribute
    most: int


class Cut(NamedTuple):
    first: int  # the places from `first` up to `stop` are wanted
    stop: int
    limits: Sequence[Limit] = ()
    variety: float = 0.0
    users: UserIndex | None = None  # for variety: items with the same users are alike


def cut_lists(draw: Draw, rows: slice, cut: Cut) -> Listed:
    """The lists of these rows. A pool is drawn again, deeper, if the limits leave too little of it."""
    if not (cut.limits or cut.variety) or rows.start == rows.stop:
        pools = draw(rows, cut.stop)
        return pools.between(cut.first, cut.stop) if cut.first else pools
    runs = ceil_div(cut.stop, _VARIED_AMONG) * (_DEPTH_FOR_LIMITS if cut.limits else 1)
    first_depth = runs * _VARIED_AMONG
    pools, lists = draw(rows, first_depth), []
    for row in range(rows.start, rows.stop):
        pool, depth = pools.row(row - rows.start), first_depth
        chosen = list(islice(_choices(pool, cut), cut.stop))
        while len(chosen) < cut.stop and len(pool.items) == depth:
            depth *= _DEEPER
            pool = draw(slice(row, row + 1), depth)
            chosen = list(islice(_choices(pool, cut), cut.stop))
        lists.append(pool.one_list(np.array(chosen[cut.first :], np.int64)))
    return Listed.join(lists)


class _ValueCounts:
    """How many of a list's items have each value."""

    def __init__(self, limit: Limit) -> None:
        self.values, self.most = limit
        self.counts: Counter[str] = Counter()
        self.full: set[str] = set()

    def add(self, item: int) -> None:
        for value in self.values[item]:
            self.counts[value] += 1
            if self.counts[value] == self.most:
                self.full.add(value)


def _choices(pool: Listed, cut: Cut) -> Iterator[int]:
    """The pool's entries in the order of the list, without those that a limit passes over."""
    tallies, items = [_ValueCounts(limit) for limit in cut.limits], pool.items.tolist()

    def has_room(entry: int) -> bool:
        for tally in tallies:  # noqa: SIM110  # `all` takes thrice as long, and a deep pool has thousands
            if not tally.full.isdisjoint(tally.values[items[entry]]):
                return False
        return True

    for run in blocks_of(len(items), _VARIED_AMONG):
        entries = filter(has_room, range(run.start, run.stop))  # lazily, since each choice takes up room
        for entry in _varied(pool, list(entries), cut, has_room) if cut.variety else entries:
            yield entry
            for tally in tallies:
                tally.add(items[entry])


def _varied(pool: Listed, entries: list[int], cut: Cut, has_room: Callable[[int], bool]) -> Iterator[int]:
    """By merit: (1 − variety) · an entry's relative score − variety · its likeness to the nearest one picked."""
    if not entries:
        return
    assert cut.users is not None
    # Each method's scores have a scale of their own, so these run from 1 for the first to 0 for the last.
    heights = pool.scores[entries] - pool.scores[entries[-1]]
    merits = (1 - cut.variety) * (heights / (heights[0] or 1.0))
    likeness = _COSINE_WEIGHT * cut.users.cosines(pool.items[entries])
    merits_beside = merits - cut.variety * likeness  # a row for each pick
    for _ in entries:
        best = merits.argmax()
        merits[best] = -np.inf
        if has_room(entries[best]):
            yield entries[best]
            merits = np.minimum(merits, merits_beside[best])

"""From a ranked pool to a page of a list: variety, limits for each attribute, and the cut.

Each place depends only on the places above it, so pages join up and a shorter list is a prefix of a longer one.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from simfuse.model.lists.listed import Listed
from simfuse.runtime.executor import ceil_div
from simfuse.runtime.jit import Floats, Positions, Values

Draw = Callable[[slice, int], Listed]  # gives the pools of these rows, to this depth
Cosines = Callable[[Positions], Values]  # gives the table of cosines among these items

_VARIED_AMONG = 50  # variety reorders the pool in runs of this many items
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
    cosines: Cosines | None = None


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
    for start in range(0, len(items), _VARIED_AMONG):
        entries = list(range(start, min(start + _VARIED_AMONG, len(items))))
        entries = _with_room(entries, items, tallies)
        picker = _VariedPicker(pool, entries, cut) if cut.variety and len(entries) > 1 else None
        while entries:
            entry = picker.pick(entries) if picker else entries[0]
            yield entry
            entries.remove(entry)
            for tally in tallies:
                tally.add(items[entry])
            entries = _with_room(entries, items, tallies)


def _with_room(entries: list[int], items: list[int], tallies: list[_ValueCounts]) -> list[int]:
    for tally in tallies:
        full, values = tally.full, tally.values
        if full:
            entries = [entry for entry in entries if full.isdisjoint(values[items[entry]])]
    return entries


class _VariedPicker:
    """An entry's merit is (1 − variety) · its relative score − variety · its greatest cosine to one picked."""

    def __init__(self, pool: Listed, entries: list[int], cut: Cut) -> None:
        assert cut.cosines is not None
        self._place = {entry: place for place, entry in enumerate(entries)}
        self._merits = (1 - cut.variety) * _relative_scores(pool.scores[entries])
        self._merits_beside = self._merits - cut.variety * cut.cosines(pool.items[entries])  # each pick

    def pick(self, entries: list[int]) -> int:
        merits = self._merits.tolist()
        best = max(entries, key=lambda entry: merits[self._place[entry]])
        self._merits = np.minimum(self._merits, self._merits_beside[self._place[best]])
        return best


def _relative_scores(scores: Floats) -> Floats:
    """From 1 for the first to 0 for the last, since each method's scores have a scale of their own."""
    heights = scores - scores[-1]
    return np.asarray(heights / (heights[0] or 1.0))

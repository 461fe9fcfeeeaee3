"""Pairs to predict, with the histories that they refer to."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.runtime.executor import blocks_by_cost
from simfuse.runtime.jit import Offsets, Positions, Values

Block = tuple[slice, slice]  # a run of histories, and their pairs

_BLOCK_WORK = 100_000  # in history entries
_WORK_PER_PAIR = _WORK_PER_HISTORY = 10


class PairBatch(NamedTuple):
    rated: Sparse
    fading: Values  # for each entry of `rated`
    own: Positions
    hidden: Positions
    pair_starts: Offsets  # where each history's pairs start
    items: Positions

    @property
    def rows(self) -> Offsets:
        """Each pair's history."""
        return np.repeat(np.arange(len(self.own)), np.diff(self.pair_starts))

    def blocks(self) -> list[Block]:
        starts, pairs = self.pair_starts, np.diff(self.pair_starts)
        costs = (self.rated.lengths() + _WORK_PER_HISTORY) * (pairs > 0) + _WORK_PER_PAIR * pairs
        runs = blocks_by_cost(costs, _BLOCK_WORK) or [slice(0, 0)]
        return [(rows, slice(starts[rows.start], starts[rows.stop])) for rows in runs]

    def take(self, rows: slice, pairs: slice) -> PairBatch:
        fading = self.fading[self.rated.entries(rows)[1]]
        starts = self.pair_starts[rows.start : rows.stop + 1].clip(pairs.start, pairs.stop) - pairs.start
        return PairBatch(
            self.rated.take(rows), fading, self.own[rows], self.hidden, starts, self.items[pairs]
        )


def pair_starts(rows: Positions, histories: int) -> Offsets:
    """From each pair's history, in ascending order."""
    return rows.searchsorted(np.arange(histories + 1, dtype=rows.dtype))

"""One assignment for everyone. Both people see the same score, so taking the best pairs first is stable."""

import numpy as np
import polars as pl

from simfuse.arrays.pairs import pair_off
from simfuse.errors import SimfuseError
from simfuse.matching.scale import NO, YES
from simfuse.matching.sides import Sides
from simfuse.runtime.executor import blocks_by_cost
from simfuse.runtime.jit import Positions
from simfuse.runtime.memory import require_memory

MOST_PAIRS = 50_000_000
_PAIRS_AT_ONCE = 4_000_000
_BYTES_PER_PAIR = 24


def assign(sides: Sides, excluded: pl.DataFrame) -> tuple[Positions, Positions]:
    """The pairs taken, as positions on the two sides. Every allowed pair is scored."""
    count = int(sides.reach.sum()) // (2 if sides.shared else 1)
    if count > MOST_PAIRS:
        raise SimfuseError(
            f"An assignment weighs at most {MOST_PAIRS:,} pairs, and these people make {count:,}: "
            "split them into smaller rounds, with a pool column in --groups."
        )
    require_memory(_BYTES_PER_PAIR * count, f"An assignment among {count:,} pairs")
    taking_part = present(sides, excluded)
    firsts, seconds, keys = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.uint64)
    size = 0
    for block in blocks_by_cost(sides.reach[taking_part], _PAIRS_AT_ONCE):
        people = taking_part[block]
        asked = sides.forward.people_at(people)
        rows, items = sides.candidates(asked, sides.rules(asked, excluded, include_seen=True), None)
        once = people[rows] < items if sides.shared else slice(None)
        pairs = sides.score(asked, rows[once], items[once])
        pairs = pairs.take((pairs.forward.verdicts != NO) & (pairs.backward.verdicts != NO))
        mutual = (pairs.forward.verdicts == YES) & (pairs.backward.verdicts == YES)
        place = slice(size, size := size + len(pairs.rows))
        firsts[place], seconds[place] = people[pairs.rows], pairs.items
        # One key orders by score, then a mutual yes first, then by id, and names the pair in its low half.
        merit = pairs.scores().view(np.uint32) << 1 | mutual
        keys[place] = (~merit).astype(np.uint64) << 32 | np.arange(place.start, size, dtype=np.uint64)
    keys[:size].sort()
    offset = 0 if sides.shared else len(sides.askers.capacity)
    room = np.append(sides.askers.capacity[:offset], sides.others.capacity)
    taken = np.zeros(count, bool)
    pair_off(keys[:size].astype(np.uint32), firsts, seconds[:size] + np.int32(offset), room, taken)
    return firsts[taken], seconds[taken]


def present(sides: Sides, excluded: pl.DataFrame) -> Positions:
    """The askers who are neither forgotten nor excluded outright."""
    if sides.shared:
        return np.flatnonzero(sides.available(excluded)).astype(np.int32)
    return np.setdiff1d(np.arange(len(sides.reach)), sides.forward.model.recent.hidden).astype(np.int32)

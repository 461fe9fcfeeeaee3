"""One assignment for everyone. Both people see the same score, so taking the best pairs first is stable."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.errors import SimfuseError, option
from simfuse.matching.groups import LEFT_OUT, Places
from simfuse.matching.scale import NO
from simfuse.matching.sides import Sides
from simfuse.runtime.executor import blocks_by_cost
from simfuse.runtime.jit import Indices, Mask, Offsets, Positions, kernel
from simfuse.runtime.memory import require_memory

MOST_PAIRS = 50_000_000
_PAIRS_AT_ONCE = 4_000_000
_BYTES_PER_PAIR = 24


class _Pairing(NamedTuple):
    """People are numbered through both sides: the users, and then the others if they have ids of their own."""

    firsts: Positions  # the pairs taken, as positions on the two sides
    seconds: Positions
    allowed: Offsets  # for each person, how many the groups and exclusions let them meet
    willing: Offsets  # and in how many of those pairs neither said no


def assign(sides: Sides) -> pl.DataFrame:
    """A row for each pair, and then one for each person who is left over, with `why`."""
    ratings, available = sides.forward.model.ratings, np.flatnonzero(sides.available())
    taking_part = available
    if not sides.shared:
        taking_part = np.setdiff1d(np.arange(len(ratings.users)), sides.forward.model.recent.hidden)
    found = _best_pairs_first(sides, taking_part.astype(np.int32))
    firsts, seconds = found.firsts, found.seconds
    if sides.shared:  # the group that the file names first goes in the first column
        turned = sides.users.group[firsts] > sides.users.group[seconds]
        firsts, seconds = np.where(turned, seconds, firsts), np.where(turned, firsts, seconds)
    paired, rows = np.unique(firsts, return_inverse=True)
    asked = sides.forward.people_at(paired)
    pairs = sides.score(asked, rows.astype(np.int32), seconds)
    frames = [
        pairs.take(np.lexsort((seconds, -pairs.scores(), firsts))).frame(asked.ids, ratings.items.values)
    ]
    left = np.setdiff1d(taking_part, np.append(firsts, seconds) if sides.shared else firsts)
    frames.append(pl.DataFrame([ratings.users.take(left, "user"), _why(found, sides.users, left, 0)]))
    if not sides.shared:
        left = np.setdiff1d(available, seconds)
        why = _why(found, sides.others, left, len(ratings.users))
        frames.append(pl.DataFrame([ratings.items.take(left, "item"), why]))
    return pl.concat(frames, how="diagonal")


def _best_pairs_first(sides: Sides, taking_part: Positions) -> _Pairing:
    """Every allowed pair is scored."""
    count = int(sides.reach.sum()) // (2 if sides.shared else 1)
    if count > MOST_PAIRS:
        raise SimfuseError(
            f"An assignment weighs at most {MOST_PAIRS:,} pairs, and these people make {count:,}: "
            f"split them into smaller rounds, with a pool column in {option('groups')}."
        )
    require_memory(_BYTES_PER_PAIR * count, f"An assignment among {count:,} pairs")
    offset = 0 if sides.shared else len(sides.reach)
    room = np.append(sides.users.capacity[:offset], sides.others.capacity)

    def pairs_of_each(firsts: Positions, seconds: Positions) -> Offsets:
        return np.bincount(firsts, minlength=len(room)) + np.bincount(seconds + offset, minlength=len(room))

    firsts, seconds, keys = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.uint64)
    allowed, size = np.zeros(len(room), np.int64), 0
    for block in blocks_by_cost(sides.reach[taking_part], _PAIRS_AT_ONCE):
        people = taking_part[block]
        asked = sides.forward.people_at(people)
        rows, items = sides.candidates(asked, sides.rules(asked, include_seen=True), None)
        once = people[rows] < items if sides.shared else slice(None)
        pairs = sides.score(asked, rows[once], items[once])
        allowed += pairs_of_each(people[pairs.rows], pairs.items)
        pairs = pairs.take((pairs.forward.verdicts != NO) & (pairs.backward.verdicts != NO))
        place = slice(size, size + len(pairs.rows))
        firsts[place], seconds[place] = people[pairs.rows], pairs.items
        # One key orders by score, then a mutual yes first, then by id, and names the pair in its low half.
        merit = pairs.scores().view(np.uint32) << 1 | pairs.mutual()
        keys[place] = (~merit).astype(np.uint64) << 32 | np.arange(place.start, place.stop, dtype=np.uint64)
        size = place.stop
    firsts, seconds, keys = firsts[:size], seconds[:size], keys[:size]
    keys.sort()
    taken = np.zeros(size, bool)
    _pair_off(keys.astype(np.uint32), firsts, seconds + np.int32(offset), room, taken)
    return _Pairing(firsts[taken], seconds[taken], allowed, pairs_of_each(firsts, seconds))


def _why(found: _Pairing, places: Places, people: NDArray[np.integer], offset: int) -> pl.Series:
    """Why each of these people is left over. They are of one side, whose numbers start at `offset`."""
    reasons = {
        "the groups file does not list them": places.pool[people] == LEFT_OUT,
        "their capacity is 0": places.capacity[people] == 0,
        "the groups and exclusions leave nobody for them to meet": found.allowed[people + offset] == 0,
        "with everyone whom they may meet, one of the two said no": found.willing[people + offset] == 0,
    }
    # Had anyone open to them had room left, the pair would have been taken.
    otherwise = "everyone open to them is full, with pairs that score at least as high"
    return pl.Series("why", np.select(list(reasons.values()), list(reasons), otherwise), pl.String)


@kernel
def _pair_off(order: Indices, first: Positions, second: Positions, room: Positions, taken: Mask) -> None:
    """Go through the pairs in order, and take each whose two people both still have room."""
    for pair in order:
        if room[first[pair]] > 0 and room[second[pair]] > 0:
            room[first[pair]] -= 1
            room[second[pair]] -= 1
            taken[pair] = True

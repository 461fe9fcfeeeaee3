"""Which events stand, once hides, unhides and returns have had their say."""

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.event_kinds import UNHIDE, Kinds, is_hide_or_unhide, is_negative, is_return
from simfuse.runtime.jit import Floats, Mask


def standing(events: Sparse, times: Floats | None, kinds: Kinds, explicit: bool) -> tuple[Mask, Mask]:
    """For each event: whether its pair is hidden, and whether it counts towards its pair's cell.

    A pair is hidden if a hide is the latest of its hides and unhides. Then it has no cell, unless it was
    rated with that hide or after it.
    """
    pairs = pair_numbers(events)
    switches = np.flatnonzero(is_hide_or_unhide(kinds))
    deciding = np.full(len(pairs), -1)
    latest = latest_of_each(switches, pairs, times)
    deciding[pairs[latest]] = latest
    deciding = deciding[pairs]
    hidden = (deciding >= 0) & (kinds[deciding] != UNHIDE)
    if not explicit:
        return hidden, ~hidden
    since = np.arange(len(pairs)) >= deciding
    if times is not None:
        times = np.nan_to_num(times, nan=-np.inf)
        since = np.where(times == times[deciding], since, times > times[deciding])
    returned = np.isin(pairs, pairs[is_return(kinds)])
    chosen = ~(hidden | returned | is_negative(kinds))
    return hidden, np.where(np.isnan(events.values), chosen, ~hidden | since)


def pair_numbers(events: Sparse) -> NDArray[np.int64]:
    """A number for each event, which the events of one user and item share. It starts at 0 and never falls."""
    begins = np.zeros(len(events.columns) + 1, np.bool_)
    begins[1:-1] = events.columns[1:] != events.columns[:-1]
    begins[events.starts] = True
    return np.cumsum(begins[:-1], dtype=np.int64) - 1


def latest_of_each(
    chosen: NDArray[np.intp], pairs: NDArray[np.int64], times: Floats | None
) -> NDArray[np.intp]:
    """Of these events, each pair's latest. An event without a time is the oldest, and of equals the last wins."""
    if times is not None:
        chosen = chosen[np.lexsort((np.nan_to_num(times[chosen], nan=-np.inf), pairs[chosen]))]
    return chosen.compress(np.diff(pairs[chosen], append=-1) != 0)

"""Merging a pair's repeated events into one cell."""

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.runtime.jit import Floats, kernel

# What rounding leaves of purchases that their returns cancel, as a share of all that moved.
_CANCELLED = 1e-6


def merge(events: Sparse, times: Floats | None, add_up: bool) -> Sparse:
    """One cell a pair: the sum of its events if that is positive, or else its latest rating.

    An unrated event (NaN) never replaces a rating. Returns `events` itself when nothing changes.
    """
    if count_repeats(events) == 0 and (not add_up or events.values.min(initial=1) > 0):
        return events
    cells = Sparse(
        np.zeros_like(events.starts),
        np.empty_like(events.columns),
        np.empty_like(events.values),
        events.width,
    )
    size = _merge(events, np.empty(0) if times is None else times, add_up, cells)
    return Sparse(cells.starts, cells.columns[:size].copy(), cells.values[:size].copy(), events.width)


@kernel
def count_repeats(events: Sparse) -> int:
    """How many events have the same user and item as the one before."""
    repeats = 0
    for row in range(len(events.starts) - 1):
        for entry in range(events.starts[row] + 1, events.starts[row + 1]):
            repeats += events.columns[np.uint64(entry)] == events.columns[np.uint64(entry - 1)]
    return repeats


@kernel
def _merge(events: Sparse, times: Floats, add_up: bool, cells: Sparse) -> int:
    size = 0
    for row in range(len(events.starts) - 1):
        entry, end = events.starts[row], events.starts[row + 1]
        while entry < end:
            column = events.columns[entry]
            total, moved, rating, latest = 0.0, 0.0, np.nan, -np.inf
            while entry < end and events.columns[entry] == column:
                value = events.values[entry]
                time = times[entry] if len(times) and not np.isnan(times[entry]) else -np.inf
                total += value
                moved += abs(value)
                if time >= latest and not np.isnan(value):
                    rating, latest = value, time
                entry += 1
            if not add_up or total > _CANCELLED * moved:
                cells.columns[size] = column
                cells.values[size] = total if add_up else rating
                size += 1
        cells.starts[row + 1] = size
    return size

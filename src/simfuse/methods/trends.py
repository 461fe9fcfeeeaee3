"""What is popular now. An event's age is the share of all events that came later, so it needs no unit."""

import numpy as np

from simfuse.data.interactions import Interactions
from simfuse.runtime.jit import Floats

_HALF_LIFE = 0.05  # of all events


def trending_shares(interactions: Interactions, half_life: float = _HALF_LIFE) -> Floats:
    """Each item's share of the events, where an event's weight halves with each half-life of its age."""
    events, times = interactions.events, interactions.times
    assert times is not None
    counted = np.isfinite(times) & (interactions.explicit | (events.values > 0))
    times = times[counted]
    ages = 1 - np.sort(times).searchsorted(times, "right") / max(len(times), 1)
    totals = np.bincount(events.columns[counted], np.exp2(-ages / half_life), events.width)
    return np.asarray(totals / (totals.sum() or 1), np.float64)

"""What is popular now. An event's age is the share of all events that came later, so it needs no unit."""

import numpy as np

from simfuse.data.interactions import Interactions
from simfuse.data.ratings import Ratings
from simfuse.runtime.jit import Floats, Indices

_HALF_LIFE = 0.05  # of all events
_MOMENTS = 2048
_NEARLY_ALL = 0.9
_FEWEST_TO_TELL, _LEAST_LIFT = 2000, 1.1  # events, and a ratio


def trending_shares(interactions: Interactions, half_life: float = _HALF_LIFE) -> Floats:
    """Each item's share of the events, where an event's weight halves with each half-life of its age."""
    events, times = interactions.events, interactions.times
    assert times is not None
    counted = np.isfinite(times) & (interactions.explicit | (events.values > 0))
    totals = np.bincount(events.columns[counted], np.exp2(-ages(times[counted]) / half_life), events.width)
    return np.asarray(totals / (totals.sum() or 1), np.float64)


def ages(times: Floats) -> Floats:
    """The share of these times that is later than each."""
    return ages_among(_moments(times), times)


def ages_among(moments: Floats, times: Floats) -> Floats:
    """The share of the training events that is later than each time. Without `moments`, all are 1."""
    return np.asarray(1 - moments.searchsorted(times, "right") / max(len(moments), 1))


def moments_of(ratings: Ratings) -> Floats:
    """Evenly spaced quantiles of the events' times, or none if users share no clock."""
    times = ratings.interactions.times
    return (
        _moments(times[np.isfinite(times)]) if times is not None and share_a_clock(ratings) else np.empty(0)
    )


def share_a_clock(ratings: Ratings) -> bool:
    """Whether one user's times can be compared with another's, which a trend needs.

    Dates can. A mere order cannot if it starts afresh for each user. If it numbers one user's rows after
    another's, the file may be sorted by time or by user, and only the data can tell.
    """
    events, times = ratings.interactions.events, ratings.interactions.times
    if times is None or not np.isfinite(times).any():
        return False
    if ratings.schema.dated:
        return True
    starts = events.starts[:-1][events.lengths() > 0]
    first, last = np.fmin.reduceat(times, starts), np.fmax.reduceat(times, starts)
    first, last = np.sort(first[last > first]), np.sort(last[last > first])
    if len(first) < 2:
        return True
    if np.mean(first == first[0]) >= _NEARLY_ALL:
        return False
    one_after_another = np.mean(last[:-1] < first[1:]) >= _NEARLY_ALL
    return not one_after_another or _trends_last(events.columns, times, events.width)


def _trends_last(items: Indices, times: Floats, width: int) -> bool:
    """Whether what stood out in the second-last tenth of the events also stands out in the last."""
    start, end = np.nanquantile(times, [0.8, 0.9])
    before, lately = (
        np.bincount(items[marked], minlength=width)
        for marked in (times <= end, (start < times) & (times <= end))
    )
    last = items[times > end]
    last = last[before[last] > 0]
    if len(last) < _FEWEST_TO_TELL:
        return False
    return bool(np.mean(lately[last] / before[last]) > _LEAST_LIFT * lately.sum() / before.sum())


def _moments(times: Floats) -> Floats:
    """The middles of equal shares of the times, so that a few mistyped dates are not among them."""
    count = min(len(times), _MOMENTS)
    return np.sort(times)[((np.arange(count) + 0.5) * len(times) / max(count, 1)).astype(np.int64)]

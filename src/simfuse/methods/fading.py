"""Lets old events fade: an event's weight halves with each half-life of its age."""

import re
import time

import numpy as np

from simfuse.arrays.cell_weights import pool
from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Interactions
from simfuse.errors import SimfuseError, option
from simfuse.methods.base import Learned
from simfuse.runtime.jit import Values

_DAY = 86_400.0
_UNITS = {"s": 1.0, "min": 60.0, "h": 3600.0, "d": _DAY, "w": 7 * _DAY, "mo": 30 * _DAY, "y": 365 * _DAY}
_MOST_HALVINGS = 20  # so that products of weights stay within float32
_SUSPECT_SHARE = 0.01


def seconds_of(half_life: str | None) -> float | None:
    """A duration such as "90d", in seconds."""
    if half_life is None:
        return None
    parts = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([a-z]+)", str(half_life).strip().lower())
    if not parts or parts[2] not in _UNITS or float(parts[1]) == 0:
        raise SimfuseError(
            f"half_life must be a positive number and a unit ({', '.join(_UNITS)}), "
            f"such as 90d, not {half_life!r}."
        )
    return float(parts[1]) * _UNITS[parts[2]]


def learn_clock(training: Interactions, half_life: float | None) -> Learned:
    """`half_life` in seconds (0 when nothing fades) and `now`, the moment that ages count back from.

    That is the latest event, unless a gap of over a half-life cuts off the last 1%: those may be mistyped.
    So is any time from `mistyped_from` on, which had not yet come when the model was fitted.
    """
    if half_life is None:
        return {"half_life": 0.0, "now": 0.0, "mistyped_from": np.inf}
    times = np.empty(0) if training.times is None else training.times[np.isfinite(training.times)]
    if len(times) == 0:
        raise SimfuseError(
            "A half-life needs the time of each event, and this data has none: "
            f"name the column with {option('time_col')}, or leave out {option('half_life')}."
        )
    trusted = int((1 - _SUSPECT_SHARE) * (len(times) - 1))
    times.partition(trusted)
    latest = np.sort(times[trusted:])
    gaps = np.flatnonzero(np.diff(latest) > half_life)
    now = float(latest[gaps[0] if len(gaps) else -1])
    mistyped = latest[latest > max(now, time.time() + _DAY)]
    return {"half_life": half_life, "now": now, "mistyped_from": float(mistyped.min(initial=np.inf))}


def event_fading(clock: Learned, interactions: Interactions) -> Values:
    """A weight in (0, 1] for each event. One with no time weighs 1.

    For someone with events later than `now`, such as live ones, ages count back from their own latest.
    """
    if not clock["half_life"] or interactions.times is None:
        return np.ones(len(interactions.events.columns), np.float32)
    times, now = interactions.times, clock["now"]
    later = np.flatnonzero(times > now)
    later = later[times[later] < clock["mistyped_from"]]
    if len(later):
        latest = np.full(len(interactions), now)
        np.maximum.at(latest, interactions.events.starts.searchsorted(later, "right") - 1, times[later])
        now = np.repeat(latest, interactions.events.lengths())
    halvings = np.fmax((now - times) / clock["half_life"], 0)
    return np.asarray(np.exp2(-np.minimum(halvings, _MOST_HALVINGS), dtype=np.float32))


def cell_fading(clock: Learned, interactions: Interactions, cells: Sparse) -> Values:
    """The weight of the latest event in each of `cells`: `interactions.cells` or `interactions.rated`."""
    if not clock["half_life"] or interactions.times is None:
        return np.ones(len(cells.columns), np.float32)
    weights = event_fading(clock, interactions)
    if not interactions.explicit:
        weights[interactions.events.values <= 0] = 0  # a return does not renew a purchase
    return pool(interactions.events, weights, cells, False)

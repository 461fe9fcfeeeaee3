"""How a user was rating at about a given time: people are generous, or harsh, for a sitting or a season."""

import numpy as np

from simfuse.arrays.sparse import span
from simfuse.data.interactions import Interactions
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.pair_batch import PairBatch
from simfuse.methods.learned_ratings.residuals import residuals_of
from simfuse.runtime.jit import Floats, Values, summing_kernel

# These and the shape of the weights were chosen on ratings held out from two MovieLens training sets.
TIME_SCALES = (3.0, 30.0, 600.0, 86_400.0, 60 * 86_400.0)  # in seconds
DAMPING = 3.0  # ratings with no residual, at the very time asked about

MEAN, CERTAINTY = range(2)

_NARROWEST = 0.25  # of the interval without a time
_PENALTY = 30.0
_LEAST_GAIN = 25.0  # in error variances; chance alone gains about one for each time scale


def rating_times(interactions: Interactions) -> Floats:
    """The time of each entry of `interactions.rated`, or NaN."""
    events, rated, times = interactions.events, interactions.rated, interactions.times
    assert times is not None
    if len(rated.columns) == len(events.columns):
        return times
    event_keys, keys = (side.rows().astype(np.int64) * side.width + side.columns for side in (events, rated))
    counted = np.isin(event_keys, keys) & ~np.isnan(events.values)
    latest = np.full(len(keys), np.nan)
    np.fmax.at(latest, keys.searchsorted(event_keys[counted]), times[counted])
    return latest


def nearby_residuals(tables: Learned, batch: PairBatch, rated_at: Floats, asked_at: Floats) -> Floats:
    """Pairs × (MEAN, CERTAINTY) × time scales, which are zeros for a pair without a time.

    MEAN is the user's damped mean residual near the pair's time, in units. CERTAINTY, from 0 to 1, is the
    share of that mean's weight that is not damping.
    """
    residuals = residuals_of(batch.rated, batch.fading, tables["biases"], tables["unit"])
    nearby = np.zeros((len(asked_at), 2, len(TIME_SCALES)))
    _nearby_means(batch, residuals.z.values, rated_at, asked_at, nearby)
    nearby[:, MEAN] *= residuals.spreads[batch.rows, None]
    return nearby


def learn_time_weights(nearby: Floats, errors: Floats) -> Floats:
    """Two rows: how the means move a prediction, and how the certainties change the size of its error.

    Both are zeros unless the means explain more of the held-out errors than chance would.
    """
    shifts = _ridge(nearby[:, MEAN], errors)
    left = errors - nearby[:, MEAN] @ shifts
    if (errors @ errors - left @ left) * len(errors) <= _LEAST_GAIN * (errors @ errors):
        return np.zeros((2, len(TIME_SCALES)))
    growth = (np.abs(left) - np.abs(errors)) / np.abs(errors).mean()
    return np.array([shifts, _ridge(nearby[:, CERTAINTY], growth)])


def weigh_nearby(weights: Floats, nearby: Floats, unit: float) -> Floats:
    """Two rows: what to add to each prediction, and what to multiply its interval's width by."""
    shifts, growth = np.einsum("pks,ks->kp", nearby, weights)
    return np.array([unit * shifts, np.clip(1 + growth, _NARROWEST, 1)])


def _ridge(features: Floats, wanted: Floats) -> Floats:
    penalised = features.T @ features + _PENALTY * np.eye(features.shape[1])
    return np.asarray(np.linalg.solve(penalised, wanted @ features), np.float64)


@summing_kernel
def _nearby_means(
    batch: PairBatch, residuals: Values, rated_at: Floats, asked_at: Floats, nearby: Floats
) -> None:
    """A rating weighs 1 / (1 + its distance in time / the scale). The pair's own rating has no weight."""
    for row in range(len(batch.own)):
        for pair in span(batch.pair_starts, row):
            for scale in range(len(TIME_SCALES)):
                total, support, rate = 0.0, DAMPING, 1 / TIME_SCALES[scale]
                for entry in span(batch.rated.starts, row):
                    distance = abs(rated_at[entry] - asked_at[pair]) * rate
                    counts = (batch.rated.columns[entry] != batch.items[pair]) & (not np.isnan(distance))
                    weight = 1 / (1 + distance) if counts else 0.0
                    total += weight * residuals[entry]
                    support += weight
                nearby[pair, MEAN, scale] = total / support
                nearby[pair, CERTAINTY, scale] = 1 - DAMPING / support

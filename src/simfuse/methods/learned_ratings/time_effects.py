"""How a user was rating at about a given time: people are generous, or harsh, for a sitting or a season."""

import numpy as np

from simfuse.arrays.sparse import span
from simfuse.data.interactions import Interactions
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.pair_batch import PairBatch
from simfuse.methods.learned_ratings.residuals import residuals_of
from simfuse.runtime.jit import Floats, Values, summing_kernel

TIME_SCALES = (3.0, 30.0, 600.0, 86_400.0, 60 * 86_400.0)  # in seconds
DAMPING = 2.0  # ratings with no residual, at the very time asked about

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
    """Pairs × time scales: the user's damped mean residual near the pair's time, in units. 0 without a time."""
    residuals = residuals_of(batch.rated, batch.fading, tables["biases"], tables["unit"])
    means = np.zeros((len(asked_at), len(TIME_SCALES)))
    _nearby_means(batch, residuals.z.values, rated_at, asked_at, means)
    return np.asarray(means * residuals.spreads[batch.rows, None])


def learn_time_weights(nearby: Floats, errors: Floats) -> Floats:
    """Ridge regression of held-out errors on `nearby_residuals`. Zeros, unless it helps more than chance would."""
    moments = errors @ nearby
    weights = np.linalg.solve(nearby.T @ nearby + _PENALTY * np.eye(len(TIME_SCALES)), moments)
    helps = weights @ moments * len(errors) > _LEAST_GAIN * (errors @ errors)
    return np.asarray(weights * helps, np.float64)


@summing_kernel
def _nearby_means(
    batch: PairBatch, residuals: Values, rated_at: Floats, asked_at: Floats, means: Floats
) -> None:
    """A rating weighs 1 / (1 + (its distance in time / the scale)²). The pair's own rating has no weight."""
    for row in range(len(batch.own)):
        for pair in span(batch.pair_starts, row):
            for scale in range(len(TIME_SCALES)):
                total, support, rate = 0.0, DAMPING, 1 / TIME_SCALES[scale]
                for entry in span(batch.rated.starts, row):
                    distance = (rated_at[entry] - asked_at[pair]) * rate
                    counts = (batch.rated.columns[entry] != batch.items[pair]) & (not np.isnan(distance))
                    weight = 1 / (1 + distance * distance) if counts else 0.0
                    total += weight * residuals[entry]
                    support += weight
                means[pair, scale] = total / support

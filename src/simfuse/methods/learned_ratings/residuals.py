"""What is left of ratings once the biases are taken out."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.methods.base import Learned
from simfuse.runtime.jit import Floats, Values, kernel


class Residuals(NamedTuple):
    z: Sparse  # (r − μ − b_u − b_i) / (unit × the row's spread)
    biases: Floats  # b_u for each row
    spreads: Floats  # of each row, in units


class _Centre(NamedTuple):
    """What residuals are measured from."""

    mean: float
    item_biases: Floats
    previous_item_biases: Floats  # those that a user's bias is measured against
    damping: float
    unit: float  # the spread of all residuals


def residuals_of(rated: Sparse, fading: Values, biases: Learned, unit: float) -> Residuals:
    centre = _Centre(biases["mean"], biases["item"], biases["previous_item"], biases["damping"], unit)
    z, row_biases, spreads = np.empty_like(rated.values), np.empty(rated.height), np.empty(rated.height)
    _standardise(rated, fading, centre, z, row_biases, spreads)
    return Residuals(Sparse(rated.starts, rated.columns, z, rated.width), row_biases, spreads)


def from_latest(rated: Sparse, fading: Values) -> Values:
    """Fading counted back from each row's latest rating, so that someone who was away keeps their taste."""
    lengths = rated.lengths()
    latest = np.maximum.reduceat(fading, rated.starts[:-1][lengths > 0])
    return np.asarray(fading / np.repeat(latest, lengths[lengths > 0]))


@kernel
def _standardise(
    rated: Sparse, fading: Values, centre: _Centre, residuals: Values, biases: Floats, spreads: Floats
) -> None:
    for row in range(len(biases)):
        total, weight = 0.0, centre.damping
        for entry in span(rated.starts, row):
            expected = centre.mean + centre.previous_item_biases[rated.columns[entry]]
            total += fading[entry] * (rated.values[entry] - expected)
            weight += fading[entry]
        biases[row] = total / weight
        squares = centre.damping
        for entry in span(rated.starts, row):
            expected = centre.mean + biases[row] + centre.item_biases[rated.columns[entry]]
            residual = (rated.values[entry] - expected) / centre.unit
            residuals[entry] = residual
            squares += fading[entry] * residual * residual
        spreads[row] = np.sqrt(squares / weight)
        for entry in span(rated.starts, row):
            residuals[entry] /= spreads[row]

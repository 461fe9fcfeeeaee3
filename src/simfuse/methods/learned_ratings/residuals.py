"""What is left of ratings once the biases are taken out, by user and in a bounded index by item."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.runtime.jit import Floats, Values, kernel


class Centre(NamedTuple):
    """What residuals are measured from."""

    mean: float
    item_biases: Floats
    previous_item_biases: Floats  # those that a user's bias is measured against
    damping: float
    unit: float  # the spread of all residuals


@kernel
def standardise(
    rated: Sparse, fading: Values, centre: Centre, residuals: Values, biases: Floats, spreads: Floats
) -> None:
    """Fill in each row's bias b_u, its spread in units, and (r − μ − b_u − b_i) / (unit × spread)."""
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

"""Centring and norms, the two steps before a similarity."""

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.runtime.jit import Floats, Values, kernel

# A difference this small beside the rating is rounding, and must not become a similarity.
_RESIDUE = 1e-6


@kernel
def centred_values(matrix: Sparse, row_centres: Floats, column_centres: Floats) -> Values:
    """Each value less the centres of its row and its column."""
    values = np.empty(len(matrix.values), np.float32)
    for row in range(len(matrix.starts) - 1):
        for entry in span(matrix.starts, row):
            value = matrix.values[entry]
            deviation = value - row_centres[row] - column_centres[matrix.columns[entry]]
            values[entry] = deviation if abs(deviation) > _RESIDUE * abs(value) else 0.0
    return values


@kernel
def inverse_norms(matrix: Sparse) -> Floats:
    """One over the length of each row; 0 for a row of zeros."""
    inverses = np.zeros(len(matrix.starts) - 1, np.float64)
    for row in range(len(inverses)):
        squares = 0.0
        for entry in span(matrix.starts, row):
            value = np.float64(matrix.values[entry])
            squares += value * value
        if squares > 0:
            inverses[row] = 1 / np.sqrt(squares)
    return inverses

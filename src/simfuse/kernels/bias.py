"""The damped sums behind μ + b_u + b_i."""

import numpy as np

from simfuse.kernels.jit import Floats, kernel
from simfuse.kernels.sparse import Sparse, span


@kernel
def row_biases(
    matrix: Sparse, mean: float, column_biases: Floats, damping: float, column_sums: Floats
) -> Floats:
    """Σ(r − mean − column bias) / (n + damping) for each row; 0 for an empty one.

    If there are `column_sums`, each gains its rows' biases, so that the other half of a pass needs no transpose.
    """
    biases = np.zeros(len(matrix.starts) - 1, np.float64)
    for row in range(len(biases)):
        count = matrix.starts[row + 1] - matrix.starts[row]
        total = 0.0
        for entry in span(matrix.starts, row):
            total += matrix.values[entry] - column_biases[matrix.columns[entry]]
        bias = biases[row] = (total - count * mean) / (count + damping) if count else 0.0
        if len(column_sums):
            for entry in span(matrix.starts, row):
                column_sums[matrix.columns[entry]] += bias
    return biases

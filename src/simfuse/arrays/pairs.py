"""Looking up pairs in a sparse matrix."""

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.runtime.jit import Positions, Values, kernel


@kernel
def values_at(matrix: Sparse, rows: Positions, columns: Positions) -> Values:
    """Each pair's value in a matrix with sorted rows, or NaN if it has none."""
    values = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        low, end = matrix.starts[rows[pair]], matrix.starts[rows[pair] + 1]
        high = end
        while low < high:
            middle = (low + high) >> 1
            if matrix.columns[middle] < columns[pair]:
                low = middle + 1
            else:
                high = middle
        values[pair] = matrix.values[low] if low < end and matrix.columns[low] == columns[pair] else np.nan
    return values

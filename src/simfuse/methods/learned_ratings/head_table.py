"""K, the similarity of the most rated items, as a dense table.

K = 0.5 c + 1.5 o + 5 c o, where c is the shrunk cosine of two items' residuals (their agreement), and o is the
cosine of who rated them (their overlap). The three weights were chosen on held-out ratings.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.product import column_products
from simfuse.arrays.sparse import Sparse
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Floats, Indices, Positions, Values, kernel

LARGEST_HEAD = 4096
TABLE_STEP = np.float32(2.0**-11)  # what one step of the 16-bit table is worth
SHRINKAGE = 40.0  # ratings' worth added to an item's norm, so that a rare item's agreement is small

_AGREEMENT_WEIGHT, _OVERLAP_WEIGHT, _PRODUCT_WEIGHT = 0.5, 1.5, 5.0
LARGEST_K = _AGREEMENT_WEIGHT + _OVERLAP_WEIGHT + _PRODUCT_WEIGHT
_TABLE_CELLS_PER_RATING = 32
_ROWS_IN_CACHE = 32


class HeadTable(NamedTuple):
    head: Indices  # the items of the table, the most rated first
    slots: Positions  # each item's row of the table, or -1
    table: NDArray[np.int16]


def k_of(agreement: Any, overlap: Any) -> Any:
    return _AGREEMENT_WEIGHT * agreement + _OVERLAP_WEIGHT * overlap + _PRODUCT_WEIGHT * agreement * overlap


compiled_k = kernel(k_of)


def head_size(rated: Sparse) -> int:
    """How many of the most rated items the table covers."""
    return min(rated.width, LARGEST_HEAD, int(np.sqrt(_TABLE_CELLS_PER_RATING * len(rated.values))))


def learn_head_table(
    residuals: Sparse, weights: Values, head: Indices, counts: Floats, squares: Floats
) -> HeadTable:
    """`counts` and `squares` are each item's weighted sums of 1 and z²."""
    slots = np.full(residuals.width, -1, np.int32)
    slots[head] = np.arange(len(head))
    inside = (slots >= 0)[residuals.columns]
    kept, roots = residuals.where(inside), np.sqrt(weights[inside])
    kept = Sparse(kept.starts, slots.astype(np.uint32)[kept.columns], kept.values * roots, len(head))
    agreement = column_products(kept, 1 / np.sqrt(squares[head] + SHRINKAGE))
    overlap = column_products(kept.with_values(roots), 1 / np.sqrt(counts[head] + 1))
    table = np.empty(overlap.shape, np.int16)
    for rows in blocks_of(len(head), _ROWS_IN_CACHE):
        table[rows] = np.rint(k_of(agreement[rows], overlap[rows]) / TABLE_STEP)
    return HeadTable(head, slots, table)

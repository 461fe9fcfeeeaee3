"""Every similarity is this one sparse product, with another weighting.

The left side has a row for each query, and the right side a column for each candidate. For the similarity of
items they are items × users and users × items; for users, the other way round.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.product_kernel import (
    CHANNELS,
    EVERY_COLUMN,
    JACCARD,
    SCALED,
    Channels,
    Summed,
    multiply,
    sum_panel,
)
from simfuse.arrays.sparse import Sparse, empty, span, starts_of
from simfuse.arrays.vectors import LANES
from simfuse.runtime.executor import blocks_by_cost, map_blocks
from simfuse.runtime.jit import Floats, Offsets, Positions, Values, kernel
from simfuse.runtime.scratch import zeros

_BLOCK_WORK = 8e6
_WORK_PER_ROW = 2000
_NO_SPARSE, _NO_LANES = empty(0, 0), np.empty(0, np.int32)


class Side(NamedTuple):
    matrix: Sparse
    scale: Floats  # one for each row on the left, and for each column on the right

    def take(self, rows: slice | NDArray[Any]) -> Side:
        """These rows of a left side."""
        return Side(self.matrix.take(rows), self.scale[rows])


class Formula(NamedTuple):
    kind: int = SCALED
    shrinkage: float = 0.0  # multiplies by n / (n + shrinkage)
    min_overlap: int = 1
    above: float = 0.0  # only products above this, which is not negative, are kept
    noisy_bits: int = 0  # how many of a float32's last bits to round off, so that rounding splits no tie


class Product(NamedTuple):
    """A product to be taken. Row r leaves out column `own[r]`, and every row the `hidden` columns."""

    left: Side
    right: Side
    formula: Formula
    own: Positions
    hidden: Positions = np.empty(0, np.int32)
    right_columns: Sparse = _NO_SPARSE  # the right matrix transposed, which panels need

    def take(self, rows: slice | NDArray[Any]) -> Product:
        return Product(self.left.take(rows), self.right, self.formula, self.own[rows], *self[4:])

    def costs(self) -> Offsets:
        """The multiplications that each row takes."""
        return _costs(self.left.matrix, self.right.matrix.starts)

    def planned(self, other_costs: Any = 0) -> tuple[Product, list[slice]]:
        """The product, made ready for panels if its rows are dense enough to gain, and its blocks."""
        costs, panel = self.costs(), _panel_cost(self.right.matrix)
        if self.formula.kind not in (SCALED, JACCARD) or costs.sum() < panel * max(len(costs) / LANES / 3, 2):
            return self, blocks_by_cost(costs + other_costs + _WORK_PER_ROW, _BLOCK_WORK)
        heavy = costs * LANES > panel
        rest = np.where(heavy, 0, costs) + other_costs + _WORK_PER_ROW
        firsts = {block.start for block in blocks_by_cost(rest, max(_BLOCK_WORK, LANES * rest.mean()) * 4)}
        edges = sorted({*firsts, *np.flatnonzero(heavy)[LANES::LANES].tolist(), len(costs)})
        flipped = self.right_columns if self.right_columns.height else self.right.matrix.transposed()
        return self._replace(right_columns=flipped), [slice(*pair) for pair in pairwise(edges)]


class Nearest(NamedTuple):
    products: Sparse
    overlaps: Positions  # n for each entry, if it was asked for


def top_products(product: Product, k: int) -> Sparse:
    """Each row's k largest products, best first. With k = 0, all that pass, in no order."""
    height, width = len(product.own), product.right.matrix.width
    if height == 1:
        return nearest(product, k).products
    room = int(np.minimum(product.costs(), min(k or width, width)).sum())
    # Filled block by block, so that the table is never held twice. Untouched pages cost nothing.
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    lengths = np.empty(height, np.int64)
    size = 0
    for rows, (part, _) in stream_nearest(product, k, counted=False):
        lengths[rows] = part.lengths()
        columns[size : size + len(part.columns)] = part.columns
        values[size : size + len(part.values)] = part.values
        size += len(part.columns)
    return Sparse(starts_of(lengths), columns[:size], values[:size], width)


def stream_nearest(product: Product, k: int, counted: bool) -> Iterator[tuple[slice, Nearest]]:
    """`top_products` a block at a time, with the overlaps if `counted`."""
    product, blocks = product.planned()
    parts = map_blocks(_nearest_block, (product, k, counted), blocks, "Finding neighbours")
    return zip(blocks, parts, strict=True)


def column_products(matrix: Sparse, scale: Floats) -> Values:
    """Every two columns' SCALED product, diagonal and negative entries included. For a fixed head only."""
    table, flipped = np.empty((matrix.width, matrix.width), np.float32), matrix.transposed()
    nobody = np.full(len(table), -1, np.int32)
    product = Product(Side(flipped, scale), Side(matrix, scale), Formula(), nobody, right_columns=flipped)
    product, blocks = product.planned(len(table))
    for rows, part in zip(blocks, map_blocks(_dense_block, product, blocks, "Comparing items"), strict=True):
        table[rows] = part
    return table


def dense_rows(product: Product) -> Values:
    """One block's products as a table. Where two vectors share nothing, it holds 0 or NaN."""
    shape = len(product.own), product.right.matrix.width
    values = np.empty(shape[0] * shape[1], np.float32)
    _run(product, product.costs(), EVERY_COLUMN, _NO_SPARSE._replace(values=values), np.empty(0, np.int32))
    return values.reshape(shape)


def nearest(product: Product, k: int, counted: bool = False) -> Nearest:
    """`top_products` for one block."""
    width, costs = product.right.matrix.width, product.costs()
    k = min(k, width)
    room = (k * len(costs) or int(np.minimum(costs, width).sum())) + 1
    starts, columns, values = (
        np.zeros(len(costs) + 1, np.int64),
        np.empty(room, np.uint32),
        np.empty(room, np.float32),
    )
    overlaps = np.empty(room if counted else 0, np.int32)
    size = _run(product, costs, k, Sparse(starts, columns, values, width), overlaps)
    return Nearest(Sparse(starts, columns[:size], values[:size], width), overlaps[:size])


def _nearest_block(shared: tuple[Product, int, bool], rows: slice) -> Nearest:
    product, k, counted = shared
    return nearest(product.take(rows), k, counted)


def _dense_block(product: Product, rows: slice) -> Values:
    return dense_rows(product.take(rows))


def _run(product: Product, costs: Offsets, k: int, found: Sparse, overlaps: Positions) -> int:
    formula = product.formula
    channels = CHANNELS[formula.kind]
    if formula.kind == SCALED and (len(overlaps) or formula.shrinkage or formula.min_overlap > 1):
        channels = CHANNELS[JACCARD]
    # Norms over shared entries are differences of large sums, which float32 would lose.
    sums = zeros(product.right.matrix.width * len(channels), np.float64 if len(channels) > 2 else np.float32)
    panel = Summed(sums, _NO_LANES)
    if product.right_columns.height and len(channels) <= 2:
        panel = _heaviest_rows(product, costs, channels) or panel
    return multiply(product, costs, channels, sums, panel, k, found, overlaps)


def _panel_cost(right: Sparse) -> int:
    """What one panel takes, in scattered multiplications."""
    return 2 * len(right.columns) + 8 * right.height + LANES * right.width


def _heaviest_rows(product: Product, costs: Offsets, channels: Channels) -> Summed | None:
    rows = np.argsort(-costs)[:LANES]
    if costs[rows].sum() < _panel_cost(product.right.matrix):
        return None
    lanes = np.full(len(costs), -1, np.int32)
    lanes[rows] = np.arange(len(rows))
    sums = np.empty(len(rows) * product.right.matrix.width * len(channels), np.float32)
    panel = np.zeros((product.right.matrix.height + 3) * LANES, np.float32)
    aligned = panel[-panel.ctypes.data // panel.itemsize % LANES :]  # or each load would straddle cache lines
    sum_panel(*product.left.take(rows), product.right_columns, channels, aligned, sums)
    return Summed(sums, lanes)


@kernel
def _costs(left: Sparse, right_starts: Offsets) -> Offsets:
    costs = np.empty(len(left.starts) - 1, np.int64)
    for row in range(len(costs)):
        cost = 0
        for entry in span(left.starts, row):
            cost += right_starts[left.columns[entry] + 1] - right_starts[left.columns[entry]]
        costs[row] = cost
    return costs

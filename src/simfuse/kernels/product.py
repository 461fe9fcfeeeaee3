"""Every similarity is this one sparse product, with another weighting.

The left side has a row for each query, and the right side a column for each candidate. For the similarity of
items they are items × users and users × items; for users, the other way round.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.kernels.executor import blocks_by_cost, map_blocks
from simfuse.kernels.jit import Floats, Indices, Offsets, Positions, Values, kernel
from simfuse.kernels.sparse import Sparse, span, starts_of
from simfuse.kernels.top import index_of, key_buffer, score_of, select

# What a formula makes of two vectors a and b that share n entries.
SCALED = 0  # a·b × both scales + n × both overlap scales
JACCARD = 1  # n / (|a| + |b| − n), where the scales hold the sizes
SHARED_COSINE = 2  # a·b over the norms of the shared entries
SHARED_PEARSON = 3  # the same, centred on the means of the shared entries

_DOT, _COUNT, _LEFT_SQUARES, _RIGHT_SQUARES, _LEFT_SUM, _RIGHT_SUM = range(6)
_RESIDUE = 1e-12  # a variance this small beside the sum of squares is rounding
_BLOCK_WORK = 8e6


class Side(NamedTuple):
    matrix: Sparse
    scale: Floats  # one for each row on the left, and for each column on the right
    overlap_scale: Floats = np.empty(0)  # the same, or empty on both sides

    def take(self, rows: slice | NDArray[Any]) -> "Side":
        """These rows of a left side."""
        overlap_scale = self.overlap_scale[rows] if len(self.overlap_scale) else self.overlap_scale
        return Side(self.matrix.take(rows), self.scale[rows], overlap_scale)


class Formula(NamedTuple):
    kind: int = SCALED
    shrinkage: float = 0.0  # multiplies by n / (n + shrinkage)
    min_overlap: int = 1
    above: float = 0.0  # only products above this are kept


class Product(NamedTuple):
    """A product to be taken. Row r leaves out column `own[r]`, and every row the `hidden` columns."""

    left: Side
    right: Side
    formula: Formula
    own: Positions
    hidden: Positions = np.empty(0, np.int32)

    def take(self, rows: slice | NDArray[Any]) -> "Product":
        return Product(self.left.take(rows), self.right, self.formula, self.own[rows], self.hidden)

    def costs(self) -> Offsets:
        """The multiplications that each row takes."""
        return _costs(self.left.matrix, self.right.matrix.starts)

    def blocks(self) -> list[slice]:
        return blocks_by_cost(self.costs() + 1000, _BLOCK_WORK)


class Nearest(NamedTuple):
    products: Sparse
    overlaps: Positions  # n for each entry, if it was asked for


def top_products(product: Product, k: int) -> Sparse:
    """Each row's k largest products, best first. With k = 0, all that pass, in no order."""
    width = product.right.matrix.width
    room = int(np.minimum(product.costs(), min(k or width, width)).sum())
    # Filled block by block, so that the table is never held twice. Untouched pages cost nothing.
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    lengths = np.empty(len(product.own), np.int64)
    size = 0
    for rows, (part, _) in stream_nearest(product, k, counted=False):
        lengths[rows] = part.lengths()
        columns[size : size + len(part.columns)] = part.columns
        values[size : size + len(part.values)] = part.values
        size += len(part.columns)
    return Sparse(starts_of(lengths), columns[:size], values[:size], width)


def stream_nearest(product: Product, k: int, counted: bool) -> Iterator[tuple[slice, Nearest]]:
    """`top_products` a block at a time, with the overlaps if `counted`."""
    blocks = product.blocks()
    parts = map_blocks(_nearest_block, (product, k, counted), blocks, "Finding neighbours")
    return zip(blocks, parts, strict=True)


def dense_products(left: Side, right: Side) -> Values:
    """The whole SCALED product, diagonal and negative entries included. For a fixed head only."""
    table = np.zeros((left.matrix.height, right.matrix.width), np.float32)
    product = Product(left, right, Formula(above=-np.inf), np.full(len(table), -1, np.int32))
    for rows, (part, _) in stream_nearest(product, 0, counted=False):
        table[rows][part.rows(), part.columns] = part.values
    return table


def _nearest_block(shared: tuple[Product, int, bool], rows: slice) -> Nearest:
    product, k, counted = shared
    product = product.take(rows)
    formula, width = product.formula, product.right.matrix.width
    counts = counted or formula.shrinkage or formula.min_overlap > 1 or len(product.left.overlap_scale)
    channels = {SCALED: 2 if counts else 1, JACCARD: 2, SHARED_COSINE: 4, SHARED_PEARSON: 6}[formula.kind]
    k = min(k, width)
    costs = product.costs()
    room = int(np.minimum(costs, k or width).sum())
    found = Sparse(
        np.zeros(len(costs) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.float32), width
    )
    overlaps = np.empty(room if counted else 0, np.int32)
    size = _nearest(product, costs, np.zeros((width, channels)), k, found, overlaps)
    return Nearest(Sparse(found.starts, found.columns[:size], found.values[:size], width), overlaps[:size])


@kernel
def _costs(left: Sparse, right_starts: Offsets) -> Offsets:
    costs = np.zeros(len(left.starts) - 1, np.int64)
    for row in range(len(costs)):
        for entry in span(left.starts, row):
            costs[row] += right_starts[left.columns[entry] + 1] - right_starts[left.columns[entry]]
    return costs


@kernel
def _nearest(
    product: Product, costs: Offsets, sums: Floats, k: int, found: Sparse, overlaps: Positions
) -> int:
    left, right = product.left.matrix, product.right.matrix
    touched = np.empty(right.width + 1, np.uint32)
    touched_by = np.zeros(right.width, np.int32)
    scores = np.empty(right.width, np.float32)
    keys = key_buffer(k)
    size = 0
    for row in range(len(costs)):
        _accumulate(left, row, right, sums)
        count = 0
        if costs[row] > right.width:
            for column in range(right.width):
                touched[column] = column
            count = right.width
        else:
            for entry in span(left.starts, row):
                for other in span(right.starts, left.columns[entry]):
                    column = right.columns[other]
                    touched[count] = column
                    count += touched_by[column] != row + 1
                    touched_by[column] = row + 1
        for column in product.hidden:
            sums[column, _DOT] = np.nan
        if product.own[row] >= 0:
            sums[product.own[row], _DOT] = np.nan
        _finish(product, row, sums, touched, count, scores)
        first = size
        if k:
            for place in range(select(scores, touched, count, product.formula.above, k, keys)):
                found.columns[size], found.values[size] = index_of(keys[place]), score_of(keys[place])
                size += 1
        else:
            for place in range(count):
                if scores[place] > np.float32(product.formula.above):
                    found.columns[size], found.values[size] = touched[place], scores[place]
                    size += 1
        found.starts[row + 1] = size
        for place in range(first, min(size, len(overlaps))):
            overlaps[place] = sums[found.columns[place], _COUNT]
        for channel in range(sums.shape[1]):
            for place in range(count):
                sums[touched[place], channel] = 0.0
        if product.own[row] >= 0:
            sums[product.own[row], _DOT] = 0.0
    return size


@kernel
def _accumulate(left: Sparse, row: int, right: Sparse, sums: Floats) -> None:
    channels = sums.shape[1]
    for entry in span(left.starts, row):
        a = np.float64(left.values[entry])
        for other in span(right.starts, left.columns[entry]):
            column, b = right.columns[other], np.float64(right.values[other])
            sums[column, _DOT] += a * b
            if channels > _COUNT:
                sums[column, _COUNT] += 1.0
            if channels > _LEFT_SQUARES:
                sums[column, _LEFT_SQUARES] += a * a
                sums[column, _RIGHT_SQUARES] += b * b
            if channels > _LEFT_SUM:
                sums[column, _LEFT_SUM] += a
                sums[column, _RIGHT_SUM] += b


@kernel
def _finish(product: Product, row: int, sums: Floats, touched: Indices, count: int, scores: Values) -> None:
    left, right, formula = product.left, product.right, product.formula
    for place in range(count):
        column = touched[place]
        dot = sums[column, _DOT]
        n = sums[column, _COUNT] if sums.shape[1] > _COUNT else np.float64(formula.min_overlap)
        if formula.kind == SCALED:
            score = dot * left.scale[row] * right.scale[column]
            if len(left.overlap_scale):
                score += n * left.overlap_scale[row] * right.overlap_scale[column]
        elif formula.kind == JACCARD:
            score = (
                n / (left.scale[row] + right.scale[column] - n) + 0.0 * dot
            )  # keeps the NaN of a left-out column
        else:
            aa, bb = sums[column, _LEFT_SQUARES], sums[column, _RIGHT_SQUARES]
            least_aa, least_bb = _RESIDUE * aa, _RESIDUE * bb
            if formula.kind == SHARED_PEARSON:
                a, b = sums[column, _LEFT_SUM], sums[column, _RIGHT_SUM]
                dot, aa, bb = dot - a * b / n, aa - a * a / n, bb - b * b / n
            score = dot / np.sqrt(aa * bb) if aa > least_aa and bb > least_bb else np.nan
        if formula.shrinkage > 0:
            score *= n / (n + formula.shrinkage)
        scores[place] = score if n >= formula.min_overlap else np.nan

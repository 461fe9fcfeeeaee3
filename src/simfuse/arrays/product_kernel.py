"""The kernel behind `product`: add up a row's sums, turn them into scores, and keep the best.

A row's sums are made in one of three ways, which add the same numbers in the same order:
- a light row is scattered, and lists the columns that it touches;
- a heavier row is scattered, and all the columns are swept;
- `LANES` very heavy rows are laid side by side in a dense panel, and summed together in registers.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, prefetch_row, span
from simfuse.arrays.top_k import index_of, key_buffer, score_of, select
from simfuse.arrays.vectors import (
    LANES,
    add_scaled,
    add_to,
    count_present,
    load,
    spread,
    store,
    vector,
)
from simfuse.runtime.jit import Floats, Indices, Offsets, Positions, Values, kernel
from simfuse.runtime.scratch import helper

# What a formula makes of two vectors a and b that share n entries.
SCALED = 0  # a·b × both scales
JACCARD = 1  # n / (|a| + |b| − n), where the scales hold the sizes
SHARED_COSINE = 2  # a·b over the norms of the shared entries
SHARED_PEARSON = 3  # the same, centred on the means of the shared entries

# The sums kept for each column. A tuple's length is part of its type, so each compiles to its own loops.
Channels = tuple[int, ...]
_DOT, _COUNT, _LEFT_SQUARES, _RIGHT_SQUARES, _LEFT_SUM, _RIGHT_SUM = _ALL = tuple(range(6))
CHANNELS = {SCALED: _ALL[:1], JACCARD: _ALL[:2], SHARED_COSINE: _ALL[:4], SHARED_PEARSON: _ALL}

EVERY_COLUMN = -1  # as k: write whole rows of scores to `found.values`

_RESIDUE = 1e-12  # a variance this small beside the sum of squares is rounding
_SWEPT_PER_LISTED = 8  # columns swept in the time that one is listed
_AHEAD = 4  # how many rows ahead of the scatter are fetched


class Summed(NamedTuple):
    """What `sum_panel` made."""

    sums: NDArray[Any]
    lanes: Positions  # each row's place in `sums`, or -1; empty if there was no panel


@kernel
def multiply(
    product: Any,
    costs: Offsets,
    channels: Channels,
    zeros: NDArray[Any],
    panel: Summed,
    k: int,
    found: Sparse,
    overlaps: Positions,
) -> int:
    """Fill `found` with each row's k best, or with k = 0 all that pass. Returns how many entries that is.

    `product` is a `product.Product`.
    """
    left, right, formula = product.left.matrix, product.right.matrix, product.formula
    width, stride = right.width, right.width * len(channels)
    touched, scores = np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    counts = np.empty(width if len(overlaps) else 0, np.uint32)
    keys = key_buffer(max(k, 0))
    size = np.int64(0)
    for row in range(len(costs)):
        unit = _unit(product.left.scale[row])
        listed = k != EVERY_COLUMN and costs[row] * _SWEPT_PER_LISTED < width * min(len(channels), 4)
        if len(panel.lanes) and panel.lanes[row] >= 0:
            sums, count, listed = panel.sums[panel.lanes[row] * stride :], width, False
        else:
            sums, count = zeros, _scatter(left, row, unit, right, channels, zeros, listed, touched)
        if product.own[row] >= 0:
            _clear(channels, sums, product.own[row])
        for column in product.hidden:
            _clear(channels, sums, column)
        scale, scales = product.left.scale[row] / unit, product.right.scale
        if formula.kind == JACCARD:
            scale = product.left.scale[row]
        columns = touched[: count if listed else 0]
        target = found.values[row * width :] if k == EVERY_COLUMN else scores
        _finish(formula, scale, scales, channels, sums, columns, count, target, counts)
        if k == EVERY_COLUMN:
            continue
        first = size
        if k:
            for place in range(select(scores, columns, count, formula.above, k, keys)):
                found.columns[size], found.values[size] = index_of(keys[place]), score_of(keys[place])
                size += 1
        else:
            for place in range(count):
                found.columns[size], found.values[size] = touched[place] if listed else place, scores[place]
                size += scores[place] > np.float32(formula.above)
        found.starts[row + 1] = size
        for place in range(first, min(int(size), len(overlaps))):
            overlaps[place] = counts[found.columns[place]]
    return int(size)


@helper
def _clear(channels: Channels, sums: NDArray[Any], column: np.int32) -> None:
    for channel in range(len(channels)):
        sums[column * len(channels) + channel] = 0


@helper
def _unit(scale: float) -> float:
    """A power of two near a row's scale. Multiplying by it is exact, and keeps any ratings' products in range."""
    return math.ldexp(1.0, math.frexp(scale)[1])


@helper
def _scatter(
    left: Sparse,
    row: int,
    unit: float,
    right: Sparse,
    channels: Channels,
    sums: NDArray[Any],
    listed: bool,
    touched: Indices,
) -> int:
    """Returns how many columns to finish. One may be listed twice, if its sum passed through 0."""
    count, last = np.uint64(0), left.starts[-1] - 1
    for entry in span(left.starts, row):
        prefetch_row(right, left.columns[min(np.int64(entry) + _AHEAD, last)])
        a, others = left.values[entry] * unit, span(right.starts, left.columns[entry])
        if listed:
            for other in others:
                touched[count] = right.columns[other]
                count += np.uint64(_add(channels, sums, right.columns[other], a, right.values[other]))
        else:
            for other in others:
                _add(channels, sums, right.columns[other], a, right.values[other])
    return int(np.int64(count)) if listed else right.width


@helper
def _add(channels: Channels, sums: NDArray[Any], column: np.uint32, a: float, b: np.float32) -> bool:
    """Returns whether the column looked untouched."""
    at = np.int64(column) * len(channels)
    fresh: bool = sums[at + min(_COUNT, len(channels) - 1)] == 0
    if len(channels) == 1:
        sums[at] += np.float32(a) * b
    elif len(channels) == 2:
        add_to(sums, at, vector((np.float32(a) * b, np.float32(1))))
    else:
        sums[at + _DOT] += a * b
        sums[at + _COUNT] += 1.0
        sums[at + _LEFT_SQUARES] += a * a
        sums[at + _RIGHT_SQUARES] += np.float64(b) * b
        if len(channels) > _LEFT_SUM:
            sums[at + _LEFT_SUM] += a
            sums[at + _RIGHT_SUM] += b
    return fresh


@kernel
def sum_panel(
    left: Sparse, scales: Floats, right_columns: Sparse, channels: Channels, panel: Values, sums: Values
) -> None:
    """Set `sums[row, column, channel]` for up to `LANES` rows. `panel` is zeros, with two rows to spare."""
    height, width, spare = len(left.starts) - 1, len(right_columns.starts) - 1, right_columns.width * LANES
    for row in range(height):
        unit = _unit(scales[row])
        for entry in span(left.starts, row):
            a = np.float32(left.values[entry] * unit)
            panel[left.columns[entry] * LANES + row] = a if a else np.float32(-0.0)
    for column in range(width):
        dots = counts = spread(0.0)
        for entry in span(right_columns.starts, column):
            rows = load(panel, right_columns.columns[entry] * LANES)
            dots = add_scaled(dots, rows, right_columns.values[entry])
            if len(channels) > _COUNT:
                counts = count_present(counts, rows)
        store(panel, spare, dots)
        store(panel, spare + LANES, counts)
        for row in range(height):
            for channel in range(len(channels)):
                at = np.uint64((row * width + column) * len(channels) + channel)
                sums[at] = panel[np.uint64(spare + channel * LANES + row)]


@helper
def _finish(
    formula: Any,
    scale: float,
    scales: Any,
    channels: Channels,
    sums: NDArray[Any],
    columns: Indices,
    count: int,
    scores: Values,
    counts: Indices,
) -> None:
    """Score the `columns`, or else all, and clear their sums."""
    if len(channels) > _COUNT and len(counts):
        for place in range(count):
            column = columns[place] if len(columns) else place
            counts[column] = sums[column * len(channels) + _COUNT]
    if len(columns):
        for place in range(count):
            scores[place] = _score(
                formula, scale, scales[columns[place]], channels, sums, np.int64(columns[place])
            )
            for channel in range(len(channels)):
                sums[np.uint64(columns[place] * len(channels) + channel)] = 0
    else:
        for place in range(count):
            scores[place] = _score(formula, scale, scales[place], channels, sums, place)
        for at in range(count * len(channels)):
            sums[at] = 0


@helper
def _score(
    formula: Any, scale: float, other_scale: float, channels: Channels, sums: NDArray[Any], column: Any
) -> Any:
    at = column * len(channels)
    dot = np.float64(sums[np.uint64(at + _DOT)])
    score: float = dot * scale * other_scale
    if len(channels) > _COUNT:
        n = np.float64(sums[np.uint64(at + _COUNT)])
        under = 1.0
        if len(channels) > _LEFT_SQUARES:
            aa, bb = sums[np.uint64(at + _LEFT_SQUARES)], sums[np.uint64(at + _RIGHT_SQUARES)]
            least_aa, least_bb = _RESIDUE * aa, _RESIDUE * bb
            if len(channels) > _LEFT_SUM:
                a, b = sums[np.uint64(at + _LEFT_SUM)], sums[np.uint64(at + _RIGHT_SUM)]
                dot, aa, bb = dot - a * b / n, aa - a * a / n, bb - b * b / n
            score, under = dot if (aa > least_aa) & (bb > least_bb) else 0.0, np.sqrt(aa * bb)
        elif formula.kind == JACCARD:
            score, under = n, scale + other_scale - n
        score = score * n / (under * (n + formula.shrinkage)) if n >= formula.min_overlap else 0.0
    lifted = np.float32(score) * np.float32((1 << formula.noisy_bits) | 1)
    return lifted - (lifted - np.float32(score))  # Veltkamp's way to round the last bits off

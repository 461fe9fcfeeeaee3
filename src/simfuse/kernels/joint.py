"""The fourth source: a history's items weighed together, so that five sequels do not count five times.

With K the item table, J the history and N its noise, the estimate is K_iJ (K_JJ + N)⁻¹ y_J. Factor
K_JJ + N = L Lᵀ once for a history; then it is (L⁻¹ K_Ji) · (L⁻¹ y_J) for each target.
"""

import numpy as np
from numpy.typing import NDArray

from simfuse.kernels.jit import Floats, Indices, Positions, Values, kernel, summing_kernel
from simfuse.kernels.sources import TABLE_STEP
from simfuse.kernels.sparse import Sparse, span

ESTIMATE, DOUBT = range(2)

_ROWS = 4  # solved side by side, so that each row of L is loaded once for four of them
_LANES = 16  # rows are padded with zeros to a multiple of this, so that no dot product has a ragged end


def joint_room(longest: int) -> Values:
    return np.empty((longest + 3 * _ROWS) * (longest + 2 * _LANES), np.float32)


@kernel
def joint_estimates(
    table: NDArray[np.int16],
    level: float,
    history: Sparse,
    noise: Values,
    pairs: Sparse,
    slots: Positions,
    room: Values,
    found: Floats,
) -> None:
    """Fill `found[pair]` with the estimate and the share of its variance that the history leaves.

    The columns of `history` are rows of the table, and `level` is added to all of it.
    """
    wanted = np.empty(pairs.starts[-1], np.int64)
    given = np.empty(_ROWS, np.float32)
    for row in range(len(history.starts) - 1):
        first, n = history.starts[row], history.starts[row + 1] - history.starts[row]
        targets = 0
        for pair in span(pairs.starts, row):
            wanted[targets] = pair
            targets += slots[pairs.columns[pair]] >= 0
        if n == 0 or targets == 0:
            continue
        columns = history.columns[first : first + n]
        height, width = (n // _ROWS + 1) * _ROWS, (n // _LANES + 1) * _LANES
        # The rows of L, then L⁻¹ y at row n, then four targets at a time from row `height`.
        factor = room[: (height + _ROWS) * width].reshape(height + _ROWS, width)
        sides = np.zeros((_ROWS, width), np.float32)
        inverse_diagonal = np.empty(n, np.float32)
        for top in range(0, height, _ROWS):
            for lane in range(_ROWS):
                if top + lane < n:
                    _gather(table, columns[top + lane], columns, top + lane + 1, level, sides, lane)
                    sides[lane, top + lane] += noise[first + top + lane]
                elif top + lane == n:
                    for j in range(n):
                        sides[lane, j] = history.values[first + j]
            _substitute(factor, top, n, sides, inverse_diagonal)

        for done in range(0, targets, _ROWS):
            lanes = min(_ROWS, targets - done)
            for lane in range(lanes):
                slot = np.uint32(slots[pairs.columns[wanted[done + lane]]])
                _gather(table, slot, columns, n, level, sides, lane)
                given[lane] = np.nan
                for j in range(n):
                    if columns[j] == slot:
                        given[lane] = history.values[first + j]
                if not np.isnan(given[lane]):
                    for j in range(n):
                        sides[lane, j] = columns[j] == slot
            _substitute(factor, height, n, sides, inverse_diagonal)
            for lane in range(lanes):
                pair = wanted[done + lane]
                slot = np.uint32(slots[pairs.columns[pair]])
                estimate = _dot(factor, height + lane, n, n)
                explained = _dot(factor, height + lane, height + lane, n)
                variance = table[slot, slot] * TABLE_STEP + level
                if not np.isnan(given[lane]):  # the leave-one-out identity takes the pair's own rating out
                    estimate, explained = given[lane] - estimate / explained, variance - 1 / explained
                    for j in range(n):
                        explained += noise[first + j] * (columns[j] == slot)
                found[pair, ESTIMATE] = estimate
                found[pair, DOUBT] = 1 - explained / variance


@kernel
def _gather(
    table: NDArray[np.int16],
    row: np.uint32,
    columns: Indices,
    count: int,
    level: float,
    sides: Values,
    lane: int,
) -> None:
    for j in range(np.uint64(count)):
        sides[np.uint64(lane), j] = table[row, columns[j]] * TABLE_STEP + np.float32(level)


@summing_kernel
def _substitute(factor: Values, top: int, n: int, sides: Values, inverse_diagonal: Values) -> None:
    """Solve L x = side into rows `top` to `top + 3`. A row of L itself ends at its diagonal."""
    a, b, c, d = factor[top], factor[top + 1], factor[top + 2], factor[top + 3]
    for k in range(len(a)):
        a[k] = b[k] = c[k] = d[k] = 0
    for j in range(np.uint64(min(top + _ROWS, n))):
        dot_a = dot_b = dot_c = dot_d = np.float32(0)
        for k in range(np.uint64((np.int64(j) + _LANES - 1) & -_LANES)):
            dot_a += a[k] * factor[j, k]
            dot_b += b[k] * factor[j, k]
            dot_c += c[k] * factor[j, k]
            dot_d += d[k] * factor[j, k]
        left = sides[0, j] - dot_a, sides[1, j] - dot_b, sides[2, j] - dot_c, sides[3, j] - dot_d
        if np.int64(j) >= top:
            inverse_diagonal[j] = 1 / np.sqrt(left[np.int64(j) - top])
        scale = inverse_diagonal[j]
        a[j], b[j], c[j], d[j] = left[0] * scale, left[1] * scale, left[2] * scale, left[3] * scale


@summing_kernel
def _dot(rows: Values, one: int, other: int, count: int) -> np.float32:
    total = np.float32(0)
    for k in range(np.uint64(count)):
        total += rows[one, k] * rows[other, k]
    return total

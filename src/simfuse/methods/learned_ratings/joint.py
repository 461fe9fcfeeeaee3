"""The fourth source: a history's items weighed together, so that five sequels do not count five times.

With K the item table, J the history and N its noise, the estimate is K_iJ α, where (K_JJ + N) α = y_J.
That is solved once for a history, by Cholesky's factor L. The cost is cubic, so a long history is dealt out
into several hands, and their estimates are averaged.
"""

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, span
from simfuse.methods.learned_ratings.item_table import TABLE_STEP
from simfuse.runtime.jit import Floats, Positions, Values, summing_kernel

LEVEL = np.float32(0.5)  # added to all of K: what a user's items have in common

_ROWS = 4  # solved side by side, so that each row of L is loaded once for four of them
_LANES = 16  # rows are padded with zeros to a multiple of this, so that no dot product has a ragged end


@summing_kernel
def joint_estimates(
    table: NDArray[np.int16],
    slots: Positions,
    history: Sparse,
    noise: Values,
    pairs: Sparse,
    largest_hand: int,
    estimates: Floats,
) -> None:
    """Add each pair's estimate to `estimates`. Items outside the table play no part."""
    room = np.empty((largest_hand + 2 * _ROWS) * (largest_hand + _LANES), np.float32)
    sides = np.empty((_ROWS, largest_hand + _LANES), np.float32)
    inverse_diagonal = np.empty(largest_hand, np.float32)
    columns = np.empty(largest_hand, np.uint32)
    entries = np.empty(len(table) + 1, np.int64)
    for row in range(len(history.starts) - 1):
        if pairs.starts[row] == pairs.starts[row + 1]:
            continue
        count = 0
        for entry in span(history.starts, row):
            entries[count] = entry
            count += slots[history.columns[entry]] >= 0
        hands = -(-count // largest_hand)
        for hand in range(hands):
            n = -((hand - count) // hands)
            for j in range(n):
                columns[j] = slots[history.columns[entries[hand + j * hands]]]
            # The rows of L, then L⁻¹ y at row n, then spare rows.
            height, width = (n // _ROWS + 1) * _ROWS, (n // _LANES + 1) * _LANES
            factor = room[: (height + _ROWS) * width].reshape(height + _ROWS, width)
            for i in range(height):
                side = sides[i % _ROWS]
                if i < n:
                    similarities = table[columns[i]]
                    for k in range(np.uint64(i + 1)):
                        side[k] = similarities[columns[k]] * TABLE_STEP + LEVEL
                    side[i] += noise[entries[hand + i * hands]]
                # Row n gets y. So do the places past a diagonal, which need only be finite.
                for j in range(i + 1 if i < n else 0, min(i + _ROWS, n)):
                    side[j] = history.values[entries[hand + j * hands]]
                if i % _ROWS == _ROWS - 1:
                    _substitute(factor, i + 1 - _ROWS, n, sides, inverse_diagonal)
            alpha = factor[n]
            for j in range(n - 1, -1, -1):
                solved = alpha[j] * inverse_diagonal[j]
                for k in range(np.uint64(j)):
                    alpha[k] -= solved * factor[j, k]
                alpha[j] = solved

            for pair in span(pairs.starts, row):
                slot = slots[pairs.columns[pair]]
                if slot < 0:
                    continue
                estimate, rated = np.float32(0), 0
                similarities = table[slot]
                for k in range(np.uint64(n)):
                    estimate += (similarities[columns[k]] * TABLE_STEP + LEVEL) * alpha[k]
                    rated += (np.int64(k) + 1) * (columns[k] == slot)
                if rated:  # leave the pair's own rating out: y_i − α_i / ((K_JJ + N)⁻¹)_ii
                    for j in range(n):
                        sides[0, j] = j + 1 == rated
                    _substitute(factor, height, n, sides, inverse_diagonal)
                    precision = np.float32(0)
                    for j in range(n):
                        precision += factor[height, j] * factor[height, j]
                    own = history.values[entries[hand + (rated - 1) * hands]]
                    estimate = own - alpha[rated - 1] / precision
                estimates[pair] += estimate / hands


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

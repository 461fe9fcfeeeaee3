"""The joint signal: a history's items weighed together, so that five sequels do not count five times.

With K the item table, J the history and N its noise, the estimate is K_iJ α, where (K_JJ + N) α = z_J.
That is solved once for a history, by Cholesky's factor L. The cost is cubic, so a long history is split into
chunks, and their estimates are averaged. Items outside the table play no part.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, span
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.head_table import TABLE_STEP
from simfuse.methods.learned_ratings.pair_batch import PairBatch
from simfuse.runtime.executor import ceil_div
from simfuse.runtime.jit import Floats, Indices, Offsets, Positions, Values, summing_kernel
from simfuse.runtime.scratch import helper

LARGEST_CHUNK = 300
NOISE = np.float32(1.2)  # of a rating that has not faded
LEVEL = np.float32(0.5)  # added to all of K: what a user's items have in common

_SORTED_FROM = 32  # items; in slot order, the half of K that is read lies in few cache lines
_ROWS = 4  # solved side by side, so that each row of L is loaded once for four of them
_LANES = 16  # rows are padded with zeros to a multiple of this, so that no dot product has a ragged end


class _Chunk(NamedTuple):
    """Some of a history's items, and the room to solve for them."""

    slots: Indices
    residuals: Values
    noise: Values
    factor: Values  # the rows of L, then α, then spare rows
    sides: Values  # `_ROWS` right-hand sides
    inverse_diagonal: Values


def joint_estimates(tables: Learned, batch: PairBatch, residuals: Sparse) -> Floats:
    """Each pair's estimate of z."""
    estimates = np.zeros(len(batch.items))
    _add_estimates(tables["table"], tables["slots"], batch, residuals.values, LARGEST_CHUNK, estimates)
    return estimates


def joint_weights(
    tables: Learned, items: Indices, fading: Values, target: int
) -> Iterator[tuple[Offsets, Floats]]:
    """For explaining one pair: each chunk's places in the history, and the weight of their z in the estimate."""
    slots, slot = tables["slots"][items], tables["slots"][target]
    inside = np.flatnonzero((slots >= 0) & (slot >= 0))
    inside, chunks = inside[np.argsort(slots[inside])], ceil_div(len(inside), LARGEST_CHUNK)
    for chunk in range(chunks):
        places = inside[chunk::chunks]
        places = places[slots[places] != slot]
        among = tables["table"][np.ix_(np.append(slots[places], slot), slots[places])] * TABLE_STEP + LEVEL
        noise = np.diag(NOISE / fading[places].astype(np.float64))
        yield places, np.linalg.solve(among[:-1] + noise, among[-1]) / chunks


@summing_kernel
def _add_estimates(
    table: NDArray[np.int16],
    slots: Positions,
    batch: PairBatch,
    residuals: Values,
    largest: int,
    estimates: Floats,
) -> None:
    """The helpers inherit this kernel's leave to reorder sums."""
    room = np.empty((largest + 2 * _ROWS) * (largest + _LANES), np.float32)
    sides = np.empty((_ROWS, largest + _LANES), np.float32)
    chunk_slots, chunk_residuals = np.empty(largest, np.uint32), np.empty(largest, np.float32)
    noise, inverse_diagonal = np.empty(largest, np.float32), np.empty(largest, np.float32)
    entries, entry_of_slot = np.empty(len(table) + 1, np.int64), np.empty(len(table), np.int64)
    for row in range(len(batch.own)):
        if batch.pair_starts[row] == batch.pair_starts[row + 1]:
            continue
        count = 0
        for entry in span(batch.rated.starts, row):
            entries[count] = entry
            count += slots[batch.rated.columns[entry]] >= 0
        if count > min(largest, _SORTED_FROM):
            _sort_by_slot(entries, count, batch.rated.columns, slots, entry_of_slot)
        chunks = (count + largest - 1) // largest
        for first in range(chunks):
            size = 0
            for at in range(first, count, chunks):
                chunk_slots[size] = slots[batch.rated.columns[entries[at]]]
                chunk_residuals[size], noise[size] = residuals[entries[at]], NOISE / batch.fading[entries[at]]
                size += 1
            height, width = (size // _ROWS + 2) * _ROWS, (size // _LANES + 1) * _LANES
            factor = room[: height * width].reshape(height, width)
            chunk = _Chunk(chunk_slots[:size], chunk_residuals, noise, factor, sides, inverse_diagonal)
            _solve(table, chunk)
            for pair in span(batch.pair_starts, row):
                if slots[batch.items[pair]] >= 0:
                    estimates[pair] += _estimate(table, slots[batch.items[pair]], chunk) / chunks


@helper
def _sort_by_slot(
    entries: Offsets, count: int, items: Indices, slots: Positions, entry_of_slot: Offsets
) -> None:
    """Slots go by popularity, so each chunk gets its share of the popular items, whatever their ids."""
    for slot in range(len(entry_of_slot)):
        entry_of_slot[slot] = -1
    for at in range(count):
        entry_of_slot[slots[items[entries[at]]]] = entries[at]
    count = 0
    for entry in entry_of_slot:
        entries[count] = entry
        count += entry >= 0


@helper
def _solve(table: NDArray[np.int16], chunk: _Chunk) -> None:
    """Fill the first rows of `factor` with L, and the next with α."""
    size, factor = len(chunk.slots), chunk.factor
    for i in range(len(factor) - _ROWS):
        side = chunk.sides[i % _ROWS]
        if i < size:
            similarities = table[chunk.slots[i]]
            for k in range(np.uint64(i + 1)):
                side[k] = similarities[chunk.slots[k]] * TABLE_STEP + LEVEL
            side[i] += chunk.noise[i]
        # The row after L gets z. So do the places past a diagonal, which need only be finite.
        for j in range(i + 1 if i < size else 0, min(i + _ROWS, size)):
            side[j] = chunk.residuals[j]
        if i % _ROWS == _ROWS - 1:
            _substitute(factor, i + 1 - _ROWS, size, chunk.sides, chunk.inverse_diagonal)
    alpha = factor[size]  # L⁻¹ z so far
    for j in range(size - 1, -1, -1):
        solved = alpha[j] * chunk.inverse_diagonal[j]
        for k in range(np.uint64(j)):
            alpha[k] -= solved * factor[j, k]
        alpha[j] = solved


@helper
def _estimate(table: NDArray[np.int16], slot: int, chunk: _Chunk) -> np.float32:
    size, factor = len(chunk.slots), chunk.factor
    estimate, own_place = np.float32(0), -1
    for k in range(np.uint64(size)):
        estimate += (table[slot, chunk.slots[k]] * TABLE_STEP + LEVEL) * factor[size, k]
        own_place += (np.int64(k) + 1) * (chunk.slots[k] == slot)  # a sum, so that the loop vectorises
    if own_place < 0:
        return estimate
    # Leave the pair's own rating out: z_i − α_i / ((K_JJ + N)⁻¹)_ii.
    spare = len(factor) - _ROWS
    for j in range(size):
        chunk.sides[0, j] = j == own_place
    _substitute(factor, spare, size, chunk.sides, chunk.inverse_diagonal)
    precision = np.float32(0)
    for j in range(size):
        precision += factor[spare, j] * factor[spare, j]
    return np.float32(chunk.residuals[own_place] - factor[size, own_place] / precision)


@helper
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

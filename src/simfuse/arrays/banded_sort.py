"""Sorts many entries into a sparse matrix, a band of rows at a time, so that each sort stays in the cache."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.sparse import Sparse
from simfuse.runtime.jit import Floats, Indices, Offsets, kernel

_BAND_ENTRIES = 1 << 16
_MOST_BANDS = 512
_FEW_ENTRIES = 1 << 20


def in_threads[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """For work on shared memory, which `map_blocks` might send to a cluster."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))


def sort_entries(
    rows: NDArray[Any],
    columns: NDArray[Any],
    values: NDArray[Any],
    times: Floats | None,
    shape: tuple[int, int],
    threads: int,
) -> tuple[Sparse, Floats | None]:
    """A matrix sorted by row and then column, and its entries' times. Repeats keep their order."""
    height, width = shape
    if len(rows) < _FEW_ENTRIES:
        matrix, order = sparse.from_entries(rows, columns, values, height, width)
        return matrix, None if times is None else times[order]
    rows, columns = (_unsigned(positions) for positions in (rows, columns))
    bands = min(len(rows) // max(_BAND_ENTRIES, width) + 1, _MOST_BANDS)
    shift = (height // bands).bit_length()
    starts = sparse.starts_of(count(rows, height))
    sources = [rows, columns, np.require(values, np.float32, ["C", "W"]).view(np.uint32)]
    sources += [] if times is None else [np.require(times, np.float64, ["C", "W"])]

    def into_bands(source: NDArray[Any]) -> NDArray[Any]:
        banded = np.empty_like(source)
        _scatter(rows, shift, starts[:: 1 << shift].copy(), source, banded)
        return banded

    band_rows, *banded = in_threads(into_bands, sources, threads)

    def sort_band(first: int) -> None:
        last = min(first + (1 << shift), height)
        band = slice(starts[first], starts[last])
        order = np.empty(band.stop - band.start, np.int64)
        cursors = sparse.starts_of(count(banded[0][band], width)), starts[first:last] - band.start
        _order(band_rows[band], first, banded[0][band], *cursors, np.empty(len(order), np.uint32), order)
        for array in banded:
            array[band] = array[band].take(order)

    in_threads(sort_band, range(0, height, 1 << shift), threads)
    return Sparse(starts, banded[0], banded[1].view(np.float32), width), None if times is None else banded[2]


def count(keys: Indices, groups: int) -> Offsets:
    return Sparse(np.zeros(1, np.int64), keys, np.empty(0, np.float32), groups).column_counts()


def look_up(table: NDArray[Any], codes: Indices) -> NDArray[Any]:
    """`table[codes]` for a table of 4-byte values, without NumPy's copy of the codes as 8-byte ones."""
    found = np.empty_like(codes)
    _look_up(np.require(table, None, ["C", "W"]).view(np.uint32), codes, found)
    return found.view(table.dtype)


def _unsigned(positions: NDArray[Any]) -> Indices:
    return np.require(
        positions.view(np.uint32) if positions.dtype == np.int32 else positions, np.uint32, ["C", "W"]
    )


@kernel
def _look_up(table: Indices, codes: Indices, found: Indices) -> None:
    for entry in range(len(codes)):
        found[entry] = table[codes[entry]]


@kernel
def _scatter(rows: Indices, shift: int, cursors: Offsets, source: NDArray[Any], out: NDArray[Any]) -> None:
    for entry in range(len(rows)):
        band = np.uint64(rows[entry] >> shift)
        out[np.uint64(cursors[band])] = source[entry]
        cursors[band] += 1


@kernel
def _order(
    rows: Indices,
    first: int,
    columns: Indices,
    column_cursors: Offsets,
    row_cursors: Offsets,
    by_column: Indices,
    order: Offsets,
) -> None:
    for entry in range(len(rows)):
        by_column[np.uint64(column_cursors[columns[entry]])] = entry
        column_cursors[columns[entry]] += 1
    for moved in by_column:
        row = np.uint64(rows[moved] - first)
        order[np.uint64(row_cursors[row])] = moved
        row_cursors[row] += 1

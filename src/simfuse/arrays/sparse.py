"""A sparse matrix as three plain arrays. A stored zero is a value like any other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.vectors import prefetch
from simfuse.runtime.jit import Floats, Indices, Mask, Offsets, Positions, Values, kernel
from simfuse.runtime.scratch import helper

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PREFETCHED, _PER_CACHE_LINE = 64, 16  # entries


class Sparse(NamedTuple):
    """Compressed rows: row r is `columns[starts[r]:starts[r + 1]]`, with its `values`."""

    starts: Offsets
    columns: Indices
    values: Values
    width: int

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def lengths(self) -> Offsets:
        return self.starts[1:] - self.starts[:-1]

    def rows(self) -> Positions:
        """The row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths())

    def column_counts(self) -> Offsets:
        return _count(self.columns, self.width)

    def column_sums(self) -> Floats:
        return _column_sums(self)

    def row_means(self) -> Floats:
        """NaN for an empty row."""
        return _row_means(self)

    def column_means(self) -> Floats:
        """NaN for an empty column."""
        counts, means = self.column_counts(), np.full(self.width, np.nan)
        np.divide(self.column_sums(), counts, out=means, where=counts > 0)
        return means

    def with_values(self, values: NDArray[Any]) -> Sparse:
        return Sparse(self.starts, self.columns, np.ascontiguousarray(values, np.float32), self.width)

    @overload
    def entries(self, rows: slice) -> tuple[Offsets, slice]: ...

    @overload
    def entries(self, rows: NDArray[Any]) -> tuple[Offsets, Offsets]: ...

    def entries(self, rows: slice | NDArray[Any]) -> tuple[Offsets, slice | Offsets]:
        """The starts of these rows once they are taken out, and where their entries are."""
        if isinstance(rows, slice):
            starts = self.starts[rows.start : rows.stop + 1]
            return starts - starts[:1], slice(starts.item(0), starts.item(-1))
        first = self.starts[rows]
        lengths = self.starts[1:][rows] - first
        starts = starts_of(lengths)
        return starts, np.arange(starts[-1]) + np.repeat(first - starts[:-1], lengths)

    def take(self, rows: slice | NDArray[Any]) -> Sparse:
        """These rows, in this order. A slice copies nothing."""
        starts, entries = self.entries(rows)
        return Sparse(starts, self.columns[entries], self.values[entries], self.width)

    def where(self, keep: Mask) -> Sparse:
        """Only the marked entries."""
        if keep.all():
            return self
        size = np.count_nonzero(keep)
        columns, values = np.empty(size + 1, np.uint32), np.empty(size + 1, np.float32)
        return Sparse(_compress(self, keep, columns, values), columns[:size], values[:size], self.width)

    def transposed(self) -> Sparse:
        flipped = Sparse(
            starts_of(self.column_counts()),
            np.empty_like(self.columns),
            np.empty_like(self.values),
            self.height,
        )
        _transpose(self, flipped, flipped.starts.copy())
        return flipped

    def to_scipy(self) -> "csr_array":  # noqa: UP037
        """The same matrix for SciPy. It shares the values, so copy it before you change it."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns.astype(np.int64), self.starts), (self.height, self.width))

    def dense(self, missing: float = np.nan) -> Floats:
        table = np.full((self.height, self.width), missing, np.float64)
        table[self.rows(), self.columns] = self.values
        return table


def starts_of(lengths: NDArray[Any]) -> Offsets:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def empty(height: int, width: int) -> Sparse:
    return Sparse(np.zeros(height + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.float32), width)


def stack(parts: Sequence[Sparse]) -> Sparse:
    """The rows of all the parts, one part after another."""
    return Sparse(
        starts_of(np.concatenate([part.lengths() for part in parts])),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.values for part in parts]),
        parts[0].width,
    )


def group(keys: NDArray[Any], groups: int) -> tuple[Offsets, Indices]:
    """A stable counting sort: where each key's run starts, and the order that sorts the keys."""
    unsigned = np.require(keys, np.uint32, ["C", "W"])
    starts = starts_of(_count(unsigned, groups))
    order = np.empty(len(keys), np.uint32)
    _place(unsigned, starts.copy(), order)
    return starts, order


def from_entries(
    rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], height: int, width: int
) -> tuple[Sparse, Indices]:
    """Entries sorted by row and then column, and the order that did it. Repeats keep their order."""
    _, by_column = group(columns, width)
    starts, by_row = group(rows[by_column], height)
    order = by_column[by_row]
    sorted_columns = columns[order].astype(np.uint32, copy=False)
    return Sparse(starts, sorted_columns, values[order].astype(np.float32, copy=False), width), order


@kernel
def span(starts: Offsets, row: Any) -> range:
    """A row's entries, unsigned so that indexing with them skips the check for a negative index."""
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))


@helper
def prefetch_row(matrix: Sparse, row: Any) -> None:
    """Start fetching a row's first entries into the cache. The processor follows on from there."""
    for offset in range(0, _PREFETCHED, _PER_CACHE_LINE):
        prefetch(matrix.columns, matrix.starts[row] + offset)
        prefetch(matrix.values, matrix.starts[row] + offset)


@kernel
def _count(keys: Indices, groups: int) -> Offsets:
    counts = np.zeros(groups, np.int64)
    for key in keys:
        counts[key] += 1
    return counts


@kernel
def _place(keys: Indices, cursors: Offsets, order: Indices) -> None:
    for entry in range(len(keys)):
        order[cursors[keys[entry]]] = entry
        cursors[keys[entry]] += 1


@kernel
def _transpose(matrix: Sparse, flipped: Sparse, cursors: Offsets) -> None:
    for row in range(len(matrix.starts) - 1):
        for entry in span(matrix.starts, row):
            column = matrix.columns[entry]
            place = np.uint64(cursors[column])
            flipped.columns[place] = row
            flipped.values[place] = matrix.values[entry]
            cursors[column] += 1


@kernel
def _compress(matrix: Sparse, keep: Mask, columns: Indices, values: Values) -> Offsets:
    """Every entry is written and only the kept ones stay, which spares a branch and needs one spare place."""
    starts = np.zeros(len(matrix.starts), np.int64)
    size = np.uint64(0)
    for row in range(len(starts) - 1):
        for entry in span(matrix.starts, row):
            columns[size], values[size] = matrix.columns[entry], matrix.values[entry]
            size += np.uint64(keep[entry])
        starts[row + 1] = size
    return starts


@kernel
def _row_means(matrix: Sparse) -> Floats:
    means = np.empty(len(matrix.starts) - 1, np.float64)
    for row in range(len(means)):
        total = 0.0
        for entry in span(matrix.starts, row):
            total += matrix.values[entry]
        means[row] = total / (matrix.starts[row + 1] - matrix.starts[row])
    return means


@kernel
def _column_sums(matrix: Sparse) -> Floats:
    sums = np.zeros(matrix.width, np.float64)
    for entry in range(len(matrix.columns)):
        sums[matrix.columns[entry]] += matrix.values[entry]
    return sums

"""Batches of cells to whole columns, at four bytes a row for text and eight for a time."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import polars as pl

from simfuse.data.coded import Coded
from simfuse.runtime.executor import thread_count
from simfuse.runtime.jit import Indices

# Small integers are their own codes. Numbers and moments (ISO 8601) suit columns in which few values repeat.
CellKind = Literal["text", "integer", "integer id", "number", "moment"]
CellKinds = Mapping[int, CellKind]
INTEGER_KINDS = frozenset(("integer", "integer id"))

_FEW_ROWS = 20_000  # not worth coding
_BATCH_ROWS = 200_000
_RUN_PROBE_ROWS = 1000


class _OtherKindError(Exception):
    """A cell is not of the kind that the first rows of its column were."""


def collect(read: Callable[[CellKinds], Iterator[pl.DataFrame]], kinds: CellKinds) -> dict[int, Coded]:
    """`read` gives batches with a column for each of `kinds`. Columns that are not text keep their own types.

    If a later cell is not of its column's kind, the batches are read again with that kind as text.
    """
    try:
        return _collect(read(kinds), kinds)
    except _OtherKindError:
        doubtful = INTEGER_KINDS.intersection(kinds.values()) or {"number", "moment"}
    return collect(read, {at: "text" if kind in doubtful else kind for at, kind in kinds.items()})


def _collect(batches: Iterator[pl.DataFrame], kinds: CellKinds) -> dict[int, Coded]:
    batches = _joined(batches)
    batch = next(batches, None)
    if batch is None:
        return {column: Coded(pl.Series(dtype=pl.String)) for column in kinds}
    if len(batch) < min(_FEW_ROWS, _BATCH_ROWS):  # a short batch is the last
        return dict(zip(kinds, map(Coded, batch), strict=True))
    columns = [_GrowingColumn(kind) for kind in kinds.values()]
    # More threads than cores, since the columns are unequal; but one, if that is all that is allowed.
    with ThreadPoolExecutor(1 if thread_count() == 1 else min(len(columns), thread_count()) + 1) as pool:
        while batch is not None:
            coming = pool.submit(next, batches, None)  # parsed while this batch is coded
            list(pool.map(_GrowingColumn.extend, columns, batch))
            batch = coming.result()
    return {position: column.finish() for position, column in zip(kinds, columns, strict=True)}


def _joined(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small files are joined, since each call to Polars has a fixed cost."""
    waiting: list[pl.DataFrame] = []
    rows = 0
    for batch in batches:
        waiting.append(batch)
        rows += len(batch)
        if rows >= _BATCH_ROWS:
            yield pl.concat(waiting, how="vertical_relaxed")
            waiting, rows = [], 0
    if waiting:
        yield pl.concat(waiting, how="vertical_relaxed")


class _GrowingColumn:
    def __init__(self, kind: CellKind) -> None:
        self._kind = kind
        self._typed: list[pl.Series] = []
        self._cells = bytearray()  # it grows in place, where a list of arrays would be copied at the end
        self._texts = pl.Categories.random()
        self._coded_type = pl.Categorical(self._texts)
        self._empty_code = pl.Series([""]).cast(self._coded_type)  # takes code 0, and keeps the codes alive

    def extend(self, cells: pl.Series) -> None:
        if self._kind in INTEGER_KINDS and (cells.dtype.is_integer() or cells.dtype == pl.String):
            self._cells += _small_integers(cells).data
        elif cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            self._typed.append(cells)
        elif self._kind not in ("number", "moment"):
            self._kind = "text"
            self._cells += self._codes(cells.cast(pl.String)).data
        else:
            self._cells += self._numbers(cells.cast(pl.String)).to_numpy().data

    def finish(self) -> Coded:
        if self._typed:
            return Coded(pl.concat(self._typed))
        if self._kind in ("number", "moment"):
            return Coded(pl.Series(np.frombuffer(self._cells, np.float64), nan_to_null=True))
        codes = np.frombuffer(self._cells, np.uint32)
        if self._kind in INTEGER_KINDS:
            top = int(codes.max())
            if top > len(codes):  # too far apart to list them all
                return Coded(pl.Series(codes).replace(0, None) - 1)
            return Coded(pl.int_range(-1, top, eager=True).scatter(0, None), codes)
        texts = self._texts.to_series().alias("").replace("", None)
        if codes.min() == 0:
            return Coded(texts, codes, all_used=True)
        codes -= 1
        return Coded(texts[1:], codes, all_used=True)

    def _codes(self, cells: pl.Series) -> Indices:
        def codes_of(texts: pl.Series) -> Indices:
            return texts.cast(self._coded_type).to_physical().fill_null(0).to_numpy()

        # A file in order of users has long runs of each, and a run need be looked up only once.
        if 4 * len(cells.head(_RUN_PROBE_ROWS).rle()) < _RUN_PROBE_ROWS:
            lengths, texts = cells.rle().struct.unnest()
            return np.repeat(codes_of(texts), lengths.to_numpy())
        return codes_of(cells)

    def _numbers(self, cells: pl.Series) -> pl.Series:
        if self._kind == "number":
            numbers = cells.cast(pl.Float64, strict=False)
        else:
            text = cells.str.replace("T", " ", literal=True).str.strip_suffix("Z")
            moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
            numbers = moments.dt.epoch("us") / 1e6
        if numbers.null_count() > cells.null_count() and numbers.count() < (cells != "").sum():
            raise _OtherKindError
        return numbers


def _small_integers(cells: pl.Series) -> Indices:
    """Each plus one, and 0 for an empty cell."""
    numbers = cells.cast(pl.Int32, strict=False)
    same = numbers.cast(pl.String).eq_missing(cells).all() if cells.dtype == pl.String else True
    if not same or numbers.null_count() > cells.null_count() or (numbers < 0).any():
        raise _OtherKindError
    return numbers.fill_null(-1).to_numpy().view(np.uint32) + np.uint32(1)

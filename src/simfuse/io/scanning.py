"""Reads the columns of a large, regular text file on several threads."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data.coded import Coded
from simfuse.io import limits
from simfuse.io.scan import Dictionary, Fields, Irregular
from simfuse.runtime.executor import in_order, thread_count

Kind = Literal["text", "integer", "number", "moment"]  # a moment is a date and time as ISO 8601 writes them
Kinds = Mapping[int, Kind]

_ROWS_AT_ONCE = 100_000


def scan(blocks: Iterable[Fields], kinds: Kinds, size: int, name: str) -> dict[int, Coded]:
    """This thread splits the blocks, and others take a column each. `size` is roughly the bytes to come.

    Raises `Irregular` if a row is too long or misquoted, or if a cell is not of its kind.
    """
    columns = [_Column(position, kind) for position, kind in kinds.items()]
    with ExitStack() as stack:
        count = min(len(columns), thread_count())
        # More threads than cores, since the columns are unequal; but one, if that is all that is allowed.
        workers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in range(count + (count > 1))]
        jobs = (
            worker.submit(column.extend, fields, fields.rows * size // len(fields.text))
            for fields in blocks
            for column, worker in zip(columns, cycle(workers))
        )
        for rows in in_order(jobs, 3 * len(columns)):
            limits.check(name, rows, limits.ROWS, "rows")
        ends = [worker.submit(column.finish) for column, worker in zip(columns, cycle(workers))]
        return {position: end.result() for position, end in zip(kinds, ends, strict=True)}


def encode(texts: pl.Series) -> Coded:
    """A long column of text in memory. The kernel finds its distinct values several times faster than Polars."""
    column = _Column(0, "text")
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        part = texts.slice(start, _ROWS_AT_ONCE).cast(pl.String).fill_null("")
        block = part.str.join("\n").cast(pl.Binary).item() + b"\n"
        if b"\r" in block or (fields := Fields(block, "\n", False, 1)).rows != len(part):
            return Coded(texts)
        column.extend(fields, len(texts))
    return column.finish()


class _Column:
    def __init__(self, position: int, kind: Kind) -> None:
        self._position, self._kind, self._dictionary = position, kind, Dictionary()
        self._cells: NDArray[Any] = np.empty(0, np.uint32 if kind in ("text", "integer") else np.float64)
        self._rows, self._quoted = 0, False

    def extend(self, fields: Fields, expected_rows: int) -> int:
        start, self._rows = self._rows, self._rows + fields.rows
        if self._rows > len(self._cells):
            filled = self._cells[:start]
            self._cells = np.empty(max(2 * self._rows, expected_rows * 9 // 8), filled.dtype)
            self._cells[:start] = filled
        cells = self._cells[start : self._rows]
        self._quoted |= fields.quoted
        if self._kind == "text":
            self._dictionary.encode(fields, self._position, cells)
        elif self._kind == "integer":
            fields.parse_integers(self._position, cells)
        elif self._kind == "number":
            fields.parse_decimals(self._position, cells)
        else:
            self._dictionary, codes = Dictionary(), np.empty(fields.rows, np.uint32)
            self._dictionary.encode(fields, self._position, codes)
            cells[:] = _seconds(self._texts()).to_numpy()[codes]
        return self._rows

    def finish(self) -> Coded:
        cells = self._cells[: self._rows]
        if self._kind == "integer":
            if (top := int(cells.max())) > len(cells):  # too far apart to list them all
                return Coded(pl.Series(cells).replace(0, None) - 1)
            return Coded(pl.int_range(-1, top, eager=True).scatter(0, None), cells)
        if self._kind != "text":
            return Coded(pl.Series(cells, nan_to_null=True))
        if cells.min(initial=1) == 0:
            return Coded(self._texts(), cells, all_used=True)
        cells -= 1
        return Coded(self._texts()[1:], cells, all_used=True)

    def _texts(self) -> pl.Series:
        """The text of each code, from 0."""
        texts = pl.Series([self._dictionary.text()]).str.split("\r").explode()
        texts = pl.Series([None], dtype=pl.String).append(texts.filter(texts != "")).rechunk()
        if not self._quoted:
            return texts
        return texts.str.extract(r'(?s)^ *"(.*)"$').str.replace_all('""', '"', literal=True).fill_null(texts)


def _seconds(text: pl.Series) -> pl.Series:
    text = text.str.replace("T", " ", literal=True).str.strip_suffix("Z")
    moments = text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)
    if moments.null_count() > text.null_count():
        raise Irregular
    return moments.dt.epoch("us") / 1e6


def whole_rows(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A row whose quoted field runs on past the end of a block moves to the next block."""
    rest = b""
    for block in blocks:
        block = rest + block
        end = len(block)
        inside = b'"' in block and len(rest) < limits.LINE_BYTES and block.count(b'"') % 2
        while inside:
            start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
            end, inside = start, (inside + block.count(b'"', start, end)) % 2
        rest = block[end:]
        if end:
            yield block[:end]
    if rest:
        yield rest

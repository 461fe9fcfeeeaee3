"""Delimited text, a block of lines at a time.

Polars parses a block whose quotes are regular. Python's csv module takes any other, and says what is wrong with it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.errors import SimfuseError, option
from simfuse.io import limits
from simfuse.io.formats.collect import INTEGER_KINDS, CellKinds
from simfuse.io.formats.dialect import Dialect, TextBlock, find_separator
from simfuse.io.formats.input_file import START_BYTES, InputFile
from simfuse.io.values import Row

# simfuse quotes just these two names when it writes ids that must not be tidied, such as " a " or 1.23E+15.
VERBATIM_HEADER = '"user"SEP"item"SEP'

_MOST_TOP_CELLS = 200_000
_COMMENTS = (re.compile(rb"(?m)^%.*$"), re.compile(rb"(?m)^#(?:[ #].*)?$"))

# Files that split into fields without a fault, but whose lines are not rows.
_NOT_TABLES = {
    rb"%%MatrixMarket": "is a Matrix Market file: open it with scipy.io.mmread, and pass the matrix",
    rb"\d+:\n": "has blocks of lines under an id and a colon: write that id on each line of its block",
    rb"(?:(?:\w*\(.*,.*\)|\[.*,.*\])\n){2}": "has tuples in brackets: write them as CSV, without the brackets",
}


class Delimited:
    """Rows of text fields. `top` holds the first ones, and `batches` reads chosen columns of them all."""

    names = None  # any header is among the rows

    def __init__(
        self, source: InputFile, separator: str | None, is_list: bool, top_rows: int, likely: str | None
    ) -> None:
        """`likely` is the separator of the file before this one."""
        self._source, self.name = source, source.name
        start = next(source.text_blocks(START_BYTES), b"")
        for pattern, problem in _NOT_TABLES.items():
            if not is_list and re.match(pattern, start):
                raise SimfuseError(f"{self.name} {problem}.")
        self.estimated_rows = start.count(b"\n") * source.size / max(len(start), 1)
        self._comment = next((mark for mark in _COMMENTS if mark.match(start) and not is_list), None)
        text = (self._comment.sub(b"", start) if self._comment else start).decode()
        if not separator and likely and likely in text.partition("\n")[0]:
            separator = likely
        self._dialect = Dialect(text, separator or find_separator(text, is_list))
        self.verbatim = re.match(VERBATIM_HEADER.replace("SEP", "[,\t]") + '[^"]', text) is not None
        comments = list(takewhile(self._comment.match, start.split(b"\n"))) if self._comment else []
        self._header_comment = comments.pop() if comments and self._is_header(comments[-1], text) else None
        self.comment_lines = len(comments)
        self.top: list[Row] = []
        self._top_lines: list[int] = []
        cells = 0
        for line, row in islice(self._numbered_rows(START_BYTES), top_rows):
            limits.check(self.name, len(row), limits.COLUMNS, "columns")
            self.top.append([field.strip() for field in row])
            self._top_lines.append(line)
            cells += len(row)
            if cells > _MOST_TOP_CELLS:
                break
        self.complete = len(self.top) < top_rows and cells <= _MOST_TOP_CELLS

    @property
    def details(self) -> dict[str, Any]:
        encoding = self._source.encoding or "ascii"
        return {"format": "text", "separator": self._dialect.separator, "encoding": encoding}

    def place(self, row: int) -> str:
        return f"line {next(islice(self._numbered_rows(), row, None))[0] + 1}"

    def batches(self, skip: int, width: int, columns: CellKinds) -> Iterator[list[pl.Series]]:
        """These columns as text or integers, below the first `skip` rows. A blank line is a row of nulls."""
        if skip >= len(self.top):
            return
        above = self._top_lines[skip]
        for block in self._dialect.blocks(self._texts(above, None)):
            cells = self._parse(block, above, width, columns)
            above += block.line_count() if block.quote else len(cells[0])  # only a quoted field spans lines
            yield cells

    def filled_cells(self, skip: int, width: int | None) -> pl.DataFrame:
        """`row`, `column` and `cell` for each cell that is not empty. Without a width, rows have any length."""
        rows = islice(self._numbered_rows(), skip, None)
        parts, above = [], 0
        while batch := list(islice(rows, 1 + _MOST_TOP_CELLS // (width or 1))):
            fields = [row if width is None else self._fitted(row, width, line) for line, row in batch]
            lengths = np.array([len(row) for row in fields])
            cells = {
                "row": above + np.repeat(np.arange(len(fields)), lengths),
                "column": np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths),
                "cell": list(chain.from_iterable(fields)),
            }
            schema = {"row": pl.UInt32, "column": pl.UInt32, "cell": pl.String}
            parts.append(pl.DataFrame(cells, schema).filter(pl.col("cell") != ""))
            above += len(batch)
        return pl.concat(parts)

    def _parse(self, block: TextBlock, above: int, width: int, columns: CellKinds) -> list[pl.Series]:
        # All the columns, since Polars overlooks a row's extra fields when it picks some.
        schemas: list[dict[str, Any]] = [{str(column): pl.String for column in range(width)}]
        integers = {str(column): pl.UInt32 for column, kind in columns.items() if kind in INTEGER_KINDS}
        if integers and not ("integer id" in columns.values() and self._may_pad_numbers(block)):
            schemas.insert(0, schemas[0] | integers)
        for schema in schemas if block.regular else ():
            with suppress(pl.exceptions.PolarsError, OSError):  # such as a row that is too long
                frame = pl.read_csv(
                    block.text,
                    has_header=False,
                    separator=self._dialect.delimiter,
                    quote_char=block.quote,
                    schema=schema,
                    missing_columns="insert",
                )
                return [frame.to_series(column) for column in columns]
        rows = [self._fitted(row, width, line) for line, row in self._rows(block, above)]
        return [pl.Series([row[column] or None for row in rows], dtype=pl.String) for column in columns]

    def _may_pad_numbers(self, block: TextBlock) -> bool:
        """Polars reads `007` and `+7` as 7, which is the same rating but another id."""
        text, delimiter = np.frombuffer(b"\n" + block.text, np.uint8), self._dialect.delimiter
        before, first, second = text[:-2], text[1:-1], text[2:]
        padding = (first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))
        for mark in set("+ \t") - {delimiter}:
            if mark.encode() in block.text:
                padding |= first == ord(mark)
        starts = (before == ord(delimiter)) | (before == ord("\n")) | (before == ord('"'))
        return bool((padding & starts).any())

    def _fitted(self, row: Row, width: int, line: int) -> Row:
        if len(row) == width:
            return row
        if "".join(row[width:]).strip():
            raise SimfuseError(
                f"{self.name}, line {line + 1}: there are {len(row)} fields where the table has {width}; "
                f"put quotes around any value that holds {self._dialect.separator!r}, or if each line lists "
                f"items, give {option('rows', 'basket')} or {option('rows', 'user')}."
            )
        return (row + [""] * width)[:width]

    def _is_header(self, comment: bytes, text: str) -> bool:
        """Whether a comment names the columns of the text below it."""
        names = comment.lstrip(b"#% ").decode().split(self._dialect.separator)
        first_row = text.lstrip("\n").partition("\n")[0].split(self._dialect.separator)
        known = sum(column_names.key(name) in column_names.KNOWN for name in names)
        return known > 1 and len(names) == len(first_row)

    def _texts(self, above: int, size: int | None) -> Iterator[bytes]:
        """Whole lines, below the first few. A comment becomes a blank line, to keep the numbering."""

        def uncommented(comment: re.Match[bytes]) -> bytes:
            return comment[0].lstrip(b"#% ") if comment[0] == self._header_comment else b""

        for text in self._source.text_blocks(size):
            if above:
                *skipped, text = text.split(b"\n", above)
                above -= len(skipped)
            if text:
                yield self._comment.sub(uncommented, text) if self._comment else text

    def _numbered_rows(self, size: int | None = None) -> Iterator[tuple[int, Row]]:
        """Each row, after the number of lines above it."""
        above = 0
        for block in self._dialect.blocks(self._texts(0, size)):
            yield from self._rows(block, above)
            above += block.line_count()

    def _rows(self, block: TextBlock, above: int) -> Iterator[tuple[int, Row]]:
        for line, row in self._dialect.rows(block):
            if row is None:
                raise SimfuseError(f"{self.name}, line {above + line + 1}: a quote opens and never closes.")
            yield above + line, row

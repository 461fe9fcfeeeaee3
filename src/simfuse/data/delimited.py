"""Delimited text. Polars reads regular files; Python's csv module reads the rest, and says what is wrong."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from simfuse.data import limits
from simfuse.data.source import Source
from simfuse.errors import SimfuseError

TOP_ROWS = 1000
_SEPARATORS = "\t;,|"
_SPELT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_UNIT = "\x1f"  # stands for a separator of several characters, which neither parser takes
_BATCH_CELLS = 500_000

Types = Mapping[int, pl.DataType]


class Delimited:
    """Rows of text fields. `top` holds the first ones, and `load` reads chosen columns of them all."""

    def __init__(self, source: Source, separator: str | None) -> None:
        self.source, self.name = source, source.name
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        start = next(source.text_blocks(), b"")[: 1 << 16].decode(errors="ignore")
        self.separator = _SPELT.get(separator, separator) if separator else _find_separator(start)
        if set(self.separator) & set('"\r\n'):
            raise SimfuseError("--separator cannot hold a quote or a line end.")
        plain = len(self.separator.encode()) == 1
        self._delimiter = self.separator if plain else _UNIT
        self._quoted = self.separator != "::" or start.startswith('"')
        self._one_line_rows = False
        self.top: list[list[str]] = []
        self._top_lines: list[int] = []
        cells = 0
        for line, row in islice(self._rows(), TOP_ROWS):
            limits.check(self.name, len(row), limits.COLUMNS, "columns")
            self.top.append([field.strip() for field in row])
            self._top_lines.append(line)
            if (cells := cells + len(row)) > _BATCH_CELLS:
                break

    @property
    def details(self) -> dict[str, Any]:
        return {"format": "text", "separator": self.separator, "encoding": self.source.encoding or "ascii"}

    def place(self, row: int) -> str:
        line = row + 1 if self._one_line_rows else next(islice(self._rows(), row, None))[0]
        return f"line {line}"

    def load(self, skip: int, width: int, *choices: Types) -> pl.DataFrame:
        """Columns, by position, below the first `skip` rows, in the first choice of types that fits them."""
        if skip >= len(self.top):
            return pl.DataFrame(schema={str(column): kind for column, kind in choices[-1].items()})
        for types in choices:
            with suppress(pl.exceptions.PolarsError, _Irregular):
                return self._gathered(self._regular_batches(skip, width, types))
        return self._gathered(self._irregular_batches(skip, width, choices[-1]))

    def _gathered(self, batches: Iterator[pl.DataFrame]) -> pl.DataFrame:
        parts, rows = [], 0
        for batch in batches:
            rows += len(batch)
            limits.check(self.name, rows, limits.ROWS, "rows")
            parts.append(batch)
        return pl.concat(parts, rechunk=False)

    def _blocks(self) -> Iterator[bytes]:
        for block in self.source.text_blocks():
            if self.separator == " " and (b"  " in block or b" \n" in block or b"\n " in block):
                block = re.sub(rb'("[^"\n]*")|(?m:^ +| +$)|( ) +', rb"\1\2", block)
            yield (
                block if self._delimiter != _UNIT else block.replace(self.separator.encode(), _UNIT.encode())
            )

    def _regular_batches(self, skip: int, width: int, types: Types) -> Iterator[pl.DataFrame]:
        schema = {str(column): types.get(column, pl.String()) for column in range(width)}
        lines_above, rest, quotes = self._top_lines[skip] - 1, b"", False
        for block in self._blocks():
            while lines_above and block:
                block, lines_above = block[block.find(b"\n") + 1 :], lines_above - 1
            block, rest = rest + block, b""
            if quoted := self._quoted and b'"' in block:
                quotes = True
                if f'{self._delimiter} "'.encode() in block or len(block) > 2 * limits.LINE_BYTES:
                    raise _Irregular
                block, rest = _split_outside_quotes(block)
            if any(kind.is_integer() for kind in types.values()):
                from simfuse.kernels.build import has_padded_number

                if has_padded_number(block, self._delimiter):
                    raise _Irregular
            # The empty first line keeps Polars from taking text that starts with "x^" for zlib data.
            yield pl.read_csv(
                b"\n" + block,
                has_header=False,
                separator=self._delimiter,
                quote_char='"' if quoted else None,
                schema=schema,
                missing_columns="insert",
            ).select(str(column) for column in types)[1:]
        if rest:
            raise _Irregular
        self._one_line_rows = not quotes

    def _irregular_batches(self, skip: int, width: int, types: Types) -> Iterator[pl.DataFrame]:
        rows = islice(self._rows(), skip, None)
        while batch := list(islice(rows, max(1, _BATCH_CELLS // width))):
            for line, row in batch:
                if len(row) > width and "".join(row[width:]).strip():
                    raise SimfuseError(
                        f"{self.name}, line {line}: there are {len(row)} fields where the table has {width}; "
                        f"put quotes around any value that holds {self.separator!r}."
                    )
                row += [""] * (width - len(row))
            yield pl.DataFrame(
                pl.Series(str(column), [row[column] or None for _, row in batch], pl.String).cast(kind)
                for column, kind in types.items()
            )

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line that it starts on."""
        text = ""

        def lines() -> Iterator[str]:
            nonlocal text
            for text in chain.from_iterable(io.StringIO(block.decode()) for block in self._blocks()):
                yield text

        quoting = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
        reader = self._reader(lines(), quoting=quoting)
        while True:
            line = reader.line_num + 1
            try:
                yield line, next(reader)
            except StopIteration:
                return
            except csv.Error:
                if reader.line_num > line or text.count('"') == 1:
                    raise SimfuseError(f"{self.name}, line {line}: a quote opens and never closes.") from None
                yield line, self._misquoted(text)

    def _misquoted(self, line: str) -> list[str]:
        """A line whose inner quotes are escaped with a backslash, or not at all."""
        with suppress(csv.Error):
            return list(next(self._reader([line], escapechar="\\")))
        field = (
            f' *(?:"((?:[^"]|"")*)" *|([^{re.escape(self._delimiter)}\n]*))[{re.escape(self._delimiter)}\n]'
        )
        return [quoted.replace('""', '"') or bare for quoted, bare in re.findall(field, line)]

    def _reader(self, lines: Any, **dialect: Any) -> Any:
        padded = self._delimiter != " "
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=padded, strict=True, **dialect)


class _Irregular(Exception):
    """Polars would misread this text."""


def _split_outside_quotes(block: bytes) -> tuple[bytes, bytes]:
    """Whole rows, and the start of a row whose quoted field runs on into the next block."""
    end, inside = len(block), block.count(b'"') % 2
    while inside:
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        end, inside = start, (inside + block.count(b'"', start, end)) % 2
    return block[:end], block[end:]


def _find_separator(start: str) -> str:
    if stated := re.match(r'"?sep=(.)"?\n', start):
        return stated[1]
    unquoted = re.sub(r'"[^"]*"', "x", start)
    lines = [line for line in unquoted.split("\n")[:200] if line.strip()]
    common = [mark for mark in ("::", *_SEPARATORS) if 2 * sum(mark in line for line in lines) >= len(lines)]
    if not common:
        spaced = all(re.fullmatch(r" *\S+( +\S+)* +[-\d.]+ *", line) for line in lines[1:] or lines)
        return " " if spaced else next((mark for mark in _SEPARATORS if lines[-1].count(mark) > 1), ",")
    if len(common) == 1 or common[0] == "::" or not lines:
        return common[0]
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(lines[:40]), delimiters=common)
    return str(dialect and dialect.delimiter) if dialect and dialect.delimiter in common else common[0]

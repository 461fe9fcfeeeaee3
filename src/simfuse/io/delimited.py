"""Delimited text. Python's csv module reads small or irregular files, and says what is wrong with them."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from simfuse.data.coded import Coded
from simfuse.errors import SimfuseError
from simfuse.io import limits
from simfuse.io.scan import Fields, Irregular
from simfuse.io.scanning import Kinds, scan, whole_rows
from simfuse.io.source import Source

TOP_ROWS = 1000
_SEPARATORS = "\t;,|"
_SPELT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_UNIT = "\x1f"  # stands for a separator of several characters, which neither parser takes
_BATCH_CELLS = 200_000
_SMALL_BYTES = 200_000  # not worth loading a kernel for


class Delimited:
    """Rows of text fields. `top` holds the first ones, and `load` reads chosen columns of them all."""

    def __init__(self, source: Source, separator: str | None, is_list: bool) -> None:
        self.source, self.name = source, source.name
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        first_block = next(source.text_blocks(), b"")
        limits.check_memory(self.name, first_block.count(b"\n") * source.size / max(len(first_block), 1))
        self._large = len(first_block) > _SMALL_BYTES
        start = first_block[: 1 << 16].decode(errors="ignore")
        self.separator = _SPELT.get(separator, separator) if separator else _find_separator(start, is_list)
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

    def load(self, skip: int, width: int, kinds: Kinds) -> dict[int, Coded]:
        """Columns, by position, below the first `skip` rows. They come as their kinds if all can, or as text."""
        if skip < len(self.top) and self._large and len(kinds) < 200:
            no_integers: Kinds = {at: "text" if kind == "integer" else kind for at, kind in kinds.items()}
            as_text: Kinds = dict.fromkeys(kinds, "text")
            for attempt in {tuple(one.values()): one for one in (kinds, no_integers, as_text)}.values():
                with suppress(Irregular):
                    blocks = self._blocks(self._top_lines[skip] - 1)
                    blocks = whole_rows(blocks) if self._quoted else blocks
                    fields = (Fields(block, self._delimiter, self._quoted, width) for block in blocks)
                    return scan(fields, attempt, self.source.size, self.name)
        parts = {column: pl.Series(dtype=pl.String) for column in kinds}
        for batch in self._batches(skip, width):
            for column, part in parts.items():
                part.append(pl.Series([row[column] or None for row in batch], dtype=pl.String))
        return {column: Coded(part) for column, part in parts.items()}

    def filled_cells(self, skip: int, width: int) -> pl.DataFrame:
        """`row`, `column` and `cell` for each cell that is not empty."""
        parts, above = [], 0
        for batch in self._batches(skip, width):
            cells = pl.DataFrame({"cell": list(chain.from_iterable(batch))}).with_row_index("at")
            place = {"row": pl.col("at") // width + above, "column": pl.col("at") % width}
            parts.append(cells.filter(pl.col("cell") != "").select(**place, cell="cell"))
            above += len(batch)
        return pl.concat(parts)

    def _blocks(self, lines_above: int = 0) -> Iterator[bytes]:
        quotes = False
        for block in self.source.text_blocks():
            if lines_above:
                *above, block = block.split(b"\n", lines_above)
                lines_above -= len(above)
            if self.separator == " " and (
                b"  " in block or b" \n" in block or b"\n " in block or block[:1] == b" "
            ):
                block = re.sub(rb'("[^"\n]*")|(?m:^ +| +$)|( ) +', rb"\1\2", block)
            if self._delimiter == _UNIT:
                block = block.replace(self.separator.encode(), _UNIT.encode())
            quotes = quotes or b'"' in block
            if block:
                yield block
        self._one_line_rows = not quotes and self._top_lines == list(range(1, len(self.top) + 1))

    def _batches(self, skip: int, width: int) -> Iterator[list[list[str]]]:
        """Rows of exactly this width."""
        rows = islice(self._rows(), skip, None)
        while batch := list(islice(rows, max(1, _BATCH_CELLS // max(width, 1)))):
            limits.check(self.name, batch[-1][0], limits.ROWS, "rows")
            for line, row in batch:
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise SimfuseError(
                            f"{self.name}, line {line}: there are {len(row)} fields where the table has "
                            f"{width}; put quotes around any value that holds {self.separator!r}."
                        )
                    row[:] = (row + [""] * width)[:width]
            yield [row for _, row in batch]

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row, with the line that it starts on."""
        text = ""

        def lines() -> Iterator[str]:
            nonlocal text
            for block in self._blocks():
                for line in io.StringIO(block.decode()):
                    yield (text := line)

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


def _find_separator(start: str, is_list: bool) -> str:
    if stated := re.match(r'"?sep=(.)"?\n', start):
        return stated[1]
    unquoted = re.sub(r'(?<![^\n\t;,|: ])"(?:[^"]|"")*"', "x", start).replace("\0", "")
    lines = [line for line in unquoted.split("\n")[:200] if line.strip() and not line.startswith("# ")]
    marks = ("::", *_SEPARATORS)
    common = [mark for mark in marks if 2 * sum(mark in line for line in lines) >= len(lines) > 0]
    words = [line.split() for line in lines[1:-1] or lines]
    if not common and len(set(map(len, words))) == 1 and len(words[0]) > 1:
        # In a list, spaces are more likely inside titles.
        return "," if is_list and not all(row[0].isdigit() and row[1].isdigit() for row in words) else " "
    if len(common) < 2 or common[0] in ("::", "\t"):
        return (common or [mark for mark in marks if mark in unquoted and not is_list] or [","])[0]
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(line[:2000] for line in lines[:40]), delimiters=common)
    return str(dialect.delimiter) if dialect and dialect.delimiter in common else common[0]

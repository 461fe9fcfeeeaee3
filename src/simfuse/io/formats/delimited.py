"""Delimited text, a block of lines at a time.

Polars parses a block whose quotes are regular. Python's csv module takes any other, and says what is wrong with it.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.errors import SimfuseError, option
from simfuse.io import limits
from simfuse.io.formats.collect import CellKinds
from simfuse.io.formats.input_file import START_BYTES, InputFile
from simfuse.io.values import Row

# simfuse quotes just these two names when it writes ids that must not be tidied, such as " a " or 1.23E+15.
VERBATIM_HEADER = '"user"SEP"item"SEP'

_SEPARATORS = ("::", "\t", ";", ",", "|")
_SPELT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_UNIT = "\x1f"  # stands for a separator of several characters, which neither parser takes
_MOST_TOP_CELLS = 200_000
_COMMENTS = (re.compile(rb"(?m)^%.*$"), re.compile(rb"(?m)^#(?:[ #].*)?$"))
_LINES_JUDGED = 200
_FULL_SHARE = 0.9  # of the lines inside quotes, for the quotes to be strays

# Files that split into fields without a fault, but whose lines are not rows.
_NOT_TABLES = {
    rb"%%MatrixMarket": "is a Matrix Market file: open it with scipy.io.mmread, and pass the matrix",
    rb"\d+:\n": "has blocks of lines under an id and a colon: write that id on each line of its block",
    rb"(?:(?:\w*\(.*,.*\)|\[.*,.*\])\n){2}": "has tuples in brackets: write them as CSV, without the brackets",
}

# Patterns for a whole block, in which SEP is the separator.
_ANY_QUOTED_FIELD = r'(?:^|[SEP\n]) *"'
_REGULAR_LINES = r'^(?:(?:"(?:[^"\n]|"")*"|[^"SEP\n]*)[SEP\n])*$'
_REGULAR_ROWS = r'^(?:(?:"(?:[^"]|"")*"|[^"SEP\n]*)[SEP\n])*$'
_FIELD = r'(?: *"(?:[^"]++|"")*+"|(?! *"))[^SEP\n]*+'
_WHOLE_ROWS = rf"(?:(?:{_FIELD}SEP)*+{_FIELD}\n)*+"


class _Block(NamedTuple):
    text: bytes
    quote: str | None = None  # None if no field is quoted
    regular: bool = True  # Polars reads it rightly


class _BadLineError(Exception):
    """Its arguments are the line's place in its block, from 0, and the problem."""


class Delimited:
    """Rows of text fields. `top` holds the first ones, and `batches` reads chosen columns of them all."""

    names = None  # any header is among the rows

    def __init__(
        self, source: InputFile, separator: str | None, is_list: bool, top_rows: int, likely: str | None
    ) -> None:
        """`likely` is the separator of the file before this one."""
        self.source, self.name = source, source.name
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
        start = source.text_start
        for pattern, problem in _NOT_TABLES.items():
            if not is_list and re.match(pattern, start):
                raise SimfuseError(f"{self.name} {problem}.")
        self.estimated_rows = start.count(b"\n") * source.size / max(len(start), 1)
        self._comment = next((mark for mark in _COMMENTS if mark.match(start) and not is_list), None)
        self._start = (self._comment.sub(b"", start) if self._comment else start).decode()
        if not separator and likely and likely in self._start.partition("\n")[0]:
            separator = likely
        self.separator = _SPELT.get(separator or "", separator) or _find_separator(self._start, is_list)
        if set(self.separator) & set('"\r\n'):
            raise SimfuseError(f"{option('separator')} cannot hold a quote or a line end.")
        self._delimiter = self.separator if len(self.separator.encode()) == 1 else _UNIT
        self._quoted = self.separator != "::" or self._start.startswith('"')
        self.verbatim = re.match(VERBATIM_HEADER.replace("SEP", "[,\t]") + '[^"]', self._start) is not None
        self._header_comment, self.comment_lines = self._leading_comments(start)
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
        return {"format": "text", "separator": self.separator, "encoding": self.source.encoding or "ascii"}

    def place(self, row: int) -> str:
        return f"line {next(islice(self._numbered_rows(), row, None))[0] + 1}"

    def batches(self, skip: int, width: int, columns: CellKinds) -> Iterator[list[pl.Series]]:
        """These columns as text or integers, below the first `skip` rows. A blank line is a row of nulls."""
        if skip >= len(self.top):
            return
        above = self._top_lines[skip]
        for number, block in enumerate(self._blocks(above)):
            try:
                yield self._parse(block, width, columns)
            except _BadLineError as error:
                earlier = sum(one.text.count(b"\n") for one in islice(self._blocks(above), number))
                raise self._error(above + earlier, error) from None

    def filled_cells(self, skip: int, width: int | None) -> pl.DataFrame:
        """`row`, `column` and `cell` for each cell that is not empty. Without a width, rows have any length."""
        rows = islice(self._numbered_rows(), skip, None)
        parts, above = [], 0
        while batch := list(islice(rows, 1 + _MOST_TOP_CELLS // (width or 1))):
            try:
                fields = [row if width is None else self._fitted(row, width, line) for line, row in batch]
            except _BadLineError as error:
                raise self._error(0, error) from None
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

    def _parse(self, block: _Block, width: int, columns: CellKinds) -> list[pl.Series]:
        # All the columns, since Polars overlooks a row's extra fields when it picks some.
        schemas: list[dict[str, Any]] = [{str(column): pl.String for column in range(width)}]
        integers = {str(column): pl.UInt32 for column, kind in columns.items() if kind == "integer"}
        if integers and not self._may_pad_numbers(block):
            schemas.insert(0, schemas[0] | integers)
        for schema in schemas if block.regular else ():
            with suppress(pl.exceptions.PolarsError, OSError):  # such as a row that is too long
                frame = pl.read_csv(
                    block.text,
                    has_header=False,
                    separator=self._delimiter,
                    quote_char=block.quote,
                    schema=schema,
                    missing_columns="insert",
                )
                return [frame.to_series(column) for column in columns]
        rows = [self._fitted(row, width, line) for line, row in self._rows(block)]
        return [pl.Series([row[column] or None for row in rows], dtype=pl.String) for column in columns]

    def _may_pad_numbers(self, block: _Block) -> bool:
        """Polars reads `007` and `+7` as 7, which is another id."""
        text = np.frombuffer(b"\n" + block.text, np.uint8)
        before, first, second = text[:-2], text[1:-1], text[2:]
        padding = (first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))
        for mark in set("+ \t") - {self._delimiter}:
            if mark.encode() in block.text:
                padding |= first == ord(mark)
        starts = (before == ord(self._delimiter)) | (before == ord("\n")) | (before == ord('"'))
        return bool((padding & starts).any())

    def _fitted(self, row: Row, width: int, line: int) -> Row:
        if len(row) == width:
            return row
        if "".join(row[width:]).strip():
            raise _BadLineError(
                line,
                f"there are {len(row)} fields where the table has {width}; put quotes around any value that "
                f"holds {self.separator!r}, or if each line lists items, give {option('rows', 'basket')} or "
                f"{option('rows', 'user')}.",
            )
        return (row + [""] * width)[:width]

    def _error(self, lines_above: int, error: _BadLineError) -> SimfuseError:
        line, problem = error.args
        return SimfuseError(f"{self.name}, line {lines_above + line + 1}: {problem}")

    def _leading_comments(self, start: bytes) -> tuple[bytes | None, int]:
        """The last comment above the table, if it names the columns, and the number of the others."""
        if self._comment is None:
            return None, 0
        comments = list(takewhile(self._comment.match, start.split(b"\n")))
        names = comments[-1].lstrip(b"#% ").decode().split(self.separator)
        first_row = self._start.lstrip("\n").partition("\n")[0].split(self.separator)
        known = sum(column_names.key(name) in column_names.KNOWN for name in names)
        if known > 1 and len(names) == len(first_row):
            return comments[-1], len(comments) - 1
        return None, len(comments)

    def _texts(self, lines_above: int, size: int | None) -> Iterator[bytes]:
        """Whole lines with one byte between fields. A comment becomes a blank line, to keep the numbering."""

        def uncommented(comment: re.Match[bytes]) -> bytes:
            return comment[0].lstrip(b"#% ") if comment[0] == self._header_comment else b""

        for text in self.source.text_blocks(size):
            if lines_above:
                *above, text = text.split(b"\n", lines_above)
                lines_above -= len(above)
            if self._comment:
                text = self._comment.sub(uncommented, text)
            if self.separator == " " and _matches(text, r"(?m)  |^ | $"):
                text = re.sub(rb'("[^"\n]*")|(?m:^ +| +$)|( ) +', rb"\1\2", text)
            if self._delimiter == _UNIT:
                text = text.replace(self.separator.encode(), _UNIT.encode())
            if text:
                yield text

    def _blocks(self, lines_above: int = 0, size: int | None = None) -> Iterator[_Block]:
        """Whole rows. A row whose quote is still open at the end of a block moves to the next block."""
        rest, carried = b"", 0
        for text in self._texts(lines_above, size):
            text, rest = rest + text, b""
            if len(text) < 2 * carried:  # or a long field would be scanned again for each block
                rest = text
                continue
            if not (self._quoted and b'"' in text and _matches(text, self._pattern(_ANY_QUOTED_FIELD))):
                yield _Block(text)
            elif _matches(text, self._pattern(_REGULAR_LINES)):
                yield _Block(text, '"')
            else:
                spans = self._quotes_span_lines(text)
                last_line = text.rfind(b"\n", 0, -1) + 1
                end = self._end_of_whole_rows(text, 0 if spans else last_line)
                if len(text) - end <= limits.LINE_BYTES:
                    text, rest = text[:end], text[end:]
                yield self._with_odd_quotes(text, spans)
            carried = len(rest)
        if rest:
            yield self._with_odd_quotes(rest, self._quotes_span_lines(rest))

    def _with_odd_quotes(self, text: bytes, spans: bool) -> _Block:
        """Where each line is a row, the lines that have quotes are quoted afresh."""
        if spans or not text:
            return _Block(text, '"', bool(text) and _matches(text, self._pattern(_REGULAR_ROWS)))

        def requoted(line: bytes) -> bytes:
            fields = (field.replace('"', '""') for field in self._split_line(line.decode()))
            return self._delimiter.join(f'"{field}"' for field in fields).encode()

        lines = text.split(b"\n")
        return _Block(b"\n".join([requoted(line) if b'"' in line else line for line in lines]), '"')

    def _pattern(self, template: str) -> str:
        return template.replace("SEP", f"\\x{ord(self._delimiter):02x}")

    def _end_of_whole_rows(self, text: bytes, start: int) -> int:
        rows = self._whole_rows.match(text, start)
        return rows.end() if rows else start

    @cached_property
    def _whole_rows(self) -> re.Pattern[bytes]:
        return re.compile(self._pattern(_WHOLE_ROWS).encode())

    def _quotes_span_lines(self, text: bytes) -> bool:
        """They do not if the lines that they would join have all the table's fields: then they are strays."""
        inside, full = False, []
        for line in text.splitlines(keepends=True):
            was_inside = inside
            if inside:
                inside = line.count(b'"') % 2 == 0
            elif b'"' in line:
                inside = self._end_of_whole_rows(line, 0) == 0
            if (inside or was_inside) and line.strip():
                full.append(len(self._split_line(line.decode()[:-1])) == self._usual_width > 1)
            if len(full) == _LINES_JUDGED:
                break
        return sum(full) < _FULL_SHARE * len(full)

    @cached_property
    def _usual_width(self) -> int:
        lines = re.sub(r'"[^"\n]*"', "", self._start).split("\n")[:_LINES_JUDGED]
        widths = Counter(len(line.split(self.separator)) for line in lines if line)
        return widths.most_common(1)[0][0] if widths else 1

    def _numbered_rows(self, size: int | None = None) -> Iterator[tuple[int, Row]]:
        """Each row, after the number of lines above it."""
        above = 0
        for block in self._blocks(size=size):
            try:
                for line, row in self._rows(block):
                    yield above + line, row
            except _BadLineError as error:
                raise self._error(above, error) from None
            above += block.text.count(b"\n")

    def _rows(self, block: _Block) -> Iterator[tuple[int, Row]]:
        lines = block.text.decode().split("\n")[:-1]
        if block.quote is None:
            yield from enumerate(line.split(self._delimiter) for line in lines)
        else:
            reader = self._reader(line + "\n" for line in lines)
            while (line := reader.line_num) < len(lines):
                try:
                    yield line, next(reader)
                except csv.Error:
                    if reader.line_num > line + 1 or lines[line].count('"') == 1:
                        raise _BadLineError(line, "a quote opens and never closes.") from None
                    yield line, self._split_line(lines[line])

    def _split_line(self, line: str) -> Row:
        """A line that is a whole row. Its inner quotes may be doubled, follow a backslash, or stand alone."""
        plain = line.split(self._delimiter)
        if '"' not in line:
            return plain
        for escape in (None, "\\"):
            with suppress(csv.Error):
                row: Row = next(self._reader([line], escape))
                strays = len(row) < len(plain) == self._usual_width and self.separator == "\t"
                return plain if strays else row
        fields = re.findall(self._pattern(r' *(?:"((?:[^"]|"")*)" *|([^SEP\n]*))[SEP\n]'), line + "\n")
        return [quoted.replace('""', '"') or bare for quoted, bare in fields]

    def _reader(self, lines: Iterable[str], escape: str | None = None) -> Any:
        padded = self._delimiter != " "
        return csv.reader(
            lines, delimiter=self._delimiter, escapechar=escape, skipinitialspace=padded, strict=True
        )


def _matches(text: bytes, pattern: str) -> bool:
    """Polars' regular expressions take linear time, and are many times quicker than Python's."""
    return bool(pl.Series([text]).cast(pl.String).str.contains(pattern).item())


def _find_separator(start: str, is_list: bool) -> str:
    if stated := re.match(r'"?sep=(.)"?\n', start):
        return stated[1]
    unquoted = re.sub(r'(?<![^\n\t;,|: ])"(?:[^"]|"")*"', "x", start[:START_BYTES]).replace("\0", "")
    lines = [line for line in unquoted.split("\n")[:_LINES_JUDGED] if line.strip()]
    common = [mark for mark in _SEPARATORS if 2 * sum(mark in line for line in lines) >= len(lines) > 0]
    if not common:
        words = [line.split() for line in lines[1:-1] or lines]
        rare = [mark for mark in _SEPARATORS if mark in unquoted and not is_list]
        if len(set(map(len, words))) == 1 and len(words[0]) > 1:
            # In a list, spaces are more likely inside titles.
            return "," if is_list and not all(row[0].isdigit() and row[1].isdigit() for row in words) else " "
        spaced = not is_list and any(len(row) > 1 for row in words)
        return rare[0] if rare else " " if spaced else ","
    # A mark that the first line lacks is inside cells, such as those that list items.
    common = [mark for mark in common if all(mark in line for line in lines)] or common
    if len(common) == 1 or common[0] in ("::", "\t"):
        return common[0]
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(line[:2000] for line in lines[:40]), delimiters=common)
    return str(dialect.delimiter) if dialect and dialect.delimiter in common else common[0]

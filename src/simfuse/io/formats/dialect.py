"""How lines of text split into fields: the separator, and quotes that are regular, odd or stray."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.errors import SimfuseError, option
from simfuse.io import limits
from simfuse.io.formats.input_file import START_BYTES
from simfuse.io.values import Row

_SEPARATORS = ("::", "\t", ";", ",", "|")
_SPELT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_UNIT = "\x1f"  # stands for a separator of several characters, which neither parser takes
_LINES_JUDGED = 200
_FULL_SHARE = 0.9  # of the lines inside quotes, for the quotes to be strays

# Patterns for a whole block, in which SEP is the separator.
_ANY_QUOTED_FIELD = r'(?:^|[SEP\n]) *"'
_REGULAR_LINES = r'^(?:(?:"(?:[^"\n]|"")*"|[^"SEP\n]*)[SEP\n])*$'
_REGULAR_ROWS = r'^(?:(?:"(?:[^"]|"")*"|[^"SEP\n]*)[SEP\n])*$'
_FIELD = r'(?: *"(?:[^"]++|"")*+"|(?! *"))[^SEP\n]*+'
_WHOLE_ROWS = rf"(?:(?:{_FIELD}SEP)*+{_FIELD}\n)*+"


class TextBlock(NamedTuple):
    text: bytes  # whole rows
    quote: str | None = None  # None if no field is quoted
    regular: bool = True  # Polars reads it rightly

    def line_count(self) -> int:
        return int(np.count_nonzero(np.frombuffer(self.text, np.uint8) == ord("\n")))  # faster than `count`


class Dialect:
    def __init__(self, start: str, separator: str) -> None:
        """`start` is the first lines of the file."""
        self._start, self.separator = start, _SPELT.get(separator, separator)
        if set(self.separator) & set('"\r\n'):
            raise SimfuseError(f"{option('separator')} cannot hold a quote or a line end.")
        self.delimiter = self.separator if len(self.separator.encode()) == 1 else _UNIT
        self._quoted = self.separator != "::" or start.startswith('"')
        self._whole_rows = re.compile(self._pattern(_WHOLE_ROWS).encode())
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))

    def blocks(self, texts: Iterable[bytes]) -> Iterator[TextBlock]:
        """From whole lines. A row whose quote is still open at the end of a block moves to the next block."""
        rest, carried = b"", 0
        for text in map(self._with_delimiter, texts):
            text, rest = rest + text, b""
            if len(text) < 2 * carried:  # or a long field would be scanned again for each block
                rest = text
                continue
            if not (self._quoted and b'"' in text and self._matches(text, _ANY_QUOTED_FIELD)):
                yield TextBlock(text)
            elif self._matches(text, _REGULAR_LINES):
                yield TextBlock(text, '"')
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

    def rows(self, block: TextBlock) -> Iterator[tuple[int, Row | None]]:
        """Each row, after the number of the block's lines above it. It is None if its quote never closes."""
        lines = block.text.decode().split("\n")[:-1]
        if block.quote is None:
            yield from enumerate(line.split(self.delimiter) for line in lines)
            return
        reader = self._reader(line + "\n" for line in lines)
        while (line := reader.line_num) < len(lines):
            try:
                yield line, next(reader)
            except csv.Error:
                never_closes = reader.line_num > line + 1 or lines[line].count('"') == 1
                yield line, None if never_closes else self._split_line(lines[line])

    def _matches(self, text: bytes, template: str) -> bool:
        """Polars' regular expressions take linear time, and are many times quicker than Python's."""
        return bool(pl.Series([text]).cast(pl.String).str.contains(self._pattern(template)).item())

    def _pattern(self, template: str) -> str:
        return template.replace("SEP", f"\\x{ord(self.delimiter):02x}")

    def _with_delimiter(self, text: bytes) -> bytes:
        """The lines with just one byte between their fields."""
        if self.separator == " " and self._matches(text, r"(?m)  |^ | $"):
            return re.sub(rb'("[^"\n]*")|(?m:^ +| +$)|( ) +', rb"\1\2", text)
        return text.replace(self.separator.encode(), _UNIT.encode()) if self.delimiter == _UNIT else text

    def _with_odd_quotes(self, text: bytes, spans: bool) -> TextBlock:
        """Where each line is a row, the lines that have quotes are quoted afresh."""
        if spans or not text:
            return TextBlock(text, '"', bool(text) and self._matches(text, _REGULAR_ROWS))

        def requoted(line: bytes) -> bytes:
            fields = (field.replace('"', '""') for field in self._split_line(line.decode()))
            return self.delimiter.join(f'"{field}"' for field in fields).encode()

        lines = text.split(b"\n")
        return TextBlock(b"\n".join([requoted(line) if b'"' in line else line for line in lines]), '"')

    def _end_of_whole_rows(self, text: bytes, start: int) -> int:
        rows = self._whole_rows.match(text, start)
        return rows.end() if rows else start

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

    def _split_line(self, line: str) -> Row:
        """A line that is a whole row. Its inner quotes may be doubled, follow a backslash, or stand alone."""
        plain = line.split(self.delimiter)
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
        padded = self.delimiter != " "
        return csv.reader(
            lines, delimiter=self.delimiter, escapechar=escape, skipinitialspace=padded, strict=True
        )


def find_separator(start: str, is_list: bool) -> str:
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

"""Where the table is in a grid of cells: what lies above it, whether it has a header, and how wide it is."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from simfuse.data.column_names import KNOWN, TELLING, key
from simfuse.data.options import ReadOptions
from simfuse.io.formats.collect import CellKinds
from simfuse.io.formats.delimited import Delimited
from simfuse.io.formats.frames import Framed
from simfuse.io.values import BLANKS, Row, is_date, is_number

Grid = Delimited | Framed
HeaderTest = Callable[[Row, list[Row]], bool]

ENOUGH_ROWS = 10  # in fewer, a column may count up or never change by chance
_HEADING_ROWS = 30
_MADE_UP_NAME = re.compile(r"(?i)(_?c|col|column|field|var|unnamed:|v|x|f|)[ _.]?(\d+)")


class HeaderHints(NamedTuple):
    expected: set[str]  # names that mark a header, beside the usual ones
    is_header: HeaderTest | None  # replaces the usual test
    is_list: bool  # a row of one cell is an entry, and never a title above the table


class Part:
    """One file's share of a table. `skip` is the number of the grid's rows above its data."""

    def __init__(self, grid: Grid, options: ReadOptions, hints: HeaderHints, folders: dict[str, str]) -> None:
        """`folders` are the cells that the names of the file's folders give to every row."""
        self.grid, self.header = grid, grid.names
        self.typed_by_hand = grid.details["format"] in ("text", "excel")
        self.title_rows = self.skip = 0
        is_list = hints.is_list or options.rows is not None
        if self.typed_by_hand:
            self.skip = _find_start(grid.top, set() if hints.is_header else hints.expected | KNOWN, is_list)
            self.title_rows = sum(map(any, grid.top[: self.skip])) + grid.comment_lines
            first, below = next(iter(grid.top[self.skip :]), []), grid.top[self.skip + 1 :]
            if first and (options.header == "yes" if options.header else _is_header(first, below, hints)):
                self.header, self.skip = first, self.skip + 1
        made_up = bool(self.header and not hints.is_header and _is_made_up(self.header))
        self.has_header = self.header is not None and not made_up
        self.rows = [row for row in grid.top[self.skip :] if any(row)]
        ragged = is_list and self.header is None
        self.width = max(map(len, self.rows), default=0) if ragged else _width(self.header, self.rows)
        if self.header is None or (made_up and self.header[-1].isdigit()):
            names = [str(place + 1) for place in range(self.width)]
        else:
            names = _padded(self.header, self.width)
        self.partition = {name: value for name, value in folders.items() if name not in names}
        self.names = [*names, *self.partition]
        self.places = list(range(len(self.names)))  # where each of the table's columns is among these
        self.height = 0  # how many rows were last loaded

    def first_rows(self) -> Iterator[Row]:
        """With their cells in the table's order, and without repeats of the header."""
        in_order = not self.partition and self.places == sorted(self.places)
        for row in self.rows:
            if row == self.header and not row[-1].isdigit():
                continue
            if not in_order:
                cells = [*_padded(row, self.width), *self.partition.values()]
                row = [cells[place] for place in self.places]
            yield row

    def batches(self, kinds: CellKinds) -> Iterator[dict[int, pl.Series]]:
        """These columns of the table, in all of this file's rows."""
        stored = {self.places[at]: kind for at, kind in kinds.items() if self.places[at] < self.width}
        stored = stored or {0: "text"}  # to count the rows
        for cells in self.grid.batches(self.skip, self.width, stored):
            found = dict(zip(stored, cells, strict=True))
            for place, value in enumerate(self.partition.values(), self.width):
                found[place] = pl.repeat(value, len(cells[0]), dtype=pl.String, eager=True)
            yield {at: found[self.places[at]] for at in kinds}

    def type_of(self, column: int) -> pl.DataType:
        place = self.places[column]
        return self.grid.types[place] if isinstance(self.grid, Framed) and place < self.width else pl.String()


def _padded(row: Row, width: int) -> Row:
    return (row + [""] * width)[:width]


def extent(row: Row) -> int:
    """A row's length without its empty last cells."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)


def _width(header: Row | None, rows: list[Row]) -> int:
    """A few rows that are longer than the header, or than most rows, are a fault and not more columns."""
    lengths = Counter(map(len, rows))
    usual = lengths.most_common(1)[0][0] if lengths else 0
    if header is None:
        return usual
    return len(header) if any(map(any, (row[len(header) :] for row in rows))) else max(len(header), usual)


def _find_start(top: list[Row], known: set[str], is_list: bool) -> int:
    """The first row of the table, below any title or export details."""
    extents = [extent(row) for row in top]
    filled = [at for at, length in enumerate(extents) if length]
    if not filled:
        return len(top)
    usual = Counter(extents[at] for at in reversed(filled)).most_common(1)[0][0]
    heading = filled[:_HEADING_ROWS]

    def names_in(at: int) -> int:
        return 0 if any(map(is_number, top[at])) else len(known & set(map(key, top[at][:200])))

    def is_full(at: int) -> bool:
        return extents[at] == usual and all(top[at][:usual])

    named = max(heading, key=names_in)
    if names_in(named) > 1 and not any(
        extents[at] >= extents[named] and is_full(at) for at in heading if at < named
    ):
        return named
    if is_list:
        return filled[0]
    heading = list(takewhile(lambda at: not is_number(top[at][0]), heading))
    for at in heading:
        after = next((below for below in filled if below > at), at)
        if after > at + 1 and max(extents[:after]) < min(extents[after], usual):
            return after
    titles = takewhile(lambda at: extents[at] == 1 < usual, heading)
    return filled[min(len(list(titles)), len(filled) - 1)]


def _is_header(first: Row, below: list[Row], hints: HeaderHints) -> bool:
    if hints.is_header:
        return hints.is_header(first, below)
    return _names_the_columns(first, below, hints.expected) or _numbers_the_columns(first, below)


def _names_the_columns(first: Row, below: list[Row], expected: set[str]) -> bool:
    if any(is_number(cell) or is_date(cell) for cell in first):
        return False
    if len((KNOWN | expected) & set(map(key, first))) > 1:
        return True
    for at, name in enumerate(first):
        cells = _column(below, at)
        if (key(name) in TELLING or key(name) in expected) and name not in cells:
            return True
        wordy = sum(map(str.isalpha, name)) > sum(map(str.isdigit, name)) and name.lower() not in BLANKS
        if wordy and cells and all(is_number(cell) or is_date(cell) for cell in cells):
            return True
    return False


def _is_made_up(names: Row) -> bool:
    """Names such as `0,1,2`, `_c0,_c1` or `V1,V2`, perhaps after the empty name of an index."""
    parts = [_MADE_UP_NAME.fullmatch(name) for name in (names if names[0] else names[1:])]
    if len(parts) < 2 or len({part[1] if part else None for part in parts}) > 1:
        return False
    numbers = [int(part[2]) for part in parts if part]
    return numbers in (list(range(len(parts))), list(range(1, len(parts) + 1)))


def _numbers_the_columns(first: Row, below: list[Row]) -> bool:
    """`0,1,2` may also be data, so it is a header only if it is unlike the rows below."""
    if not below or not any(first) or not _is_made_up(first) or first[0] == "1":
        return False
    columns = [_column(below, at) for at in range(len(first))]
    if not first[0] or any(map(_is_other_kind, first, columns, strict=True)):
        return True
    return len(below) >= ENOUGH_ROWS and first[0] not in columns[0] and len(set(columns[0])) < len(below)


def _is_other_kind(name: str, cells: list[str]) -> bool:
    """Whether no cell has the name's letters, or like it is a short whole number."""
    return bool(cells) and not any(
        re.fullmatch(rf"{name.rstrip('0123456789')}\d{{1,7}}", cell) for cell in cells
    )


def _column(rows: list[Row], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row) and row[at]]

"""Any source as a table: where it starts, what its columns are called, and their cells."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any

import polars as pl

from simfuse.data.coded import Coded
from simfuse.data.column_names import KNOWN, TELLING, key
from simfuse.data.options import ReadOptions, flag
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.io import frames, limits
from simfuse.io.delimited import Delimited
from simfuse.io.scanning import Kinds
from simfuse.io.source import Source
from simfuse.io.values import BLANKS

Row = list[str]
HeaderTest = Callable[[Row, list[Row]], bool]

is_number = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?").fullmatch
is_date = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}\b|\d{4}-\d\d-\d\dT").match
_NO_ID = ["NULL", "null", "\\N", "NaN", "nan", "#N/A", "None", "<NA>"]
_HEADING_ROWS = 30


class Table:
    """Columns are known by position. Without a header, their names are their numbers from 1."""

    def __init__(
        self,
        source: Any,
        options: ReadOptions | None = None,
        *,
        expected: Iterable[str | None] = (),
        is_header: HeaderTest | None = None,
        is_list: bool = False,
    ) -> None:
        """`expected` adds to the names that mark a header, and `is_header` replaces that test.

        In a list, a row of one cell is an entry and never a title above the table.
        """
        options = options or ReadOptions()
        self._grid = grid = _open(source, options, is_list)
        self.name = grid.name
        self.from_file = grid.details["format"] in ("text", "excel")
        self.title_rows = self._skip = 0
        header = None if isinstance(grid, Delimited) else grid.names
        if self.from_file:
            stated = {key(name) for name in expected if name and not name.isdigit()}
            self._skip = _find_start(grid.top, set() if is_header else stated | KNOWN, is_list)
            self.title_rows = sum(map(any, grid.top[: self._skip]))
            first, below = next(iter(grid.top[self._skip :]), []), grid.top[self._skip + 1 :]
            found = is_header(first, below) if is_header else _is_header(first, below, stated)
            if first and (options.header == "yes" if options.header else found):
                header, self._skip = first, self._skip + 1
        rows = grid.top[self._skip :]
        self.has_header = header is not None
        ragged = is_list and header is None
        self._width = max(map(len, rows), default=0) if ragged else _width(header, rows)
        numbers = [str(at + 1) for at in range(self._width)]
        self.names = numbers if header is None else (header + [""] * self._width)[: self._width]
        self._rows = [row for row in rows if any(row)]
        self.columns = [
            at for at in range(self._width) if (header and self.names[at]) or any(self.cells(at))
        ]  # without the empty ones that a trailing separator leaves

    @property
    def details(self) -> dict[str, Any]:
        return self._grid.details | {"header": self.has_header}

    @property
    def empty(self) -> bool:
        return not self._rows

    def cells(self, column: int) -> list[str]:
        """The first cells of a column, as text."""
        return [row[column] if column < len(row) else "" for row in self._rows]

    def label(self, column: int) -> str:
        return repr(self.names[column]) if self.has_header and self.names[column] else str(column + 1)

    def find(self, name: str, option: str) -> int:
        """The column that an option names."""
        for names, wanted in ((self.names, name), ([key(one) for one in self.names], key(name))):
            if wanted in names:
                return names.index(wanted)
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        hint = did_you_mean(name, self.names) if self.has_header else f" Give a number, 1 to {self._width}."
        raise SimfuseError(f"{flag(option)}: {self.name} has no column {name!r}.{hint}")

    def load(self, kinds: Kinds) -> dict[int, Coded]:
        """Whole columns, blank rows included. Text may come already parsed, as the kind asked for."""
        return self._grid.load(self._skip, self._width, kinds)

    def load_text(self, columns: Iterable[int]) -> dict[int, pl.Series]:
        return {at: column.rows() for at, column in self.load(dict.fromkeys(columns, "text")).items()}

    def filled_cells(self) -> pl.DataFrame:
        """`row`, `column` and `cell` for each cell that is not empty."""
        return self._grid.filled_cells(self._skip, self._width)

    def error(self, row: int, column: int, problem: str) -> SimfuseError:
        """An error about one cell of what `load` returned."""
        place = self._grid.place(self._skip + row)
        return SimfuseError(f"{self.name}, {place}, column {self.label(column)}: {problem}")

    def tidy(self, column: pl.Series) -> pl.Series:
        """Text, with null for an empty cell. What was typed into a file loses the spaces around it."""
        text = frames.as_text(column)
        # Most text is plain, and one look is cheaper than three passes.
        if self.from_file and text.str.contains(r"^[^!-~]|[^ -~]|[^!-~]$").any():
            text = text.str.strip_chars().str.strip_chars("\0").str.normalize("NFC")
        return text.replace("", None) if (text == "").any() else text

    def ids(self, column: pl.Series) -> pl.Series:
        """A column of ids with null for an empty cell, in a type that `as_ids` takes."""
        if column.dtype.is_integer() or column.dtype.is_float():
            return column.fill_nan(None) if column.dtype.is_float() else column
        text = self.tidy(column)
        self.check_length(text, "an id")
        if (
            self.from_file and (full_width := text.str.contains("^[０-９]+$")).any()
        ):  # as East Asian keyboards type
            text = text.str.normalize("NFKC").zip_with(full_width.fill_null(False), text)
        if not text.head(100).str.contains(r"[^\d.,E+]").any():
            text = self._numeric_ids(text)
        absent = text.is_in(_NO_ID).fill_null(False)
        if absent.any() and text.filter(~absent).str.contains(r"^\d+(\.0+)?$").all():
            return text.set(absent, None)  # among numbers, a database's NULL is no one
        return text

    def _numeric_ids(self, text: pl.Series) -> pl.Series:
        """What spreadsheets do to ids that look like numbers."""
        if len(rounded := text.filter(text.str.contains(r"^\d[.,]\d+E\+\d\d$"))):
            raise SimfuseError(
                f"{self.name} has the id {rounded[0]}, which a spreadsheet has rounded; "
                "export it again with that column formatted as text."
            )
        whole = text.head(1).str.ends_with("0").all() and text.str.contains(r"^\d+,0+$").all()
        return text.str.replace(",", ".", literal=True) if whole else text

    def check_length(self, text: pl.Series, what: str) -> None:
        if (text.str.len_bytes() > limits.FIELD_CHARACTERS).any():
            longest = text.str.len_chars().fill_null(0).top_k(1)[0]
            limits.check(self.name, longest, limits.FIELD_CHARACTERS, f"characters in {what}")


def read_table(source: Any, columns: Iterable[str] = (), **options: Any) -> pl.DataFrame:
    """A side file as text, null where a cell is empty, without its blank rows.

    `columns` are the names to expect: they are found in any letter case, or in order if there is no header.
    """
    expected = list(columns)
    table = Table(source, ReadOptions.of(**options), expected=expected)
    spelling = {key(name): name for name in expected}
    names = [spelling.get(key(name), name) for name in table.names]
    if not table.has_header:
        names = (expected + names[len(expected) :])[: len(names)]
    if not table.columns:
        return pl.DataFrame(schema=dict.fromkeys(expected, pl.String))
    loaded = table.load_text(table.columns)
    named = zip(distinct_names(names[at] or str(at + 1) for at in loaded), loaded.values(), strict=True)
    frame = pl.DataFrame({name: table.tidy(column) for name, column in named})
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))


def distinct_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or callable(getattr(type(source), "read", None))


def _open(source: Any, options: ReadOptions, is_list: bool) -> Delimited | frames.Framed:
    if not is_file(source):
        return frames.from_memory(source, keep_index=options.wide is not None)
    file = Source(source, options.encoding)
    return frames.from_file(file, options.sheet) or Delimited(file, options.separator, is_list)


def _extent(row: Row) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)


def _width(header: Row | None, rows: list[Row]) -> int:
    """A few rows that are longer than the header, or than most rows, are a fault and not more columns."""
    lengths = Counter(len(row) for row in rows if any(row))
    usual = lengths.most_common(1)[0][0] if lengths else 0
    if header is None:
        return usual
    return len(header) if any(map(any, (row[len(header) :] for row in rows))) else max(len(header), usual)


def _find_start(top: list[Row], known: set[str], is_list: bool) -> int:
    """The first row of the table, below any title or export details."""
    extents = [_extent(row) for row in top]
    filled = [at for at, extent in enumerate(extents) if extent]
    if not filled:
        return len(top)
    usual = Counter(extents[at] for at in reversed(filled)).most_common(1)[0][0]
    heading = filled[:_HEADING_ROWS]

    def names_in(at: int) -> int:
        return 0 if any(map(is_number, top[at])) else len(known & set(map(key, top[at][:200])))

    named = max(heading, key=names_in)
    if names_in(named) > 1 and all(
        extents[at] < extents[named] or not (all(top[at][: extents[at]]) and extents[at] == usual)
        for at in heading
        if at < named
    ):
        return named
    if is_list:
        return filled[0]
    heading = list(takewhile(lambda at: not is_number(top[at][0]), heading))
    for at in heading:
        after = next((below for below in filled if below > at), at)
        if after > at + 1 and max(extents[:after]) < min(extents[after], usual):
            return after
    titles = takewhile(lambda at: extents[at] == 1 < usual or top[at][0].startswith("# "), heading)
    return filled[min(len(list(titles)), len(filled) - 1)]


def _is_header(first: Row, below: list[Row], stated: set[str]) -> bool:
    if any(is_number(cell) or is_date(cell) for cell in first):
        return False
    if len((KNOWN | stated) & set(map(key, first))) > 1:
        return True
    for at, name in enumerate(first):
        cells = [row[at] for row in below if at < len(row) and row[at]]
        if (key(name) in TELLING or key(name) in stated) and name not in cells:
            return True
        wordy = sum(map(str.isalpha, name)) > sum(map(str.isdigit, name)) and name.lower() not in BLANKS
        if wordy and cells and all(is_number(cell) or is_date(cell) for cell in cells):
            return True
    return False

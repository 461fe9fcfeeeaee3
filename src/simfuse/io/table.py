"""Any source as one table: its columns, what their first cells look like, and all their cells on demand."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise, starmap
from operator import ne
from typing import Any

import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.data.column_names import key
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, did_you_mean, option
from simfuse.io import limits
from simfuse.io.contents import Contents
from simfuse.io.formats.collect import CellKind, CellKinds, collect
from simfuse.io.formats.frames import Framed
from simfuse.io.formats.layout import ENOUGH_ROWS, HeaderHints, HeaderTest, Part
from simfuse.io.formats.opening import SAMPLE_ROWS, open_many, open_one
from simfuse.io.id_cells import clean_ids
from simfuse.io.paths import is_file, source_files
from simfuse.io.values import BLANKS, as_text, counted, distinct_names, lacks_clock_time, with_clock_times


class Table:
    """`rows` are the first that are not blank. Without a header, `names` are the columns' numbers from 1."""

    def __init__(
        self,
        source: Any,
        options: ReadOptions | None = None,
        *,
        expected: Iterable[str | None] = (),
        is_header: HeaderTest | None = None,
        is_list: bool = False,
    ) -> None:
        """The keywords are those of `HeaderHints`."""
        self.options = options = options or ReadOptions()
        self.notes: list[str] = []
        self.repeated_headers = 0
        hints = HeaderHints(
            {key(name) for name in expected if name and not name.isdigit()}, is_header, is_list
        )
        if isinstance(source, list | tuple) and len(source) == 1 and is_file(source[0]):
            source = source[0]
        files = source_files(source)
        if len(files) > 1 or (files and is_file(source) and os.path.isdir(source)):  # noqa: PTH112
            self._parts = open_many(files, options, hints, self.notes)
            self.name = os.fspath(source) if is_file(source) else "the files"
        else:
            self._parts = [open_one(files[0] if files else source, options, hints)]
            self.name = self._parts[0].grid.name
        self._first = first = self._parts[0]
        self.names, self.header, self.has_header = first.names, first.header, first.has_header
        self.typed_by_hand = first.typed_by_hand
        self.rows = list(islice(chain.from_iterable(part.first_rows() for part in self._parts), SAMPLE_ROWS))
        self.has_enough_rows = len(self.rows) >= ENOUGH_ROWS
        self.verbatim = all(part.grid.verbatim for part in self._parts)
        self.complete = len(self.rows) < SAMPLE_ROWS and all(part.grid.complete for part in self._parts)
        limits.check_memory(self.name, sum(part.grid.estimated_rows for part in self._parts))
        self._note_guesses()

    def _note_guesses(self) -> None:
        if self._first.title_rows:
            self.notes.append(f"Skipped {counted(self._first.title_rows, 'row')} above the table.")
        if self.header and not self.has_header:
            advice = f"; if it is data, give {option('header', 'no')}" if self.typed_by_hand else ""
            self.notes.append(f"The header only numbers the columns{advice}.")
        encoding = self.details.get("encoding", "utf")
        if not self.options.encoding and not encoding.startswith(("utf", "ascii")):
            self.notes.append(
                f"Read the text as {encoding}; if letters look wrong, give {option('encoding')}."
            )

    @property
    def details(self) -> dict[str, Any]:
        return self._first.grid.details | {"header": self.has_header}

    def columns(self) -> list[Column]:
        """Without the empty columns that a trailing separator leaves."""
        every = (Column(self, place) for place in range(len(self.names)))
        return [column for column in every if column.heading or any(column.cells)]

    def dropped(self) -> set[Column]:
        return {self.find(name, "drop_col") for name in self.options.drop_col or ()}

    def kept(self) -> list[Column]:
        dropped = self.dropped()
        return [column for column in self.columns() if column not in dropped]

    def find(self, name: str, option_name: str) -> Column:
        """The column that an option names."""
        for names, wanted in ((self.names, name), ([key(one) for one in self.names], key(name))):
            if wanted in names:
                return Column(self, names.index(wanted))
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return Column(self, int(name) - 1)
        hint = (
            did_you_mean(name, self.names) if self.has_header else f" Give a number, 1 to {len(self.names)}."
        )
        raise SimfuseError(f"{option(option_name)}: {self.name} has no column {name!r}.{hint}")

    def stated(self, role: str) -> Column | None:
        """The column that the options give this role, if they do."""
        name = getattr(self.options, f"{role}_col")
        return None if name is None else self.find(name, f"{role}_col")

    def load(self, kinds: Mapping[Column, CellKind]) -> dict[Column, Coded]:
        """Whole columns, blank rows included. Text may come already parsed, as the kind asked for."""
        loaded = collect(self._batches, {column.place: kind for column, kind in kinds.items()})
        return {column: loaded[column.place] for column in kinds}

    def frame(self, columns: Mapping[str, Column], ids: Iterable[str] = ()) -> pl.DataFrame:
        """Whole columns under these names, blank rows included: some as ids, and the others as tidy text."""
        loaded = self.load(dict.fromkeys(columns.values(), "text"))
        cells = {name: loaded[column].rows() for name, column in columns.items()}
        return pl.DataFrame(
            {name: self.ids(one) if name in ids else self.tidy(one) for name, one in cells.items()}
        )

    def _batches(self, kinds: CellKinds) -> Iterator[pl.DataFrame]:
        total = self.repeated_headers = 0
        mixed = {at for at in kinds if len({part.type_of(at) for part in self._parts}) > 1}
        for part in self._parts:
            part.height = 0
            for cells in part.batches(kinds):
                batch = pl.DataFrame(
                    {str(at): as_text(one) if at in mixed else one for at, one in cells.items()}
                )
                part.height += len(batch)
                total += len(batch)
                limits.check(self.name, total, limits.ROWS, "rows")
                yield self._without_headers(batch, part)

    def _without_headers(self, batch: pl.DataFrame, part: Part) -> pl.DataFrame:
        """Files that were joined end to end repeat their header. Those rows become blank."""
        places = {at: part.places[int(at)] for at in batch.columns}
        names = {at: part.names[place] for at, place in places.items() if place < part.width}
        if not names or not part.typed_by_hand or part.header is None or part.names[part.width - 1].isdigit():
            return batch
        last = max(names, key=int)
        if batch[last].dtype != pl.String or not (batch[last] == names[last]).any():
            return batch
        stripped = {at: pl.col(at).cast(pl.String).fill_null("").str.strip_chars(' \ufeff"') for at in names}
        is_header = pl.all_horizontal(stripped[at] == name for at, name in names.items())
        self.repeated_headers += batch.select(is_header.sum()).item()
        return batch.select(pl.when(~is_header).then(pl.all()).name.keep())

    def filled_cells(self) -> pl.DataFrame:
        """`row`, `column` and `cell` for each cell that is not empty."""
        found, above = [], 0
        for part in self._parts:
            cells = part.grid.filled_cells(part.skip, None if self.options.rows else part.width)
            part.height = cells.select(pl.col("row").max().fill_null(0)).item() + 1
            column = pl.col("column").replace(part.places, list(range(len(part.places))))
            found.append(cells.with_columns(pl.col("row") + above, column))
            above += part.height
        return pl.concat(found)

    def locate(self, row: int) -> str:
        """The file and the line of a row of what was last loaded."""
        for part in self._parts:
            if row < part.height:
                break
            row -= part.height
        return f"{part.grid.name}, {part.grid.place(part.skip + row)}"

    def tidy(self, cells: pl.Series) -> pl.Series:
        """Text, with null for an empty cell. What was typed into a file loses the spaces around it."""
        text = as_text(cells)
        # Most text is plain, and one look is cheaper than three passes.
        if self.typed_by_hand and text.str.contains(r"^[^!-~]|[^ -~]|[^!-~]$").any():
            text = text.str.strip_chars().str.strip_chars("\0").str.normalize("NFC")
        return text.replace("", None) if (text == "").any() else text

    def ids(self, cells: pl.Series) -> pl.Series:
        """Ids, with null for an empty cell, in a type that `as_ids` takes."""
        numeric = cells.dtype.is_integer() or cells.dtype.is_float()
        if self.verbatim and not numeric:
            return cells.replace("", None)
        # Outside CSV, text has its own type, so that in plain rows and in simfuse's exports it is meant as such.
        plain = self.names[:2] in (["user", "item"], ["1", "2"], ["1"])
        meant_as_text = plain and isinstance(self._first.grid, Framed)
        return clean_ids(cells if numeric else self.tidy(cells), self.name, self.typed_by_hand, meant_as_text)


@dataclass(frozen=True)
class Column(Contents):
    """The first rows decide, unless their order could mislead, as when they all belong to one user."""

    table: Table
    place: int  # from 0

    def __str__(self) -> str:
        """As a message names it."""
        return repr(self.heading) if self.heading else str(self.place + 1)

    @property
    def name(self) -> str:
        return self.table.names[self.place]

    @property
    def heading(self) -> str:
        """Its name, if someone gave it one."""
        return self.name if self.table.has_header else ""

    @property
    def key(self) -> str:
        return key(self.heading)

    @property
    def words(self) -> set[str]:
        return set(column_names.words(self.heading))

    @property
    def is_unnamed(self) -> bool:
        """Whether there is a header, and it leaves this column without a name."""
        return (self.table.header or [])[self.place : self.place + 1] == [""]

    @cached_property
    def cells(self) -> list[str]:
        return [row[self.place] if self.place < len(row) else "" for row in self.table.rows]

    @cached_property
    def _whole(self) -> Coded:
        return self.table.load({self: "text"})[self].map(self.table.tidy)

    def error(self, row: int, problem: str) -> SimfuseError:
        return SimfuseError(f"{self.table.locate(row)}, column {self}: {problem}")

    def has_at_most(self, distinct: int) -> bool:
        """Whether many rows have no more than this many values between them."""
        if not self.table.has_enough_rows or len(self.distinct) > distinct:
            return False
        return self.table.complete or self._whole.used().drop_nulls().n_unique() <= distinct

    @property
    def is_constant(self) -> bool:
        return self.has_at_most(1)

    @cached_property
    def filled_share(self) -> float:
        if self.table.complete or 2 * len(self.filled) > len(self.cells):
            return len(self.filled) / max(len(self.cells), 1)
        blank = self._whole.values.str.to_lowercase().is_in(BLANKS).fill_null(True)
        return self._whole.count(~blank) / len(self._whole)

    @property
    def never_repeats(self) -> bool:
        if self.repeats:
            return False
        return self.table.complete or self._whole.used().n_unique() >= len(self._whole)

    @property
    def counts_rows(self) -> bool:
        """Whether it runs 0, 1, 2… or 1, 2, 3…"""
        if self.cells[:1] not in (["0"], ["1"]) or not (self.table.has_enough_rows or self.is_unnamed):
            return False
        return self.cells == [str(int(self.cells[0]) + row) for row in range(len(self.cells))]

    @property
    def counts_lines(self) -> bool:
        """Whether it counts the table's rows, or starts again just where another column changes."""
        if self.counts_rows:
            return self.never_repeats
        if not self.table.has_enough_rows or self.cells[0] not in ("0", "1"):
            return False
        if len(self.distinct) < 2 or not all(map(str.isdecimal, self.cells)):
            return False
        numbers = list(map(int, self.cells))
        start = min(numbers)
        if not all(number in (start, before + 1) for before, number in pairwise(numbers)):
            return False
        restarts = [number == start for number in numbers[1:]]
        return any(restarts == list(starmap(ne, pairwise(other.cells))) for other in self.table.columns())

    def clock_among(self, others: Iterable[Column]) -> Column | None:
        """The column with the times of day that these dates lack, as `Order Time` has for `Order Date`."""
        if not (self.holds_dates or self.holds_compact_dates) or not all(map(lacks_clock_time, self.filled)):
            return None
        clocks = [other for other in others if other.holds_clock_times]
        if not self.table.has_header:
            return next((clock for clock in clocks if clock.place == self.place + 1), None)
        named = [clock for clock in clocks if column_names.names_clock_of(clock.heading, self.heading)]
        return max(named, key=lambda clock: len(clock.words & self.words), default=None)


def read_table(source: Any, columns: Iterable[str] = ()) -> pl.DataFrame:
    """A side file as text, null where a cell is empty, without its blank rows.

    `columns` are the names to expect: they are found in any letter case, or in order if there is no header.
    If "time" is one of them, a column of dates takes in its column of clock times.
    """
    expected = list(columns)
    table = Table(source, expected=expected)
    if not (found := table.columns()):
        return pl.DataFrame(schema=dict.fromkeys(expected, pl.String))
    spelling = {key(name): name for name in expected}
    in_order = {} if table.has_header else dict(enumerate(expected))
    wanted = (in_order.get(one.place) or spelling.get(one.key) or one.name or str(one) for one in found)
    names = dict(zip(found, distinct_names(wanted), strict=True))
    frame = table.frame({name: column for column, name in names.items()})
    for dates in found if "time" in expected else ():
        if (clock := dates.clock_among(found)) and names[clock] in frame:
            frame = frame.with_columns(with_clock_times(frame[names[dates]], frame[names[clock]]))
            frame = frame.drop(names[clock])
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))

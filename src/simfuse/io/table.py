"""Any source as one table: what its columns are called, their first cells, and all their cells on demand."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from simfuse.data.coded import Coded
from simfuse.data.column_names import key
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, did_you_mean, option
from simfuse.io import limits, paths
from simfuse.io.formats import database, json_records
from simfuse.io.formats.collect import CellKinds, OtherKindError, collect
from simfuse.io.formats.delimited import Delimited
from simfuse.io.formats.frames import Framed, from_columnar_file, from_memory
from simfuse.io.formats.input_file import InputFile
from simfuse.io.formats.layout import Grid, HeaderTest, Layout
from simfuse.io.formats.workbook import from_workbook
from simfuse.io.id_cells import clean_ids
from simfuse.io.values import Row, as_text, counted, distinct_names

SAMPLE_ROWS = 1000  # the rows by which columns are judged
_LATER_ROWS = 12  # enough to tell the header of a later file from its data


@dataclass
class _Part:
    """One of the table's files."""

    layout: Layout
    places: list[int]  # where each of the table's own columns is in this file
    partition: Row  # the cells that its folders' names give to every row
    rows: int = 0  # how many were last loaded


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
        self._options = options = options or ReadOptions()
        self.notes: list[str] = []
        self.rows: list[Row] = []  # the first ones that are not blank
        self.repeated_headers = 0
        self._parts: list[_Part] = []
        self._partition_names: Row = []
        self._by_start: dict[str, list[Path]] = {}
        source = (
            source[0]
            if isinstance(source, list | tuple) and len(source) == 1 and is_file(source[0])
            else source
        )
        files = paths.source_files(source)
        alone = len(files) < 2 and not (files and os.path.isdir(source if is_file(source) else ""))  # noqa: PTH112
        names = {key(name) for name in expected if name and not name.isdigit()}
        for file in files or [source]:
            grid = self._open(file, is_list, None if alone else _short_name(file, files))
            layout = Layout(grid, options.header, names, is_header, is_list or options.rows is not None)
            partition = {} if alone else paths.partition_values(file)
            if (layout.rows or not layout.grid.complete) and (
                alone or self._is_no_copy(file, layout, partition)
            ):
                self._add(layout, partition)
                names |= {key(name) for name in layout.header or () if not layout.made_up_header}
        if not self._parts:
            self._add(layout, {})
        self._first = first = self._parts[0].layout
        self.name = first.grid.name if alone else _name_of_many(source)
        self.names = first.names + self._partition_names
        self.has_header = first.header is not None and not first.made_up_header
        self.typed_by_hand = first.typed_by_hand
        self.verbatim = all(part.layout.grid.verbatim for part in self._parts)
        self.complete = len(self.rows) < SAMPLE_ROWS and all(
            part.layout.grid.complete for part in self._parts
        )
        # Without the empty columns that a trailing separator leaves.
        self.columns = [
            at for at, name in enumerate(self.names) if (self.has_header and name) or any(self.cells(at))
        ]
        rows = sum(part.layout.grid.estimated_rows for part in self._parts)
        limits.check_memory(self.name, rows)
        self._describe(len(self._parts))

    def _open(self, source: Any, is_list: bool, name: str | None) -> Grid:
        options, first = self._options, self._parts[0].layout if self._parts else None
        top_rows = max(SAMPLE_ROWS - len(self.rows), _LATER_ROWS + (first.skip if first else 0))
        if paths.is_address(source):
            rows = database.query_postgresql(source, options.query)
            return Framed(rows.lazy(), paths.without_password(source), top_rows, format="postgresql")
        if not is_file(source):
            if isinstance(source, list | tuple) and any(
                paths.is_address(one) for one in source[:SAMPLE_ROWS]
            ):
                raise SimfuseError("A database must be the only source; join its tables in the query.")
            return from_memory(
                source, top_rows, keep_index=options.wide is not None, ragged=options.rows is not None
            )
        file = InputFile(source, options.encoding, name)
        if file.start.startswith(paths.SQLITE_START):
            if file.path is None or file.packed:
                raise SimfuseError(f"{file.name} is a SQLite database, which must be a plain file on disk.")
            return Framed(
                database.query_sqlite(file.path, options.query).lazy(), file.name, top_rows, format="sqlite"
            )
        if options.query is not None:
            raise SimfuseError(f"{option('query')} is for a database, and {file.name} is not one.")
        if file.start.startswith((b"PAR1\x15", b"ARROW1\0")):
            return from_columnar_file(file, top_rows)
        if file.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return from_workbook(file, options.sheet, top_rows)
        if json_records.is_json(file):
            return Framed(json_records.read_json(file).lazy(), file.name, top_rows, format="json")
        return Delimited(
            file, options.separator, is_list, top_rows, first.grid.details.get("separator") if first else None
        )

    def _is_no_copy(self, file: Path, layout: Layout, partition: dict[str, str]) -> bool:
        """A second download or a compressed twin would count every row again."""
        alike = self._by_start.setdefault(str((layout.rows[: _LATER_ROWS // 2], partition)), [])
        for other in alike:
            if InputFile(other, None).digest() == InputFile(file, None).digest():
                self.notes.append(f"Left out {layout.grid.name}, which is a copy of {other.name}.")
                return False
        if len(alike) == 1:
            self.notes.append(
                f"{layout.grid.name} starts with the same rows as {alike[0].name}, and both count."
            )
        alike.append(file)
        return True

    def _add(self, layout: Layout, partition: dict[str, str]) -> None:
        partition = {name: value for name, value in partition.items() if name not in layout.names}
        if not self._parts:
            self._partition_names = list(partition)
        first = self._parts[0].layout if self._parts else layout
        ours, theirs = [*first.names, *self._partition_names], [*layout.names, *partition]
        places = list(range(first.width))
        if ours != theirs and not self._options.rows:
            own_keys, keys = (distinct_names(map(key, one.names)) for one in (first, layout))
            if set(own_keys) != set(keys) or set(partition) != set(self._partition_names):
                raise SimfuseError(
                    f"The files disagree on their columns: {first.grid.name} has {_listed(ours, theirs, first)}, "
                    f"and {layout.grid.name} has {_listed(theirs, ours, layout)}. Name only the files that "
                    "belong together, as with a pattern such as 'orders-*.csv'."
                )
            places = [keys.index(name) for name in own_keys]
        part = _Part(layout, places, [partition.get(name, "") for name in self._partition_names])
        self._parts.append(part)
        for row in layout.rows[: SAMPLE_ROWS - len(self.rows)]:
            if ours != theirs or partition:
                row = [row[at] if at < len(row) else "" for at in places] + part.partition
            self.rows += [] if row == first.header and not row[-1].isdigit() else [row]

    def _describe(self, files: int) -> None:
        if files > 1:
            self.notes.append(f"Read {counted(files, 'file')} as one table.")
        if self._first.title_rows:
            self.notes.append(f"Skipped {counted(self._first.title_rows, 'row')} above the table.")
        if self._first.made_up_header:
            advice = f"; if it is data, give {option('header', 'no')}" if self.typed_by_hand else ""
            self.notes.append(f"The header only numbers the columns{advice}.")
        encoding = self.details.get("encoding", "utf")
        if not self._options.encoding and not encoding.startswith(("utf", "ascii")):
            self.notes.append(
                f"Read the text as {encoding}; if letters look wrong, give {option('encoding')}."
            )

    @property
    def details(self) -> dict[str, Any]:
        return self._first.grid.details | {"header": self.has_header}

    @property
    def empty(self) -> bool:
        return not self.rows

    def cells(self, column: int) -> list[str]:
        """The first cells of a column, as text."""
        return [row[column] if column < len(row) else "" for row in self.rows]

    def label(self, column: int) -> str:
        return repr(self.names[column]) if self.has_header and self.names[column] else str(column + 1)

    def is_unnamed(self, column: int) -> bool:
        """Whether there is a header, and it leaves this column without a name."""
        return self._first.header is not None and self._first.header[column : column + 1] == [""]

    def find(self, name: str, option_name: str) -> int:
        """The column that an option names."""
        for names, wanted in ((self.names, name), ([key(one) for one in self.names], key(name))):
            if wanted in names:
                return names.index(wanted)
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        hint = (
            did_you_mean(name, self.names) if self.has_header else f" Give a number, 1 to {len(self.names)}."
        )
        raise SimfuseError(f"{option(option_name)}: {self.name} has no column {name!r}.{hint}")

    def load(self, kinds: CellKinds) -> dict[int, Coded]:
        """Whole columns, blank rows included. Text may come already parsed, as the kind asked for."""
        without_integers: CellKinds = {
            at: "text" if kind == "integer" else kind for at, kind in kinds.items()
        }
        for attempt in [kinds] if kinds == without_integers else [kinds, without_integers]:
            with suppress(OtherKindError):
                return collect(self._batches(attempt), attempt)
        all_text: CellKinds = dict.fromkeys(kinds, "text")
        return collect(self._batches(all_text), all_text)

    def load_text(self, columns: Iterable[int]) -> dict[int, pl.Series]:
        return {at: column.rows() for at, column in self.load(dict.fromkeys(columns, "text")).items()}

    def _batches(self, columns: CellKinds) -> Iterator[pl.DataFrame]:
        width, total, self.repeated_headers = self._first.width, 0, 0
        own = [column for column in columns if column < width] or [0]
        mixed = {column for column in own if len({_type_of(part, column) for part in self._parts}) > 1}
        for part in self._parts:
            layout, part.rows = part.layout, 0
            kinds = {part.places[at]: columns.get(at, "text") for at in own}
            for cells in layout.grid.batches(layout.skip, layout.width, kinds):
                found = {at: as_text(one) if at in mixed else one for at, one in zip(own, cells, strict=True)}
                for at, value in enumerate(part.partition, width):
                    found[at] = pl.repeat(value, len(cells[0]), dtype=pl.String, eager=True)
                batch = pl.DataFrame({str(at): found[at] for at in columns})
                part.rows += len(batch)
                total += len(batch)
                limits.check(self.name, total, limits.ROWS, "rows")
                yield self._without_headers(batch, part, own)

    def _without_headers(self, batch: pl.DataFrame, part: _Part, columns: list[int]) -> pl.DataFrame:
        """Files that were joined end to end repeat their header. Those rows become blank."""
        layout = part.layout
        names = {str(at): layout.names[part.places[at]] for at in columns if str(at) in batch.columns}
        if not names or not layout.typed_by_hand or layout.header is None or layout.names[-1].isdigit():
            return batch
        last = max(names, key=int)
        if batch[last].dtype != pl.String or not (batch[last] == names[last]).any():
            return batch
        stripped = {at: pl.col(at).cast(pl.String).fill_null("").str.strip_chars(' \ufeff"') for at in names}
        repeats = batch.select(
            pl.all_horizontal(stripped[at] == name for at, name in names.items())
        ).to_series()
        self.repeated_headers += int(repeats.sum())
        return batch.select(pl.when(~repeats).then(pl.all()).name.keep())

    def filled_cells(self) -> pl.DataFrame:
        """`row`, `column` and `cell` for each cell that is not empty."""
        found, above = [], 0
        for part in self._parts:
            layout = part.layout
            cells = layout.grid.filled_cells(layout.skip, None if self._options.rows else layout.width)
            part.rows = cells.select(pl.col("row").max().fill_null(0)).item() + 1
            column = pl.col("column").replace(part.places, list(range(len(part.places))))
            found.append(cells.with_columns(pl.col("row") + above, column))
            above += part.rows
        return pl.concat(found)

    def error(self, row: int, column: int, problem: str) -> SimfuseError:
        """An error about one cell of what was last loaded."""
        for part in self._parts:
            if row < part.rows:
                break
            row -= part.rows
        grid = part.layout.grid
        place = grid.place(part.layout.skip + row)
        return SimfuseError(f"{grid.name}, {place}, column {self.label(column)}: {problem}")

    def tidy(self, column: pl.Series) -> pl.Series:
        """Text, with null for an empty cell. What was typed into a file loses the spaces around it."""
        text = as_text(column)
        # Most text is plain, and one look is cheaper than three passes.
        if self.typed_by_hand and text.str.contains(r"^[^!-~]|[^ -~]|[^!-~]$").any():
            text = text.str.strip_chars().str.strip_chars("\0").str.normalize("NFC")
        return text.replace("", None) if (text == "").any() else text

    def ids(self, column: pl.Series) -> pl.Series:
        """A column of ids with null for an empty cell, in a type that `as_ids` takes."""
        numeric = column.dtype.is_integer() or column.dtype.is_float()
        if self.verbatim and not numeric:
            return column.replace("", None)
        # Outside CSV, text has its own type, so that in plain rows and in simfuse's exports it is meant as such.
        meant = isinstance(self._first.grid, Framed) and self.names[:2] in (
            ["user", "item"],
            ["1", "2"],
            ["1"],
        )
        return clean_ids(column if numeric else self.tidy(column), self.name, self.typed_by_hand, meant)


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


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or callable(getattr(type(source), "read", None))


def _type_of(part: _Part, column: int) -> Any:
    grid = part.layout.grid
    return grid.schema.dtypes()[part.places[column]] if isinstance(grid, Framed) else pl.String()


def _short_name(file: Path, files: list[Path]) -> str:
    """Enough of a path to tell the file from the others."""
    return file.name if files[0].parent == files[-1].parent == file.parent else str(file)


def _name_of_many(source: Any) -> str:
    return "the files" if isinstance(source, list | tuple) else os.fspath(source)


def _listed(names: Row, others: Row, layout: Layout) -> str:
    if layout.header is None:
        return f"{counted(len(names), 'column')} and no header"
    shown = names if len(names) <= 8 else [*[name for name in names if name not in others][:8], "…"]
    return ", ".join(shown)

"""A source to its parts: each file is opened by what it holds, and is lined up with the first."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from simfuse.data.column_names import key
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, option
from simfuse.io import paths
from simfuse.io.formats import database, json_records
from simfuse.io.formats.delimited import Delimited
from simfuse.io.formats.frames import Framed, from_columnar_file, from_memory
from simfuse.io.formats.input_file import InputFile
from simfuse.io.formats.layout import Grid, HeaderHints, Part
from simfuse.io.formats.workbook import from_workbook
from simfuse.io.values import counted, distinct_names

SAMPLE_ROWS = 1000  # the rows by which columns are judged
_LATER_ROWS = 12  # enough to tell the header of a later file from its data
_MOST_LISTED = 8  # columns in a message


def open_one(source: Any, options: ReadOptions, hints: HeaderHints) -> Part:
    """A file, a stream, a database, or something in memory."""
    grid: Grid
    if paths.is_address(source):
        rows = database.query_postgresql(source, options.query)
        grid = Framed(rows, paths.without_password(source), SAMPLE_ROWS, format="postgresql")
    elif paths.is_file(source):
        grid = _open_file(InputFile(source, options.encoding), options, hints.is_list, SAMPLE_ROWS, None)
    elif isinstance(source, list | tuple) and any(map(paths.is_address, source[:SAMPLE_ROWS])):
        raise SimfuseError("A database must be the only source; join its tables in the query.")
    else:
        grid = from_memory(source, SAMPLE_ROWS, keep_index=bool(options.wide), ragged=bool(options.rows))
    return Part(grid, options, hints, {})


def open_many(files: list[Path], options: ReadOptions, hints: HeaderHints, notes: list[str]) -> list[Part]:
    """Without the empty files and the copies. If all are empty, the last is kept."""
    parts: list[Part] = []
    by_start: dict[str, list[Path]] = defaultdict(list)
    wanted, top_rows, separator = SAMPLE_ROWS, SAMPLE_ROWS, None
    for path in files:
        name = path.name if files[0].parent == files[-1].parent == path.parent else str(path)
        grid = _open_file(
            InputFile(path, options.encoding, name), options, hints.is_list, top_rows, separator
        )
        part = Part(grid, options, hints, paths.partition_values(path))
        alike = by_start[str((part.rows[: _LATER_ROWS // 2], part.partition))]
        if (grid.complete and not part.rows) or _is_copy(path, name, alike, notes):
            continue
        alike.append(path)
        parts.append(part)
        if not options.rows:
            _line_up(part, parts[0])
        if part.has_header:
            hints.expected.update(map(key, part.header or ()))
        wanted -= len(part.rows)
        top_rows, separator = max(wanted, _LATER_ROWS + parts[0].skip), parts[0].grid.details.get("separator")
    if len(parts) > 1:
        notes.append(f"Read {counted(len(parts), 'file')} as one table.")
    return parts or [part]


def _open_file(
    file: InputFile, options: ReadOptions, is_list: bool, top_rows: int, likely_separator: str | None
) -> Grid:
    if file.start.startswith(paths.SQLITE_START):
        if file.path is None or file.packed:
            raise SimfuseError(f"{file.name} is a SQLite database, which must be a plain file on disk.")
        return Framed(database.query_sqlite(file.path, options.query), file.name, top_rows, format="sqlite")
    if options.query is not None:
        raise SimfuseError(f"{option('query')} is for a database, and {file.name} is not one.")
    if file.start.startswith((b"PAR1\x15", b"ARROW1\0")):
        return from_columnar_file(file, top_rows)
    if file.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return from_workbook(file, options.sheet, top_rows)
    if json_records.is_json(file):
        return Framed(json_records.read_json(file), file.name, top_rows, format="json")
    return Delimited(file, options.separator, is_list, top_rows, likely_separator)


def _is_copy(path: Path, name: str, alike: list[Path], notes: list[str]) -> bool:
    """A second download or a compressed twin would count every row again. `alike` start with the same rows."""
    for other in alike:
        if InputFile(other, None).digest() == InputFile(path, None).digest():
            notes.append(f"Left out {name}, which is a copy of {other.name}.")
            return True
    if len(alike) == 1:
        notes.append(f"{name} starts with the same rows as {alike[0].name}, and both count.")
    return False


def _line_up(part: Part, first: Part) -> None:
    wanted, own = (distinct_names(map(key, one.names)) for one in (first, part))
    if set(wanted) != set(own):
        raise SimfuseError(
            f"The files disagree on their columns: {_described(first, part)}, and {_described(part, first)}. "
            "Name only the files that belong together, as with a pattern such as 'orders-*.csv'."
        )
    if wanted != own:
        part.places = [own.index(name) for name in wanted]


def _described(part: Part, other: Part) -> str:
    names = part.names
    if part.header is None:
        return f"{part.grid.name} has {counted(len(names), 'column')} and no header"
    if len(names) > _MOST_LISTED:
        names = [*[name for name in names if name not in other.names][:_MOST_LISTED], "…"]
    return f"{part.grid.name} has {', '.join(names)}"

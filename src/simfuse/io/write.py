"""Results out: batches of rows to a file or to standard output."""

import gzip
import os
import secrets
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.io.formats.delimited import VERBATIM_HEADER
from simfuse.io.id_cells import would_change
from simfuse.io.values import as_written

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")
_SYNONYMS = {"txt": "csv", "tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}
_SHEET_ROWS = 1_048_576
_EXACT_IN_A_SHEET = 10**15


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which replaces `path` only if the block ends well."""
    given = Path(path).expanduser()
    target = given.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        if given.exists() and not given.is_file() and not given.is_dir():
            yield given  # a pipe or a device is written to, never replaced
            return
        if given.is_dir():
            raise SimfuseError(f"Cannot write {path}: it is a folder, so add a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise SimfuseError(f"Cannot write {path}: it is read-only.")
        try:
            draft.touch(target.stat().st_mode if target.exists() else 0o666, exist_ok=False)
            mode = (target if target.exists() else draft).stat().st_mode
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.chmod(mode)  # a writer may have replaced the draft with a private file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = "its folder does not exist" if not target.parent.is_dir() else error.strerror or error
        raise SimfuseError(f"Cannot write {path}: {reason}.") from error


def output_format(path: str | os.PathLike[str] | None, format: str | None = None) -> str:
    """The format that `write_table` will use. Call it early, to refuse a bad name before the work."""
    if format is None and path is not None:
        format = Path(Path(path).name.lower().removesuffix(".gz")).suffix[1:]
    format = _SYNONYMS.get(format or "", format) or "csv"
    if format not in FORMATS:
        raise SimfuseError(f"Cannot write {format!r} files; use one of {', '.join(FORMATS)}.")
    return format


def write_table(
    frames: Iterable[pl.DataFrame] | pl.DataFrame,
    path: str | os.PathLike[str] | None,
    format: str | None = None,
) -> int:
    """Write batches that have the same columns, and count the rows. None or "-" is standard output."""
    path = None if path == "-" else path
    format = output_format(path, format)
    rows = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
            rows += len(frame)
            yield frame

    with ExitStack() as stack:
        file: Any = sys.stdout.buffer
        if path is None:
            sys.stdout.flush()
        else:
            file = stack.enter_context(stack.enter_context(atomic_path(path)).open("wb"))
            if str(path).lower().endswith(".gz"):
                file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        batches = counted()
        first = next(batches, pl.DataFrame())
        if format == "parquet":
            _write_parquet(chain([first], batches), file)
        elif format == "xlsx":
            _write_workbook(first.columns, chain([first], batches), file)
        else:
            file.writelines(text.encode() for text in _as_text(first, batches, format))
        file.flush()
    return rows


def _as_text(first: pl.DataFrame, others: Iterator[pl.DataFrame], format: str) -> Iterator[str]:
    frames = chain([first], others)
    if format == "jsonl":
        yield from (frame.write_ndjson() for frame in frames)
    elif format == "json":
        opening = "[\n"
        for frame in filter(len, frames):
            yield opening + frame.write_ndjson()[:-1].replace("\n", ",\n")
            opening = ",\n"
        yield "[]\n" if opening == "[\n" else "\n]\n"
    else:
        separator = "\t" if format == "tsv" else ","
        header = first.clear().write_csv(separator=separator)
        ids = [column for column in first[:, :2] if column.dtype == pl.String]
        if first.columns[:2] == ["user", "item"] and any(map(would_change, ids)):
            header = header.replace(
                f"user{separator}item{separator}", VERBATIM_HEADER.replace("SEP", separator)
            )
        yield header
        yield from (frame.write_csv(separator=separator, include_header=False) for frame in frames)


def _write_parquet(frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    # Polars cannot append, so the batches wait on disk instead of in memory.
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for number, frame in enumerate(frames):
            frame.write_ipc(part := Path(folder, str(number)), compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))
        pl.concat(parts, how="vertical_relaxed").sink_parquet(file)


def _write_workbook(header: list[str], frames: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    held, rows = [], 1
    for frame in frames:
        held.append(frame)
        if (rows := rows + len(frame)) > _SHEET_ROWS:
            raise SimfuseError(
                f"A sheet holds only {_SHEET_ROWS - 1:,} rows; write .csv or .parquet instead."
            )
    table = pl.concat(held, how="vertical_relaxed")
    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        # `write` would make a formula of "=1" or "{=1}", and a link of "http://".
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, header, book.add_format({"bold": True}))
        for number, row in enumerate(pl.DataFrame(map(_for_a_sheet, table)).iter_rows(), 1):
            sheet.write_row(number, 0, row)


def _for_a_sheet(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _EXACT_IN_A_SHEET).any():
        return column.cast(pl.String)
    if column.dtype == pl.Float32:
        return as_written(column)
    return column

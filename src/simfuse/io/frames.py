"""Tables that arrive whole: frames in memory, workbooks, Parquet, Arrow and JSON."""

import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.coded import Coded
from simfuse.data.ids import id_text
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.io import limits
from simfuse.io.delimited import TOP_ROWS
from simfuse.io.scanning import Kinds, encode
from simfuse.io.source import Source

_MANY_ROWS = 200_000
_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)


class Framed:
    """The same face as `Delimited`, over a Polars frame. `names` is None if no names came with it."""

    def __init__(self, frame: pl.LazyFrame, name: str, names: list[str] | None, **details: Any) -> None:
        self.name, self.names, self.details = name, names, details
        self._frame, self._schema = frame, frame.collect_schema()
        limits.check(name, len(self._schema), limits.COLUMNS, "columns")
        limits.check(name, rows := frame.select(pl.len()).collect().item(), limits.ROWS, "rows")
        limits.check_memory(name, rows)
        head = frame.head(min(TOP_ROWS, 2 + 500_000 // (len(self._schema) + 1))).collect()
        columns = [as_text(column).str.strip_chars().fill_null("").to_list() for column in head]
        self.top = [list(row) for row in zip(*columns, strict=True)]

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def load(self, skip: int, width: int, kinds: Kinds) -> dict[int, Coded]:
        """The columns keep their own types."""
        try:
            frame = self._frame.slice(skip).select(pl.nth(list(kinds))).collect()
        except _DAMAGE as error:
            raise _damaged(self.name, error) from None

        def coded(values: pl.Series) -> Coded:
            worded = values.dtype in (pl.String, pl.Categorical, pl.Enum)
            return encode(values) if worded and len(values) > _MANY_ROWS else Coded(values)

        return dict(zip(kinds, map(coded, frame), strict=True))

    def filled_cells(self, skip: int, width: int) -> pl.DataFrame:
        columns = [
            column.rows() for column in self.load(skip, width, dict.fromkeys(range(width), "text")).values()
        ]
        parts = []
        for at, cells in enumerate(columns):
            rows = (cells.is_not_nan() if cells.dtype.is_float() else cells.is_not_null()).arg_true()
            part = pl.DataFrame({"row": rows, "cell": as_text(cells.gather(rows))})
            parts.append(part.insert_column(1, pl.Series("column", np.full(len(rows), at, np.uint32))))
        return pl.concat(parts)


def as_text(column: pl.Series) -> pl.Series:
    """Any column as text. A list becomes `Comedy|Drama`."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype == pl.List and not column.dtype.inner.is_nested():  # type: ignore[attr-defined]
        return column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return text_column(column.name, column.to_list())
    return column.cast(pl.String)


def text_column(name: str, values: Iterable[Any]) -> pl.Series:
    def text(value: Any) -> str | None:
        if isinstance(value, list | tuple | np.ndarray):
            return "|".join(map(id_text, value))
        return None if value is None or value != value else id_text(value)

    return pl.Series(name, [text(value) for value in values], pl.String)


def from_memory(data: Any, keep_index: bool) -> Framed:
    """A pandas, Polars or Arrow frame, a dict of columns, a two-dimensional array or a list of rows."""
    if type(data).__module__.partition(".")[0] == "pandas":
        data = _from_pandas(data if data.ndim == 2 else data.to_frame(), keep_index)
    elif isinstance(data, Mapping):
        if len({len(values) if hasattr(values, "__len__") else -1 for values in data.values()} | {-1}) != 2:
            raise SimfuseError(
                "A dict must hold columns of one length, such as {'user': [...], 'item': [...]}."
            )
        data = pl.DataFrame(text_column(str(name), values) for name, values in data.items())
    elif isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype != object:
        data = pl.from_numpy(data, orient="row")
    elif hasattr(data, "__arrow_c_stream__"):
        data = pl.DataFrame(data)
    elif isinstance(data, Iterable) and not isinstance(data, bytes | pl.LazyFrame):
        data = _from_rows(list(data))
    elif not isinstance(data, pl.LazyFrame):
        raise SimfuseError(f"Cannot read a {type(data).__name__}; give a file, a frame or a SciPy matrix.")
    names = data.collect_schema().names()
    numbered = [name.removeprefix("column_") for name in names]
    unnamed = numbered in ([str(at + first) for at in range(len(names))] for first in (0, 1))
    return Framed(data.lazy(), "the frame", None if unnamed else names, format="frame")


def _from_rows(rows: list[Any]) -> pl.DataFrame:
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return pl.DataFrame(text_column(str(name), (row.get(name) for row in rows)) for name in names)
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) for row in rows):
        raise SimfuseError("A list must hold rows of one length, such as (user, item, rating).")
    return pl.DataFrame(text_column(str(at), values) for at, values in enumerate(zip(*rows, strict=True)))


def _from_pandas(frame: Any, keep_index: bool) -> pl.DataFrame:
    labelled = keep_index and type(frame.index).__name__ != "RangeIndex"
    if labelled or any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.columns.has_duplicates:
        raise SimfuseError(
            f"The frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    return pl.DataFrame(_from_pandas_column(column).alias(id_text(name)) for name, column in frame.items())


def _from_pandas_column(column: Any) -> pl.Series:
    try:
        if column.dtype != object:
            return pl.Series(column)
    except (ImportError, TypeError, ValueError, pl.exceptions.PolarsError):  # no PyArrow, or mixed categories
        pass
    return text_column("", column.astype(object).where(column.notna(), None))


def from_file(source: Source, sheet: str | None) -> Framed | None:
    """The table in a file that is not delimited text."""
    start = next(source.blocks(64), b"")
    try:
        if start.startswith((b"PAR1\x15", b"ARROW1\0")):
            kind = "parquet" if start.startswith(b"PAR1") else "arrow"
            scan: Any = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
            unpacked = source.path and source.path.suffix not in (".gz", ".bz2", ".xz", ".zip")
            frame = scan(source.path if unpacked else io.BytesIO(b"".join(source.blocks())), glob=False)
            return Framed(frame, source.name, frame.collect_schema().names(), format=kind)
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _from_workbook(source, sheet)
        text = b"".join(next(source.text_blocks(), b"")[:4096].split())
        if text.startswith((b'{"', b'[{"', b"[]")):
            frame = _from_json(source, lines=text.startswith(b"{"))
            return Framed(frame.lazy(), source.name, frame.columns, format="json")
    except _DAMAGE as error:
        raise _damaged(source.name, error) from None
    return None


def _damaged(name: str, error: BaseException) -> SimfuseError:
    return SimfuseError(f"{name} is damaged or cut short ({str(error).partition(chr(10))[0]}).")


def _from_workbook(source: Source, sheet: str | None) -> Framed:
    import fastexcel

    try:
        book = fastexcel.read_excel(b"".join(source.blocks()))
        names = book.sheet_names
        if sheet is not None:
            numbered = {str(number): name for number, name in enumerate(names, 1)}
            if sheet not in names and sheet not in numbered:
                raise SimfuseError(f"{source.name} has no sheet {sheet!r}.{did_you_mean(sheet, names)}")
            names = [sheet if sheet in names else numbered[sheet]]
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
        tables = [one for one in sheets if one.width > 1 and one.height > 1 and one.visible == "visible"]
        if len(tables) > 1:
            choices = ", ".join(repr(one.name) for one in tables)
            raise SimfuseError(f"{source.name} has tables on the sheets {choices}; choose one with --sheet.")
        if not sheets:
            raise SimfuseError(f"{source.name} is damaged: it has no sheet.")
        chosen = (tables or sheets)[0]
        return Framed(chosen.to_polars().lazy(), source.name, None, format="excel", sheet=chosen.name)
    except fastexcel.FastExcelError as error:
        raise _damaged(source.name, error) from None


def _from_json(source: Source, lines: bool) -> pl.DataFrame:
    if not lines:
        return _from_rows(_parse_json(source.name, b"".join(source.text_blocks()), 1))
    parts, first_line = [], 1
    for block in source.text_blocks():
        try:  # every field as text, so that a long id is not rounded and 42 may sit beside "a42"
            names = pl.scan_ndjson(io.BytesIO(block), infer_schema_length=None).collect_schema()
            kinds = {name: kind if kind.is_nested() else pl.String() for name, kind in names.items()}
            parts.append(pl.DataFrame(map(as_text, pl.read_ndjson(io.BytesIO(block), schema=kinds))))
        except _DAMAGE:  # Python takes the NaN that Python writes, and says which line is wrong
            numbered = enumerate(block.split(b"\n"), first_line)
            parts.append(
                _from_rows([_parse_json(source.name, line, at) for at, line in numbered if line.strip()])
            )
        first_line += block.count(b"\n")
    return pl.concat(parts, how="diagonal")


def _parse_json(name: str, text: bytes, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise SimfuseError(f"{name}, line {first_line + error.lineno - 1}: bad JSON ({error.msg}).") from None
    except (RecursionError, ValueError) as error:
        raise _damaged(name, error) from None

"""Tables that come with their columns: frames in memory, Parquet and Arrow."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.ids import id_text
from simfuse.errors import SimfuseError
from simfuse.io import limits
from simfuse.io.formats.collect import CellKinds
from simfuse.io.formats.input_file import InputFile
from simfuse.io.values import as_text, cell_column, distinct_names

# Polars refuses a zone such as +05:30. The moments themselves are UTC, and `flattened` drops the zone.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_BATCH_ROWS = 1_000_000
_MOST_TOP_CELLS = 500_000


class Framed:
    """The same face as `Delimited`, over a Polars frame. `names` is None if no names came with it."""

    comment_lines = 0
    verbatim = False

    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, name: str, top_rows: int, named: bool = True, **details: Any
    ) -> None:
        self.name, self.details = name, details
        with refusing_damage(name):
            limits.check(name, len(frame.collect_schema()), limits.COLUMNS, "columns")
            self._frame = flattened(frame.lazy())
            width = len(self._frame.collect_schema())
            self.estimated_rows = frame.lazy().select(pl.len()).collect().item()
            head = self._frame.head(min(top_rows, 2 + _MOST_TOP_CELLS // (width + 1))).collect()
        self.names, self.types = head.columns if named else None, head.dtypes
        self.complete = len(head) == self.estimated_rows
        columns = [as_text(column).str.strip_chars().fill_null("").to_list() for column in head]
        self.top = [list(row) for row in zip(*columns, strict=True)]

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def batches(self, skip: int, width: int, columns: CellKinds) -> Iterator[list[pl.Series]]:
        """These columns, in their own types, below the first `skip` rows."""
        chosen = self._frame.slice(skip).select(pl.nth(list(columns)))
        with refusing_damage(self.name):
            if self.estimated_rows <= _BATCH_ROWS:
                yield chosen.collect().get_columns()
            else:
                yield from (batch.get_columns() for batch in chosen.collect_batches(chunk_size=_BATCH_ROWS))

    def filled_cells(self, skip: int, width: int | None) -> pl.DataFrame:
        with refusing_damage(self.name):
            frame = self._frame.slice(skip).collect()
        parts = []
        for column, cells in enumerate(frame.get_columns()[:width]):
            rows = (cells.is_not_nan() if cells.dtype.is_float() else cells.is_not_null()).arg_true()
            places = {"row": rows, "column": np.full(len(rows), column, np.uint32)}
            parts.append(pl.DataFrame(places | {"cell": as_text(cells.gather(rows))}))
        return pl.concat(parts)


@contextmanager
def refusing_damage(name: str, *errors: type[Exception]) -> Iterator[None]:
    caught: tuple[type[BaseException], ...] = (*DAMAGE, *errors)
    try:
        yield
    except caught as error:
        first_line = str(error).partition("\n")[0]
        raise SimfuseError(f"{name} is damaged or cut short ({first_line}).") from None


def flattened(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Nested fields as columns with dotted names. A list of records gives a column of lists for each field."""
    schema = frame.collect_schema()
    kinds = schema.values()
    if not any(kind.is_nested() or isinstance(kind, pl.Datetime | pl.BaseExtension) for kind in kinds):
        return frame
    columns = [
        leaf for at, (name, kind) in enumerate(schema.items()) for leaf in _leaves(name, pl.nth(at), kind)
    ]
    names = distinct_names(name for name, _ in columns)
    return frame.select(column.alias(name) for name, (_, column) in zip(names, columns, strict=True))


def _leaves(name: str, column: pl.Expr, kind: Any) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(kind, pl.BaseExtension):
        yield from _leaves(name, column.ext.storage(), kind.ext_storage())
    elif isinstance(kind, pl.Struct):
        for field in kind.fields:
            yield from _leaves(_dotted(name, field.name), column.struct.field(field.name), field.dtype)
    elif isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
        for field in kind.inner.fields:
            values = column.list.eval(pl.element().struct.field(field.name))
            yield from _leaves(_dotted(name, field.name), values, pl.List(field.dtype))
    elif isinstance(kind, pl.Datetime):
        yield name, column.to_physical().cast(pl.Datetime(kind.time_unit))
    else:
        yield name, column


def _dotted(outer: str, inner: object) -> str:
    """A key such as `$date` only gives the type of its value."""
    return outer if outer and str(inner).startswith("$") else f"{outer}.{inner}".removeprefix(".")


def from_records(records: Iterable[Mapping[Any, Any]]) -> pl.DataFrame:
    """Python's dicts as text, flattened in the same way."""
    rows = [_fields("", record) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame(cell_column(name, [row.get(name) for row in rows]) for name in names)


def _fields(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        parts = [_fields(_dotted(name, key), inner) for key, inner in value.items()]
        return {key: inner for part in parts for key, inner in part.items()}
    if isinstance(value, list) and value and all(isinstance(one, Mapping) for one in value):
        parts = [_fields(name, one) for one in value]
        keys = dict.fromkeys(key for part in parts for key in part)
        return {key: [part.get(key) for part in parts] for key in keys}
    return {name: value}


def from_columnar_file(source: InputFile, top_rows: int) -> Framed:
    """A Parquet or Arrow file."""
    kind = "parquet" if source.start.startswith(b"PAR1") else "arrow"
    scan: Any = pl.scan_parquet if kind == "parquet" else pl.scan_ipc
    content = source.path if source.path and not source.packed else io.BytesIO(b"".join(source.blocks()))
    with refusing_damage(source.name):
        frame = scan(content, glob=False, hive_partitioning=False)
    return Framed(frame, source.name, top_rows, format=kind)


def from_memory(data: Any, top_rows: int, keep_index: bool, ragged: bool) -> Framed:
    """A pandas, Polars or Arrow frame, a dict of columns, a two-dimensional array or a list of rows."""
    if type(data).__module__.partition(".")[0] == "pandas":
        data = _from_pandas(data if data.ndim == 2 else data.to_frame(), keep_index)
    elif isinstance(data, Mapping):
        lengths = {len(values) if hasattr(values, "__len__") else None for values in data.values()}
        if len(lengths) != 1 or None in lengths:
            raise SimfuseError(
                "A dict must hold columns of one length, such as {'user': [...], 'item': [...]}."
            )
        data = pl.DataFrame(cell_column(str(name), list(values)) for name, values in data.items())
    elif isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype != object:
        data = pl.from_numpy(data, orient="row")
    elif hasattr(data, "__arrow_c_stream__"):
        data = pl.DataFrame(data)
    elif isinstance(data, Iterable) and not isinstance(data, bytes | pl.LazyFrame):
        data = from_rows(list(data), ragged)
    elif not isinstance(data, pl.LazyFrame):
        raise SimfuseError(f"Cannot read a {type(data).__name__}; give a file, a frame or a SciPy matrix.")
    names = data.collect_schema().names()
    numbered = [name.removeprefix("column_") for name in names]
    unnamed = numbered in ([str(at + first) for at in range(len(names))] for first in (0, 1))
    return Framed(data, "the frame", top_rows, named=not unnamed, format="frame")


def from_rows(rows: list[Any], ragged: bool = False) -> pl.DataFrame:
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        return from_records(rows)
    if not all(
        isinstance(row, list | tuple | np.ndarray) and (ragged or len(row) == len(rows[0])) for row in rows
    ):
        raise SimfuseError(
            "A list must hold paths, or rows of one length, such as (user, item, rating); "
            "if each row lists items, give rows='basket' or rows='user'."
        )
    return pl.DataFrame(cell_column(str(at), values) for at, values in enumerate(zip_longest(*rows)))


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
    if column.dtype.name.startswith("period"):
        column = column.dt.to_timestamp()
    try:
        if column.dtype != object and not isinstance((values := pl.Series(column)).dtype, pl.BaseExtension):
            return values
    except ImportError, TypeError, ValueError, pl.exceptions.PolarsError:  # no PyArrow, or mixed categories
        pass
    return cell_column("", column.astype(object).tolist())

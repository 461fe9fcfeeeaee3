"""The small files of a query: pairs to predict, lists of ids, a history, exclusions."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import polars as pl

from simfuse.data import column_names
from simfuse.data.ids import as_ids
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError
from simfuse.io.columns import _holds_times, by_name
from simfuse.io.feedback import parse_values
from simfuse.io.frames import text_column
from simfuse.io.table import Table, is_file
from simfuse.io.values import parse_times


def read_pairs(source: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """`user` and `item`, a row for each row of the source, and `time` if it has one.

    `options` are those of the training data.
    """
    options = options or ReadOptions()
    table = Table(source, expected=(options.user_col, options.item_col))
    if table.empty:
        return pl.DataFrame(schema={"user": pl.Int64, "item": pl.Int64})
    columns = _pair_columns(table, options)
    return _ids(table, columns, _times(table, options, columns.values()))


def read_ids(source: Any, axis: Literal["user", "item"]) -> pl.Series:
    """The ids in a file, a frame or any iterable, in order."""
    if _is_list(source):
        values = source.drop_nulls() if isinstance(source, pl.Series) else _values(source)
        return as_ids(values).alias(axis)
    table = Table(source, is_list=True)
    if table.empty:
        return pl.Series(axis, dtype=pl.Int64)
    column = by_name(table, axis, table.columns)
    if column is None and table.has_header and len(table.columns) > 1:
        column = next((at for at in table.columns if column_names.key(table.names[at]) == "id"), None)
        if column is None:
            raise SimfuseError(f"{table.name} needs one column of ids, or a column named {axis}.")
    return _ids(table, {axis: table.columns[0] if column is None else column})[axis]


def read_history(source: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """`item` (ids or titles), `value` (null where none is given), and `time` if the source has one."""
    if _is_ratings_series(source):
        source = source.to_dict()
    if _is_list(source):
        source = _values(source)
        if not any(isinstance(entry, tuple | list | Mapping) for entry in source):
            return pl.DataFrame({"item": as_ids(source)}).with_columns(value=pl.lit(None, pl.Float32))
        source = [entry if isinstance(entry, tuple | list | Mapping) else (entry, None) for entry in source]
    elif isinstance(source, Mapping) and not any(isinstance(value, list) for value in source.values()):
        items = as_ids(source.keys())
        values = parse_values(
            text_column("", source.values()),
            ReadOptions(),
            lambda at, why: SimfuseError(f"The rating of {items[at]!r} in the history: {why}"),
        )
        return pl.DataFrame({"item": items, "value": values})
    table = Table(source, is_list=True)
    if table.empty:
        return pl.DataFrame(schema={"item": pl.Int64, "value": pl.Float32})
    item = by_name(table, "item", table.columns)
    item = table.columns[0] if item is None else item
    times = _times(table, options or ReadOptions(), [item])
    others = [column for column in table.columns if column != item and column not in times]
    value = by_name(table, "rating", others)
    if value is None and others and (not table.has_header or len(others) == 1):
        value = others[0] if column_names.key(table.names[others[0]]) not in column_names.KNOWN else None
    if value is None:
        return _ids(table, {"item": item}, times).with_columns(value=pl.lit(None, pl.Float32))
    loaded = table.load_text([item, value])
    values = parse_values(loaded[value], ReadOptions(), lambda row, why: table.error(row, value, why))
    history = pl.DataFrame({"item": table.ids(loaded[item]), "value": values})
    history = history.with_columns(times.values()).drop_nulls("item")
    return history.with_columns(item=as_ids(history["item"]))


def read_exclusions(source: Any, options: ReadOptions | None = None) -> pl.DataFrame:
    """A column `item`, and before it `user` if the source holds pairs."""
    options = options or ReadOptions()
    if _is_list(source) and not isinstance(source, pl.Series):
        source = _values(source)
    if _is_list(source) and not any(isinstance(one, tuple | list | Mapping) for one in source[:1]):
        return read_ids(source, "item").to_frame()
    table = Table(source, expected=(options.user_col, options.item_col), is_list=True)
    if table.empty:
        return pl.DataFrame(schema={"item": pl.Int64})
    item = _find(table, "item", options.item_col, table.columns)
    others = [column for column in table.columns if column != item]
    if len(table.columns) == 1 or (
        item is not None and _find(table, "user", options.user_col, others) is None
    ):
        return _ids(table, {"item": table.columns[0] if item is None else item})
    return _ids(table, _pair_columns(table, options))


def _is_ratings_series(source: Any) -> bool:
    """A pandas Series may hold items, or ratings with the items as its index."""
    if not hasattr(source, "iloc") or source.ndim != 1 or source.dtype.kind not in "fiu":
        return False
    named_index = source.index.name is not None or source.index.dtype.kind not in "iu"
    return column_names.key(str(source.name)) not in column_names.ITEMS and (
        named_index or source.dtype.kind == "f"
    )


def _is_list(source: Any) -> bool:
    if is_file(source) or isinstance(source, Mapping) or hasattr(source, "columns"):
        return False
    return isinstance(source, Iterable) and getattr(source, "ndim", 1) == 1


def _values(source: Any) -> list[Any]:
    return list(source.to_pylist() if hasattr(source, "to_pylist") else source)


def _find(table: Table, role: str, trained: str | None, free: list[int]) -> int | None:
    if table.has_header and trained is not None:
        for column in free:
            if column_names.key(table.names[column]) == column_names.key(trained):
                return column
    return by_name(table, role, free)


def _pair_columns(table: Table, options: ReadOptions) -> dict[str, int]:
    free, found = list(table.columns), {}
    for role, trained in (("user", options.user_col), ("item", options.item_col)):
        column = _find(table, role, trained, free)
        # Numbers hold for a file that is laid out like the training file, not for one of two columns.
        numbered = trained and trained.isdecimal() and len(table.columns) > 2
        if column is None and numbered and int(trained or 0) - 1 in free:
            column = int(trained or 0) - 1
        if column is not None:
            found[role] = column
            free.remove(column)
    if len(found) + len(free) < 2:
        raise SimfuseError(f"{table.name} needs two columns: user and item.")
    return {role: found[role] if role in found else free.pop(0) for role in ("user", "item")}


def _times(table: Table, options: ReadOptions, taken: Iterable[int]) -> dict[int, pl.Series]:
    free = [column for column in table.columns if column not in taken]
    column = _find(table, "time", options.time_col, free)
    if column is None:
        column = next((at for at in free if _holds_times(table.cells(at), bare=True)), None)
    if column is None:
        return {}
    cells = table.load_text([column])[column]
    times = parse_times(cells, options.date_order, lambda row, why: table.error(row, column, why))
    return {column: times.alias("time")}


def _ids(table: Table, columns: dict[str, int], times: dict[int, pl.Series] | None = None) -> pl.DataFrame:
    loaded = table.load_text(columns.values())
    frame = pl.DataFrame({role: table.ids(loaded[column]) for role, column in columns.items()})
    blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
    for role, column in columns.items():
        if (gaps := frame[role].is_null() & ~blank).any():
            raise table.error(gaps.arg_true()[0], column, f"the {role} is empty.")
    ids = pl.DataFrame([as_ids(column).alias(column.name) for column in frame.filter(~blank)])
    return ids.with_columns(column.filter(~blank) for column in (times or {}).values())

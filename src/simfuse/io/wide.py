"""The user-item matrix itself: a wide sheet, or a SciPy matrix."""

import re
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, option
from simfuse.io.columns import kept_columns
from simfuse.io.contents import Contents
from simfuse.io.feedback import parse_values
from simfuse.io.table import Table
from simfuse.io.values import ANSWERS, BLANKS, Row, is_number

_LEADING_COLUMNS = 4  # where a form puts the time of each answer
_SUMMARIES = {"total", "sum", "mean", "average", "avg", "count", "grandtotal"}


def open_sheet(source: Any, options: ReadOptions) -> Table:
    not_names = {
        *BLANKS,
        *ANSWERS,
        *(one.lower() for one in (options.missing or []) + (options.unrated or [])),
    }

    def is_header(first: Row, below: list[Row]) -> bool:
        corner, *cells = first or [""]
        if any(cell.lower() not in not_names and not is_number(cell) for cell in cells):
            return True
        while cells and not cells[-1]:
            cells.pop()
        if not all(cells) or len(set(cells)) < len(cells) or is_number(corner):
            return False
        ratings = {cell for row in below for cell in row[1:]}
        labels = [row[0] for row in below if row and row[0]]
        if not corner or column_names.key(corner) in column_names.KNOWN or all(map(is_number, labels)):
            return True
        return all(map(str.isdigit, cells)) and 2 * len(set(cells) - ratings) > len(cells) > 3

    return Table(source, options, is_header=is_header)


def sheet_events(table: Table, options: ReadOptions, notes: list[str]) -> dict[str, Coded]:
    """`user`, `item` and `value` for each filled cell, and `title` if a column has them."""
    columns = kept_columns(table, options)
    down, across = ("user", "item") if options.wide == "users" else ("item", "user")
    title = None if options.title_col is None else table.find(options.title_col, "title_col")
    if title is not None and down != "item":
        raise SimfuseError(
            f"{option('title_col')} needs {option('wide', 'items')}, or a file of {option('items')}."
        )
    stated_label = getattr(options, f"{down}_col")
    dates = [at for at in columns[:_LEADING_COLUMNS] if at != title and Contents(table, at).holds_dates]
    notes += [f"Column {table.label(column)} holds dates and was left out." for column in dates]
    columns = [column for column in columns if column not in dates]
    label = _label_column(table, columns, stated_label, down, after_dates=bool(dates))
    columns = [column for column in columns if column not in (label, title)]
    if not table.has_header:  # a column may be empty at the top and still hold its place in the numbering
        dropped = {table.find(name, "drop_col") for name in options.drop_col or ()} | {label, title, *dates}
        columns = [column for column in range(len(table.names)) if column not in dropped]
    for column in [
        at for at in columns if table.has_header and column_names.key(table.names[at]) in _SUMMARIES
    ]:
        notes.append(f"Column {table.label(column)} is a summary and was left out.")
        columns.remove(column)
    if not columns:
        raise SimfuseError(f"{table.name} has no columns of ratings; check its {option('separator')}.")
    cells = table.filled_cells()
    height = cells.select(pl.col("row").max()).item() + 1

    def whole_column(column: int) -> pl.Series:
        filled = cells.filter(pl.col("column") == column)
        return pl.Series(dtype=pl.String).extend_constant(None, height).scatter(filled["row"], filled["cell"])

    labels = pl.int_range(1, height + 1, eager=True) if label is None else table.ids(whole_column(label))
    summaries = table.tidy(labels).str.to_lowercase().is_in(_SUMMARIES).arg_true()
    notes += [f"Row {labels[row]!r} is a summary and was left out." for row in summaries]
    body = cells.filter(pl.col("column").is_in(columns), ~pl.col("row").is_in(summaries.to_list()))
    values = parse_values(
        body["cell"], options, lambda at, why: table.error(body["row"][at], body["column"][at], why)
    )
    body = body.select("row", "column", value=values).drop_nulls("value")
    _check_scales(table, body)
    heads: list[str | None] = [None] * len(table.names)
    names = [table.names[at] if table.has_header else str(number) for number, at in enumerate(columns, 1)]
    for column, name in zip(columns, _without_question(names), strict=True):
        heads[column] = name
    rows = body["row"].to_numpy(writable=True)
    events = {
        down: Coded(labels, rows),
        across: Coded(table.ids(pl.Series(heads)), body["column"].to_numpy(writable=True)),
        "value": Coded(body["value"]),
    }
    return events if title is None else events | {"title": Coded(table.tidy(whole_column(title)), rows)}


def _without_question(names: list[str]) -> list[str]:
    """A form repeats its question above each column: `Rate these films [Alien]`."""
    parts = [re.fullmatch(r"(?s)(.*?) ?\[(.+)\]", name) for name in names]
    one_question = len(names) > 1 and all(parts) and len({part[1] for part in parts if part}) == 1
    return [part[2] for part in parts if part] if one_question else names


def _label_column(
    table: Table, columns: list[int], named: str | None, role: str, after_dates: bool
) -> int | None:
    """The column that names the rows. Without one, they are numbered from 1."""
    if named is not None:
        return table.find(named, f"{role}_col")
    if not columns:
        return None
    first = columns[0]
    cells, name = table.cells(first), column_names.key(table.names[first])
    if table.has_header and (not name or name in column_names.KNOWN or name == "index"):
        return first
    if any(cell.lower() not in (*BLANKS, *ANSWERS) and not is_number(cell) for cell in cells):
        return first
    counted = all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)
    return first if counted and not after_dates and (table.has_header or len(cells) > 5) else None


def _check_scales(table: Table, events: pl.DataFrame) -> None:
    """A column of counts or years among the ratings would become the best item of all."""
    value = pl.col("value").fill_nan(None)
    ranges = events.group_by("column").agg(middle=value.median(), top=value.abs().max()).drop_nulls()
    if len(ranges) > 2:
        usual = ranges["top"].sort()[len(ranges) * 9 // 10 - 1]
        limit = 1.5 * max(usual, 5) if len(events) >= 50 else 2 * max(usual, 10)  # a few may be low by chance
        odd = ranges.filter(pl.col("middle") > limit).sort("column")
        if len(odd) and events["value"].filter(events["column"] == odd["column"][0]).n_unique() > 1:
            column = table.label(odd["column"][0])
            raise SimfuseError(
                f"Column {column} of {table.name} is far off the scale of the others; "
                f"leave it out with {option('drop_col')} {column}."
            )


def matrix_events(matrix: Any, options: ReadOptions) -> dict[str, Coded]:
    """A SciPy matrix's stored values. Ids are its row and column numbers, from 0."""
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise SimfuseError("A SciPy matrix must have two dimensions and real values.")
    entries = matrix.tocoo()
    rows, columns = entries.row, entries.col
    values = parse_values(
        pl.Series(np.asarray(entries.data, np.float32)),
        options,
        lambda at, problem: SimfuseError(f"The matrix, row {rows[at]}, column {columns[at]}: {problem}"),
    )
    users, items = (columns, rows) if options.wide == "items" else (rows, columns)
    return {"user": Coded(pl.Series(users)), "item": Coded(pl.Series(items)), "value": Coded(values)}

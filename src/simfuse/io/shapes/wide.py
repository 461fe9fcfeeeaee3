"""The user-item matrix itself: a wide sheet, or a SciPy matrix."""

import re
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.data.options import ReadOptions
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError, option
from simfuse.io.events import EventColumns
from simfuse.io.feedback import parse_values
from simfuse.io.formats.layout import extent
from simfuse.io.table import Column, Table
from simfuse.io.values import ANSWERS, BLANKS, Row, is_number

_LEADING_COLUMNS = 4  # where a form puts the time of each answer
_SUMMARIES = {"total", "sum", "mean", "average", "avg", "count", "grandtotal"}


def is_sheet_header(options: ReadOptions, first: Row, below: list[Row]) -> bool:
    """The header of a matrix may be numbers, as the rows below it are."""
    markers = {one.lower() for one in (options.missing or []) + (options.unrated or [])}
    corner, *cells = first
    if any(_is_word(cell) and cell.lower() not in markers for cell in cells):
        return True
    cells = cells[: extent(cells)]
    if not all(cells) or len(set(cells)) < len(cells) or is_number(corner):
        return False
    ratings = {cell for row in below for cell in row[1:]}
    labels = [row[0] for row in below if row and row[0]]
    if not corner or column_names.key(corner) in column_names.KNOWN or all(map(is_number, labels)):
        return True
    return all(map(str.isdigit, cells)) and 2 * len(set(cells) - ratings) > len(cells) > 3


def sheet_events(table: Table) -> EventColumns:
    """`user`, `item` and `value` for each filled cell, and `title` if a column has them."""
    down, across = ("user", "item") if table.options.wide == "users" else ("item", "user")
    title = table.stated("title")
    if title and down != "item":
        raise SimfuseError(
            f"{option('title_col')} needs {option('wide', 'items')}, or a file of {option('items')}."
        )
    label, places = _label_and_ratings(table, down, title)
    cells = table.filled_cells()
    height = cells.select(pl.col("row").max()).item() + 1

    def whole(column: Column) -> pl.Series:
        filled = cells.filter(pl.col("column") == column.place)
        return pl.Series(dtype=pl.String).extend_constant(None, height).scatter(filled["row"], filled["cell"])

    def complain(at: int, problem: str) -> SimfuseError:
        return Column(table, body["column"][at]).error(body["row"][at], problem)

    labels = table.ids(whole(label)) if label else pl.int_range(1, height + 1, eager=True)
    summaries = table.tidy(labels).str.to_lowercase().is_in(_SUMMARIES).arg_true()
    table.notes += [f"Row {labels[row]!r} is a summary and was left out." for row in summaries]
    body = cells.filter(pl.col("column").is_in(places), ~pl.col("row").is_in(summaries.to_list()))
    values = parse_values(body["cell"], Schema.of(table.options), complain)
    body = body.select("row", "column", value=values).drop_nulls("value")
    _check_scales(table, body)
    names = [table.names[at] if table.has_header else str(number) for number, at in enumerate(places, 1)]
    named = dict(zip(places, _without_question(names), strict=True))
    heads = pl.Series([named.get(place) for place in range(len(table.names))])
    rows = body["row"].to_numpy(writable=True)
    events = {
        down: Coded(labels, rows),
        across: Coded(table.ids(heads), body["column"].to_numpy(writable=True)),
        "value": Coded(body["value"]),
    }
    return events | {"title": Coded(table.tidy(whole(title)), rows)} if title else events


def _label_and_ratings(table: Table, down: str, title: Column | None) -> tuple[Column | None, list[int]]:
    """The column that names the rows, if there is one, and the places of the columns of ratings."""
    columns = table.kept()
    dates = [column for column in columns[:_LEADING_COLUMNS] if column != title and column.holds_dates]
    table.notes += [f"Column {column} holds dates and was left out." for column in dates]
    first = next((column for column in columns if column not in dates), None)
    label = table.stated(down) or (first if first and _names_rows(first, after_dates=bool(dates)) else None)
    if not table.has_header:  # a column may be empty at the top and still hold its place in the numbering
        columns = [Column(table, place) for place in range(len(table.names))]
    left_out = {label, title, *dates, *table.dropped()}
    columns = [column for column in columns if column not in left_out]
    table.notes += [
        f"Column {one} is a summary and was left out." for one in columns if one.key in _SUMMARIES
    ]
    places = [column.place for column in columns if column.key not in _SUMMARIES]
    if not places:
        raise SimfuseError(f"{table.name} has no columns of ratings; check its {option('separator')}.")
    return label, places


def _names_rows(column: Column, after_dates: bool) -> bool:
    cells, has_header = column.cells, column.table.has_header
    if has_header and (column.key in ("", "index") or column.key in column_names.KNOWN):
        return True
    numbered = all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)
    return any(map(_is_word, cells)) or (numbered and not after_dates and (has_header or len(cells) > 5))


def _is_word(cell: str) -> bool:
    """Whether it cannot be a rating or a gap."""
    return not (is_number(cell) or cell.lower() in BLANKS or cell.lower() in ANSWERS)


def _without_question(names: list[str]) -> list[str]:
    """A form repeats its question above each column: `Rate these films [Alien]`."""
    parts = [re.fullmatch(r"(?s)(.*?) ?\[(.+)\]", name) for name in names]
    one_question = len(names) > 1 and all(parts) and len({part[1] for part in parts if part}) == 1
    return [part[2] for part in parts if part] if one_question else names


def _check_scales(table: Table, events: pl.DataFrame) -> None:
    """A column of counts or years among the ratings would become the best item of all."""
    value = pl.col("value").fill_nan(None)
    ranges = events.group_by("column").agg(middle=value.median(), top=value.abs().max()).drop_nulls()
    if len(ranges) > 2:
        usual = ranges["top"].sort()[len(ranges) * 9 // 10 - 1]
        limit = 1.5 * max(usual, 5) if len(events) >= 50 else 2 * max(usual, 10)  # a few may be low by chance
        odd = ranges.filter(pl.col("middle") > limit).sort("column")
        if len(odd) and events["value"].filter(events["column"] == odd["column"][0]).n_unique() > 1:
            column = Column(table, odd["column"][0])
            raise SimfuseError(
                f"Column {column} of {table.name} is far off the scale of the others; "
                f"leave it out with {option('drop_col')} {column}."
            )


def matrix_events(matrix: Any, options: ReadOptions) -> EventColumns:
    """A SciPy matrix's stored values. Ids are its row and column numbers, from 0."""
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise SimfuseError("A SciPy matrix must have two dimensions and real values.")
    entries = matrix.tocoo()
    rows, columns = entries.row, entries.col
    values = parse_values(
        pl.Series(np.asarray(entries.data, np.float32)),
        Schema.of(options),
        lambda at, problem: SimfuseError(f"The matrix, row {rows[at]}, column {columns[at]}: {problem}"),
    )
    users, items = (columns, rows) if options.wide == "items" else (rows, columns)
    return {"user": Coded(pl.Series(users)), "item": Coded(pl.Series(items)), "value": Coded(values)}

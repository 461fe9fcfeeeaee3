"""Rows that list several items: in one cell, or along a ragged line."""

import re
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.io.events import EventColumns
from simfuse.io.table import Column, Table
from simfuse.io.values import Row, cell_column

_BRACKETS = "[]"
_MARKS = ("|", ";", ",", " ")
_LEAST_EVIDENCE = 0.25  # the share of cells that have a mark, and of later pieces that lead some other cell


def list_mark(column: Column) -> str | None:
    """What separates the items in a column's cells, if they are lists. Titles hold these marks too."""
    cells = [cell for cell in column.cells if cell]
    if column.table.verbatim:
        return None
    if all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells) and re.search("[,'\"]", "".join(cells)):
        return _BRACKETS
    plural = column_names.is_plural(column.heading)
    for mark in (mark for mark in _MARKS if any(mark in cell for cell in cells)):
        lists = [[piece.strip() for piece in cell.split(mark)] for cell in cells]
        later = [piece for pieces in lists for piece in pieces[1:]]
        if mark == " " and not all(re.search(r"\d", piece) for piece in later):
            continue
        if plural and mark in "|;":
            return mark
        firsts = {pieces[0] for pieces in lists}
        recurring = sum(piece in firsts for piece in later) >= _LEAST_EVIDENCE * len(later)
        numbered = all(piece.isdigit() for pieces in lists for piece in pieces)
        often = sum(len(pieces) > 1 for pieces in lists) >= _LEAST_EVIDENCE * len(lists)
        # An id of two parts, such as `shop|42`, always has two.
        several = len(set(map(len, lists))) > 1 or len(lists[0]) > 2
        if (plural and (recurring or numbered)) or (often and several and recurring):
            return mark
    return None


def expand_lists(columns: dict[str, Coded], mark: str | None) -> tuple[dict[str, Coded], pl.Series]:
    """A row for each listed item, and the row that each came from. Lists of the same lengths go along."""
    items = _as_lists(columns["item"], mark)
    lengths = items.list.len().fill_null(0).clip(1)
    origins = pl.Series(np.repeat(np.arange(len(items), dtype=np.uint32), lengths.to_numpy()))
    expanded = {}
    for role, column in columns.items():
        own_mark = mark if role in ("rating", "time", "clock", "title") else None
        lists = items if role == "item" else _as_lists(column, own_mark)
        if lists.dtype == pl.List and (lists.list.len().fill_null(0).clip(1) == lengths).all():
            expanded[role] = Coded(lists.explode(empty_as_null=True, keep_nulls=True))
        else:
            expanded[role] = Coded(column.rows().gather(origins))
    return expanded, origins


def _as_lists(column: Coded, mark: str | None) -> pl.Series:
    if mark is None or column.values.dtype != pl.String:
        return column.rows()
    if mark == _BRACKETS:
        return column.map(lambda cells: cell_column("", [_in_brackets(cell) for cell in cells])).rows()
    pieces = pl.element().str.strip_chars()
    return column.map(lambda cells: cells.str.split(mark).list.eval(pieces)).rows()


def _in_brackets(cell: str | None) -> Any:
    """A list as Python, JSON, NumPy or PostgreSQL writes it."""
    text = (cell or "").strip()
    if text[:1] not in ("[", "{"):
        return [cell]
    quoted = re.findall(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,\s][^,]*""", text[1:-1])
    return [re.sub(r"\\(.)", r"\1", one[1:-1]) if one[0] in "'\"" else one.strip() for one in quoted]


def is_ragged_header(first: Row, below: list[Row]) -> bool:
    """Names such as `user, items` or `Item 1, Item 2`, which no line below repeats."""
    names = [column_names.key(cell).rstrip("0123456789") for cell in first if cell]
    repeated = set(first) & {cell for row in below for cell in row if cell}
    usual = all(name in column_names.KNOWN for name in names) and bool(column_names.TELLING & set(names))
    return usual and not repeated


def ragged_events(table: Table) -> EventColumns:
    """Each line is a basket, numbered from 1, or a user and then their items, whose places are the times."""
    dropped = [column.place for column in table.dropped()]
    cells = table.filled_cells().filter(~pl.col("column").is_in(dropped)).sort("row", "column")
    cells = cells.with_columns(cell=table.tidy(cells["cell"])).drop_nulls("cell")
    if table.options.rows == "basket":
        return {"user": Coded(cells["row"].rank("dense")), "item": Coded(table.ids(cells["cell"]))}
    first = min(set(range(len(dropped) + 1)) - set(dropped))
    owner = pl.col("cell").filter(pl.col("column") == first).first().over("row")
    cells = cells.with_columns(user=owner).filter(pl.col("column") != first)
    # A user's second line goes on from their first.
    cells = cells.with_columns(time=pl.int_range(1, pl.len() + 1).over("user").cast(pl.Float64))
    users, items = table.ids(cells["user"]), table.ids(cells["cell"])
    return {"user": Coded(users), "item": Coded(items), "time": Coded(cells["time"])}

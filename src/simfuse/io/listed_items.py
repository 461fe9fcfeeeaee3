"""Rows that list several items: in one cell, along a ragged line, or as ranked choices."""

import re
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.data.options import ReadOptions
from simfuse.io.columns import by_name, kept_columns
from simfuse.io.contents import Contents
from simfuse.io.table import Table
from simfuse.io.values import Row, cell_column

_BRACKETS = "[]"
_MARKS = ("|", ";", ",", " ")
_LEAST_EVIDENCE = 0.25  # the share of cells that have a mark, and of later pieces that lead some other cell
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_CHOICE = "(?:choice|preference|pick|wish)"


def list_mark(table: Table, column: int) -> str | None:
    """What separates the items in a column's cells, if they are lists. Titles hold these marks too."""
    cells = [cell for cell in table.cells(column) if cell]
    if table.verbatim:
        return None
    if (
        cells
        and all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells)
        and any("," in cell or "'" in cell or '"' in cell for cell in cells)
    ):
        return _BRACKETS
    plural = table.has_header and column_names.is_plural(table.names[column])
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
        lists = (
            items
            if role == "item"
            else _as_lists(column, mark if role in ("rating", "time", "title") else None)
        )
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


def ragged_columns(table: Table, options: ReadOptions) -> dict[str, Coded]:
    """Each line is a basket, numbered from 1, or a user and then their items, whose places are the times."""
    dropped = [table.find(name, "drop_col") for name in options.drop_col or ()]
    cells = table.filled_cells().filter(~pl.col("column").is_in(dropped)).sort("row", "column")
    cells = cells.with_columns(cell=table.tidy(cells["cell"])).drop_nulls("cell")
    if options.rows == "basket":
        return {"user": Coded(cells["row"].rank("dense")), "item": Coded(cells["cell"])}
    first = min(set(range(len(dropped) + 1)) - set(dropped))
    owner = pl.col("cell").filter(pl.col("column") == first).first().over("row")
    cells = cells.with_columns(user=owner).filter(pl.col("column") != first)
    # A user's second line goes on from their first.
    cells = cells.with_columns(time=pl.int_range(1, pl.len() + 1).over("user").cast(pl.Float64))
    columns = {"user": cells["user"], "item": cells["cell"], "time": cells["time"]}
    return {role: Coded(column) for role, column in columns.items()}


def choice_ranks(table: Table, options: ReadOptions) -> dict[int, int]:
    """The rank of each column with a name such as `First choice` or `Choice 2`, if there are several."""
    ranks = {}
    for column in kept_columns(table, options) if table.has_header and not options.item_col else ():
        name = " ".join(column_names.words(table.names[column]))
        found = re.search(
            rf"\b({'|'.join(_ORDINALS)}|\d+)(?: st| nd| rd| th)? {_CHOICE}\b|\b{_CHOICE} (\d+)\b", name
        )
        if found:
            rank = found[1] or found[2]
            ranks[column] = _ORDINALS.index(rank) + 1 if rank in _ORDINALS else int(rank)
    return ranks if len(ranks) > 1 and sorted(ranks.values()) == list(range(1, len(ranks) + 1)) else {}


def chooser_column(table: Table, options: ReadOptions, ranks: dict[int, int]) -> int | None:
    """Of a name and an address, the one by which people are chosen."""
    if options.user_col is not None:
        return table.find(options.user_col, "user_col")
    others = [
        at for at in kept_columns(table, options) if at not in ranks and not Contents(table, at).holds_dates
    ]
    chosen = {cell for column in ranks for cell in table.cells(column)} - {""}
    named = [at for at in others if "name" in column_names.words(table.names[at])]
    usual = by_name(table, "user", others)
    likeliest = [*named[: len(named) == 1], *([] if usual is None else [usual]), *others]
    return max(likeliest, key=lambda column: len(chosen & set(table.cells(column))), default=None)


def ranked_choices(table: Table, user: int, ranks: dict[int, int]) -> dict[str, Coded]:
    """Likes of strength 1 / rank. Of someone's two answers to a form, the later stands."""
    loaded = {at: table.ids(table.tidy(cells)) for at, cells in table.load_text([user, *ranks]).items()}
    latest = loaded[user].is_last_distinct() | loaded[user].is_null()
    pairs = pl.concat(
        pl.DataFrame({"user": loaded[user], "item": loaded[column]})
        .filter(latest)
        .with_columns(value=pl.lit(1 / ranks[column], pl.Float32))
        for column in sorted(ranks, key=ranks.__getitem__)
    )
    pairs = pairs.drop_nulls("item").unique(["user", "item"], keep="first", maintain_order=True)
    return {column.name: Coded(column) for column in pairs}

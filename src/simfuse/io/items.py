"""The items file: ids, titles and other attributes."""

from typing import Any

import polars as pl

from simfuse.data import column_names
from simfuse.data.catalogue import Catalogue
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError
from simfuse.io import limits
from simfuse.io.columns import by_name
from simfuse.io.table import Table
from simfuse.io.values import distinct_names, is_date, is_number


def read_items(source: Any, options: ReadOptions) -> Catalogue:
    """From a file, a frame, or a dict from id to title."""
    if isinstance(source, Catalogue):
        return source
    if isinstance(source, dict) and all(isinstance(title, str) for title in source.values()):
        source = {"item": list(source), "title": list(source.values())}
    expected = (options.item_col, options.title_col)
    table = Table(source, expected=expected)
    # The option corrects a guess. It must not garble a file that is plainly Unicode.
    if options.encoding and not table.details.get("encoding", "utf").startswith("utf") and source != "-":
        table = Table(source, ReadOptions(encoding=options.encoding), expected=expected)
    if table.empty:
        raise SimfuseError(f"There are no items in {table.name}.")
    keys = {column: column_names.key(table.names[column]) for column in table.columns}
    item = _item_column(table, keys, options)
    others = [column for column in table.columns if column != item]
    title = _title_column(table, {column: keys[column] for column in others}, options)
    labels = {item: "item"} | ({} if title is None else {title: "title"})
    for column in others:
        labels.setdefault(
            column, "available" if keys[column] == "available" else table.names[column] or str(column + 1)
        )
    if not table.has_header and len(others) == 2 and title == others[0]:
        labels[others[1]] = "genres" if any("|" in cell for cell in table.cells(others[1])) else "3"
    loaded = table.load_text(labels)
    cells = [table.ids(loaded[column]) if column == item else table.tidy(loaded[column]) for column in labels]
    frame = pl.DataFrame(dict(zip(distinct_names(labels.values()), cells, strict=True))).drop_nulls("item")
    if others:
        frame = frame.filter(pl.any_horizontal(pl.exclude("item").is_not_null()))
    if title is not None:
        limits.check_length(table.name, frame["title"], "a title")
    return Catalogue.of(frame)


def _item_column(table: Table, keys: dict[int, str], options: ReadOptions) -> int:
    if not table.has_header:
        return table.columns[0]
    wanted = column_names.key(options.item_col or "")
    for likely in (wanted, "itemid", "item"):
        if found := [column for column, key in keys.items() if key == likely != ""]:
            return found[0]
    # An `artist` beside a `track_id` is an attribute: ids do not repeat.
    unique = [at for at in table.columns if len(set(table.cells(at))) > 0.9 * len(table.cells(at))]
    for tier in ({key for key in column_names.ITEMS if key.endswith("id")} | {"id"}, column_names.ITEMS):
        if found := [column for column in unique or table.columns if keys[column] in tier]:
            return found[0]
    named = by_name(table, "item", [at for at in table.columns if keys[at] not in column_names.TITLES])
    return named if named is not None else next((at for at in table.columns if keys[at]), table.columns[0])


def _title_column(table: Table, keys: dict[int, str], options: ReadOptions) -> int | None:
    if options.title_col is not None:
        try:
            return table.find(options.title_col, "title_col")
        except SimfuseError:
            return None  # it names a column of the data, or is reported there
    for likely in ({"title"}, column_names.TITLES, column_names.ITEMS, column_names.DESCRIPTIONS):
        for column, key in keys.items():
            if key in likely and (likely is not column_names.ITEMS or _holds_words(table.cells(column))):
                return column
    unknown = [column for column, key in keys.items() if key not in column_names.KNOWN and key != "available"]
    return next((column for column in unknown if _holds_words(table.cells(column))), None)


def _holds_words(cells: list[str]) -> bool:
    """Mostly distinct text, unlike a year or a category."""
    words = {cell for cell in cells if cell and not is_number(cell) and not is_date(cell)}
    return 2 * len(words) > len(cells)

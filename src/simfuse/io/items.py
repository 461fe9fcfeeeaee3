"""Titles and other attributes of the items: from an items file, or from a column of the data."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.catalogue import AVAILABLE, Catalogue
from simfuse.data.ids import as_ids
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.io import limits
from simfuse.io.columns.by_name import likeliest
from simfuse.io.events import EventColumns
from simfuse.io.table import Column, Table
from simfuse.io.values import counted, distinct_names, is_date, is_number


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
    if not table.rows:
        raise SimfuseError(f"There are no items in {table.name}.")
    others = table.columns()
    item = _item_column(others, options.item_col)
    others.remove(item)
    title = _title_column(table, others, options.title_col)
    labelled = [("item", item), ("title", title)] if title else [("item", item)]
    labelled += [
        (AVAILABLE if one.key == AVAILABLE else one.name or str(one), one) for one in others if one != title
    ]
    if not table.has_header and len(others) == 2 and title == others[0]:
        labelled[-1] = "genres" if any("|" in cell for cell in others[1].cells) else "3", others[1]
    labels, columns = zip(*labelled, strict=True)
    frame = table.frame(dict(zip(distinct_names(labels), columns, strict=True)), ids=["item"]).drop_nulls(
        "item"
    )
    if others:
        frame = frame.filter(pl.any_horizontal(pl.exclude("item").is_not_null()))
    if title:
        limits.check_length(table.name, frame["title"], "a title")
    return Catalogue.of(frame)


def _item_column(columns: list[Column], stated: str | None) -> Column:
    named = [column for column in columns if column.key]
    for likely in (column_names.key(stated or ""), "itemid", "item"):
        if found := [column for column in named if column.key == likely]:
            return found[0]
    # An `artist` beside a `track_id` is an attribute: ids do not repeat.
    unique = [column for column in columns if len(set(column.cells)) > 0.9 * len(column.cells)]
    for tier in ({key for key in column_names.ITEMS if key.endswith("id")} | {"id"}, column_names.ITEMS):
        if found := [column for column in unique or columns if column.key in tier]:
            return found[0]
    untitled = [column for column in named if column.key not in column_names.TITLES]
    return likeliest("item", untitled) or (named or columns)[0]


def _title_column(table: Table, columns: list[Column], stated: str | None) -> Column | None:
    if stated is not None:
        try:
            return table.find(stated, "title_col")
        except SimfuseError:
            return None  # it names a column of the data, or is reported there
    for likely in ({"title"}, column_names.TITLES, column_names.ITEMS, column_names.DESCRIPTIONS):
        for column in columns:
            if column.key in likely and (likely is not column_names.ITEMS or _holds_words(column)):
                return column
    unknown = [
        column for column in columns if column.key not in column_names.KNOWN and column.key != AVAILABLE
    ]
    return next(filter(_holds_words, unknown), None)


def _holds_words(column: Column) -> bool:
    """Mostly distinct text, unlike a year or a category."""
    words = {cell for cell in column.cells if cell and not is_number(cell) and not is_date(cell)}
    return 2 * len(words) > len(column.cells)


def commonest_titles(events: EventColumns) -> pl.DataFrame:
    rows = pl.DataFrame({name: events[name].rows() for name in ("item", "title")})
    counts = rows.drop_nulls("title").group_by("item", "title").len()
    best = counts.sort("len", "title", descending=[True, False]).unique("item", keep="first")
    return best.select("item", "title")


def with_catalogue(ratings: Ratings, catalogue: Catalogue) -> Ratings:
    unlisted = int((catalogue.ids.locate(ratings.items.values) < 0).sum())
    if unlisted == len(ratings.items):
        raise SimfuseError(
            f"The items file lists none of the items in the data, such as {ratings.items[0]!r}; "
            "give its column of ids the name of the data's item column."
        )
    if ratings.options.ignore_items:  # or they would enter lists as new items
        ignored = catalogue.ids.locate(as_ids(ratings.options.ignore_items))
        kept = np.setdiff1d(np.arange(len(catalogue.ids)), ignored)
        catalogue = Catalogue.of(catalogue.frame()[kept])
    notes = [f"There is no title for {counted(unlisted, 'item')}."] if unlisted else []
    reading = ratings.reading | {"notes": [*ratings.reading.get("notes", ()), *notes]}
    return replace(ratings, catalogue=catalogue, reading=reading)

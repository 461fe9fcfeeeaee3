"""The small files of a query: pairs to predict, lists of ids, a history, exclusions."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

import polars as pl

from simfuse.data import column_names
from simfuse.data.column_names import key
from simfuse.data.ids import as_ids
from simfuse.data.ratings import Ratings
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError
from simfuse.io.columns.by_name import likeliest
from simfuse.io.paths import is_file
from simfuse.io.table import Column, Table
from simfuse.io.values import counted, parse_clock_times, parse_times, text_column, with_clock_times

_CELLS_TRIED = 200  # of each column of a history


def read_pairs(source: Any, schema: Schema | None = None) -> pl.DataFrame:
    """`user` and `item`, a row for each row of the source, and `time` if it has one.

    The columns may have their names in the training data.
    """
    schema = schema or Schema()
    table = Table(source, expected=schema.columns.values())
    if not table.rows:
        return pl.DataFrame(schema={"user": pl.Int64, "item": pl.Int64})
    columns = _pair_columns(table, schema)
    free = [column for column in table.columns() if column not in columns.values()]
    if not (time := _time_column(schema, free)):
        return _ids(table, columns)
    times = parse_times(table.load({time: "text"})[time].rows(), schema.date_order, time.error)
    if clock := time.clock_among(free):
        times += parse_clock_times(table.frame({"clock": clock})["clock"], clock.error)
    return _ids(table, columns, times.alias("time"))


def read_ids(source: Any, axis: Literal["user", "item"]) -> pl.Series:
    """The ids in a file, a frame or any iterable, in order."""
    if _is_list(source):
        values = source.drop_nulls() if isinstance(source, pl.Series) else _values(source)
        return as_ids(values).alias(axis)
    table = Table(source, is_list=True)
    if not table.rows:
        return pl.Series(axis, dtype=pl.Int64)
    columns = table.columns()
    named = likeliest(axis, columns) or next((column for column in columns if column.key == "id"), None)
    if not named and table.has_header and len(columns) > 1:
        raise SimfuseError(f"{table.name} needs one column of ids, or a column named {axis}.")
    return _ids(table, {axis: named or columns[0]})[axis]


def read_exclusions(source: Any, schema: Schema | None = None) -> pl.DataFrame:
    """A column `item`, and before it `user` if the source holds pairs."""
    schema = schema or Schema()
    if _is_list(source) and not isinstance(source, pl.Series):
        source = _values(source)
    if _is_list(source) and not any(isinstance(one, tuple | list | Mapping) for one in source[:1]):
        return read_ids(source, "item").to_frame()
    table = Table(source, expected=schema.columns.values(), is_list=True)
    if not table.rows:
        return pl.DataFrame(schema={"item": pl.Int64})
    columns = table.columns()
    item = _find("item", schema, columns)
    if len(columns) == 1 or (item and not _find("user", schema, [one for one in columns if one != item])):
        return _ids(table, {"item": item or columns[0]})
    return _ids(table, _pair_columns(table, schema))


def read_history_table(source: Any, ratings: Ratings) -> tuple[pl.DataFrame, list[str]]:
    """One person's file or frame as text: `item` (ids or titles) and any of `rating`, `time` and `event`.

    The notes say how many of its items the model knows.
    """
    if _is_ratings_series(source):
        source = {"item": list(source.index), "rating": list(source)}
    elif _is_list(source):
        source = {"item": _values(source)}
    table = Table(source, expected=ratings.schema.columns.values(), is_list=True)
    if not table.rows:
        return pl.DataFrame(schema={"item": pl.String}), []
    columns = table.columns()
    roles = _history_roles(columns, ratings)
    history = table.frame(roles)
    history = history.with_columns(item=table.ids(history["item"])).drop_nulls("item")
    if "clock" in roles:
        history = history.with_columns(with_clock_times(history["time"], history["clock"])).drop("clock")
    years = history.drop_in_place("year") if "year" in roles else [None] * len(history)
    spelt = [_known_spelling(ratings, item, year) for item, year in zip(history["item"], years, strict=True)]
    history = history.with_columns(item=text_column("item", spelt).fill_null(history["item"]))
    matched, notes = sum(item is not None for item in spelt), []
    label = f"column {roles['item']} of {table.name}" if len(columns) > 1 else table.name
    if not matched and is_file(source):
        titled = ratings.catalogue is not None and ratings.catalogue.has_titles
        raise SimfuseError(
            f"Nothing in {table.name} is an item of the model: {history['item'].first()!r} is not one of its ids, "
            f"such as {ratings.items[0]!r}, {'or titles' if titled else 'and it has no titles'}."
        )
    if is_file(source) and (matched < len(history) or len(columns) > len(roles)):
        notes.append(f"Matched {matched:,} of the {counted(len(history), 'item')} in {label}.")
    return _with_zeros_unrated(history, ratings, notes), notes


def _history_roles(columns: list[Column], ratings: Ratings) -> dict[str, Column]:
    roles: dict[str, Column] = {}
    free, schema = list(columns), ratings.schema

    def assign(role: str, column: Column | None) -> None:
        if column:
            roles[role] = column
            free.remove(column)

    assign("item", _best_matching_column(columns, ratings))
    assign("time", _time_column(schema, free))
    assign("clock", roles["time"].clock_among(free) if "time" in roles else None)
    assign("event", _find("event", schema, free))
    assign("year", next((column for column in free if column.key == "year"), None))
    assign("rating", _find("rating", schema, free) or _unnamed_rating(free, ratings.explicit))
    return roles


def _unnamed_rating(free: list[Column], explicit: bool) -> Column | None:
    """The one column with a name such as `my_rating`, or else the next in order."""
    hinted = [column for column in free if column_names.kind_of_value(column.heading) == "rating"]
    if explicit and len(hinted) == 1:
        return hinted[0]
    in_order = len(free) == 1 or (free and not free[0].table.has_header)
    return free[0] if in_order and free[0].key not in column_names.KNOWN else None


def _best_matching_column(columns: list[Column], ratings: Ratings) -> Column:
    """Years and stars may be ids by chance, so numbers count only in a column that is named for ids."""

    def likeliness(column: Column) -> int:
        if not column.table.has_header:
            return int(column == columns[0])
        if column.key == key(ratings.schema.columns.get("item", "item")):
            return 2
        return int(column_names.rank("item", column.heading) is not None or column.key in ("id", "name"))

    def matches(column: Column) -> int:
        cells = list(dict.fromkeys(column.filled))[:_CELLS_TRIED]
        return sum(_known_spelling(ratings, cell, None) is not None for cell in cells)

    likely = list(filter(likeliness, columns)) or columns[:1]
    tried = [column for column in columns if column in likely or column.numbers is None]
    return (
        tried[0] if len(tried) == 1 else max(tried, key=lambda column: (matches(column), likeliness(column)))
    )


def _known_spelling(ratings: Ratings, item: str, year: str | None) -> str | None:
    """The id or the title by which the model knows an item, if it does."""
    catalogue = ratings.catalogue
    if year is None and (ratings.items.find(item) >= 0 or (catalogue and catalogue.ids.find(item) >= 0)):
        return item
    for title in [item] if year is None else [f"{item} ({year})", item]:
        with suppress(SimfuseError):  # several items have that title, which the caller reports
            if catalogue is None or catalogue.find_title(title) is None:
                continue
        return title
    return item if ratings.items.find(item) >= 0 else None


def _with_zeros_unrated(history: pl.DataFrame, ratings: Ratings, notes: list[str]) -> pl.DataFrame:
    """Under a scale that starts above 0, a 0 can only mean that the item is not rated."""
    schema = ratings.schema
    if "rating" not in history.columns or not ratings.explicit or not schema.scale or schema.scale[0] <= 0:
        return history
    zeros = (history["rating"].cast(pl.Float64, strict=False) == 0).fill_null(False)
    if not zeros.any() or schema.missing or schema.unrated:
        return history
    notes.append(f"Read {counted(int(zeros.sum()), 'rating')} of 0 as seen but not rated.")
    events = history.get_column("event", default=history["item"].clear(len(history)))
    return history.with_columns(rating=history["rating"].set(zeros, None), event=events.set(zeros, "seen"))


def _is_ratings_series(source: Any) -> bool:
    """A pandas Series may hold items, or ratings with the items as its index."""
    if not hasattr(source, "iloc") or source.ndim != 1 or source.dtype.kind not in "fiu":
        return False
    named_index = source.index.name is not None or source.index.dtype.kind not in "iu"
    return key(str(source.name)) not in column_names.ITEMS and (named_index or source.dtype.kind == "f")


def _is_list(source: Any) -> bool:
    if is_file(source) or isinstance(source, Mapping) or hasattr(source, "columns"):
        return False
    return isinstance(source, Iterable) and getattr(source, "ndim", 1) == 1


def _values(source: Any) -> list[Any]:
    return list(source.to_pylist() if hasattr(source, "to_pylist") else source)


def _find(role: str, schema: Schema, free: list[Column]) -> Column | None:
    """The column that has this role's name in the training data, or else one of its usual names."""
    trained = schema.columns.get(role)
    same = [one for one in free if one.table.has_header and trained is not None and one.key == key(trained)]
    return same[0] if same else likeliest(role, free)


def _time_column(schema: Schema, free: list[Column]) -> Column | None:
    """One that is named so, or else the fullest that holds times."""
    clocks = {column.clock_among(free) for column in free}
    if named := _find("time", schema, [column for column in free if column not in clocks]):
        return named
    times = [
        one
        for one in free
        if one.holds_dates or (not one.table.has_header and one.holds_epochs(recent=False))
    ]
    return max(times, key=lambda column: len(column.filled), default=None)


def _pair_columns(table: Table, schema: Schema) -> dict[str, Column]:
    free, found = table.columns(), {}
    if len(free) < 2:
        raise SimfuseError(f"{table.name} needs two columns: user and item.")
    # Numbers hold for a file that is laid out like the training file, not for one of two columns.
    numbered = {str(column.place + 1): column for column in free} if len(free) > 2 else {}
    for role in ("user", "item"):
        column = _find(role, schema, free) or numbered.get(schema.columns.get(role, ""))
        if column and column in free:
            found[role] = column
            free.remove(column)
    free.sort(key=lambda column: column.holds_dates or column.holds_clock_times)
    return {role: found.get(role) or free.pop(0) for role in ("user", "item")}


def _ids(table: Table, columns: dict[str, Column], *others: pl.Series) -> pl.DataFrame:
    """The rows that are not blank, with the same rows of any other columns."""
    frame = table.frame(columns, ids=columns)
    blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
    for role, column in columns.items():
        if (gaps := frame[role].is_null() & ~blank).any():
            raise column.error(gaps.arg_true()[0], f"the {role} is empty.")
    ids = [as_ids(column).alias(column.name) for column in frame.filter(~blank)]
    return pl.DataFrame([*ids, *(column.filter(~blank) for column in others)])

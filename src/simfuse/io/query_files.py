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
from simfuse.io.columns import by_name
from simfuse.io.contents import Contents
from simfuse.io.table import Table, is_file
from simfuse.io.values import counted, parse_times, text_column

_CELLS_TRIED = 200  # of each column of a history


def read_pairs(source: Any, schema: Schema | None = None) -> pl.DataFrame:
    """`user` and `item`, a row for each row of the source, and `time` if it has one.

    The columns may have their names in the training data.
    """
    schema = schema or Schema()
    table = Table(source, expected=schema.columns.values())
    if table.empty:
        return pl.DataFrame(schema={"user": pl.Int64, "item": pl.Int64})
    columns = _pair_columns(table, schema)
    time = _time_column(
        table, schema.columns.get("time"), [at for at in table.columns if at not in columns.values()]
    )
    if time is None:
        return _ids(table, columns)
    cells = table.load_text([time])[time]
    times = parse_times(cells, schema.date_order, lambda row, why: table.error(row, time, why))
    return _ids(table, columns, times.alias("time"))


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
        column = next((at for at in table.columns if key(table.names[at]) == "id"), None)
        if column is None:
            raise SimfuseError(f"{table.name} needs one column of ids, or a column named {axis}.")
    return _ids(table, {axis: table.columns[0] if column is None else column})[axis]


def read_exclusions(source: Any, schema: Schema | None = None) -> pl.DataFrame:
    """A column `item`, and before it `user` if the source holds pairs."""
    schema = schema or Schema()
    if _is_list(source) and not isinstance(source, pl.Series):
        source = _values(source)
    if _is_list(source) and not any(isinstance(one, tuple | list | Mapping) for one in source[:1]):
        return read_ids(source, "item").to_frame()
    table = Table(source, expected=schema.columns.values(), is_list=True)
    if table.empty:
        return pl.DataFrame(schema={"item": pl.Int64})
    item = _find(table, "item", schema.columns.get("item"), table.columns)
    others = [column for column in table.columns if column != item]
    if len(table.columns) == 1 or (
        item is not None and _find(table, "user", schema.columns.get("user"), others) is None
    ):
        return _ids(table, {"item": table.columns[0] if item is None else item})
    return _ids(table, _pair_columns(table, schema))


def read_history_table(source: Any, ratings: Ratings) -> tuple[pl.DataFrame, list[str]]:
    """One person's file or frame as text: `item` (ids or titles) and any of `rating`, `time` and `event`.

    The notes say how many of its items the model knows.
    """
    if _is_ratings_series(source):
        source = {"item": list(source.index), "rating": list(source)}
    elif _is_list(source):
        source = {"item": _values(source)}
    trained = ratings.schema.columns
    table = Table(source, expected=trained.values(), is_list=True)
    if table.empty:
        return pl.DataFrame(schema={"item": pl.String}), []
    roles = _history_roles(table, ratings)
    loaded = table.load_text(roles.values())
    history = pl.DataFrame({role: table.tidy(loaded[column]) for role, column in roles.items()})
    history = history.with_columns(item=table.ids(history["item"])).drop_nulls("item")
    years = history.drop_in_place("year") if "year" in roles else [None] * len(history)
    spelt = [_known_spelling(ratings, item, year) for item, year in zip(history["item"], years, strict=True)]
    history = history.with_columns(item=text_column("item", spelt).fill_null(history["item"]))
    matched, notes = sum(item is not None for item in spelt), []
    label = f"column {table.label(roles['item'])} of {table.name}" if len(table.columns) > 1 else table.name
    if not matched and is_file(source):
        titled = ratings.catalogue is not None and ratings.catalogue.has_titles
        raise SimfuseError(
            f"Nothing in {table.name} is an item of the model: {history['item'].first()!r} is not one of its ids, "
            f"such as {ratings.items[0]!r}, {'or titles' if titled else 'and it has no titles'}."
        )
    if is_file(source) and (matched < len(history) or len(table.columns) > len(roles)):
        notes.append(f"Matched {matched:,} of the {counted(len(history), 'item')} in {label}.")
    return _with_zeros_unrated(history, ratings, notes), notes


def _history_roles(table: Table, ratings: Ratings) -> dict[str, int]:
    trained = ratings.schema.columns
    roles = {"item": _best_matching_column(table, ratings)}

    def assign(role: str, column: int | None) -> None:
        if column is not None:
            roles[role] = column

    def free() -> list[int]:
        return [column for column in table.columns if column not in roles.values()]

    assign("time", _time_column(table, trained.get("time"), free()))
    assign("event", _find(table, "event", trained.get("event"), free()))
    assign("year", next((at for at in free() if key(table.names[at]) == "year"), None))
    assign("rating", _find(table, "rating", trained.get("rating"), free()))
    if "rating" not in roles:
        wanted = "rating" if ratings.explicit else "strength"
        hinted = [at for at in free() if column_names.kind_of_value(table.names[at]) == wanted]
        unknown = [at for at in free()[:1] if key(table.names[at]) not in column_names.KNOWN]
        in_order = unknown if not table.has_header or len(free()) == 1 else []
        assign("rating", next(iter(hinted if len(hinted) == 1 and ratings.explicit else in_order), None))
    return roles


def _best_matching_column(table: Table, ratings: Ratings) -> int:
    """Years and stars may be ids by chance, so numbers count only in a column that is named for ids."""

    def likeliness(column: int) -> int:
        name = table.names[column]
        if not table.has_header:
            return 2 if column == table.columns[0] else 0
        if key(name) == key(ratings.schema.columns.get("item", "item")):
            return 3
        return 2 if column_names.rank("item", name) is not None or key(name) in ("id", "name") else 0

    def matches(column: int) -> int:
        cells = list(dict.fromkeys(Contents(table, column).filled))[:_CELLS_TRIED]
        return sum(_known_spelling(ratings, cell, None) is not None for cell in cells)

    columns = [at for at in table.columns if likeliness(at) or Contents(table, at).numbers is None]
    if not any(map(likeliness, columns)):
        columns = sorted({table.columns[0], *columns})
    return columns[0] if len(columns) == 1 else max(columns, key=lambda at: (matches(at), likeliness(at)))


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


def _find(table: Table, role: str, trained: str | None, free: list[int]) -> int | None:
    if table.has_header and trained is not None:
        for column in free:
            if key(table.names[column]) == key(trained):
                return column
    return by_name(table, role, free)


def _time_column(table: Table, trained: str | None, free: list[int]) -> int | None:
    """One that is named so, or else the fullest that holds times."""
    named = _find(table, "time", trained, free)
    if named is not None:
        return named
    columns = {column: Contents(table, column) for column in free}
    times = [
        at
        for at, one in columns.items()
        if one.holds_dates or (not table.has_header and one.holds_epochs(recent=False))
    ]
    return max(times, key=lambda column: len(columns[column].filled), default=None)


def _pair_columns(table: Table, schema: Schema) -> dict[str, int]:
    free, found = list(table.columns), {}
    for role in ("user", "item"):
        trained = schema.columns.get(role)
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
    free.sort(key=lambda column: Contents(table, column).holds_dates)
    return {role: found[role] if role in found else free.pop(0) for role in ("user", "item")}


def _ids(table: Table, columns: dict[str, int], *others: pl.Series) -> pl.DataFrame:
    """The rows that are not blank, with the same rows of any other columns."""
    loaded = table.load_text(columns.values())
    frame = pl.DataFrame({role: table.ids(loaded[column]) for role, column in columns.items()})
    blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
    for role, column in columns.items():
        if (gaps := frame[role].is_null() & ~blank).any():
            raise table.error(gaps.arg_true()[0], column, f"the {role} is empty.")
    ids = [as_ids(column).alias(column.name) for column in frame.filter(~blank)]
    return pl.DataFrame([*ids, *(column.filter(~blank) for column in others)])

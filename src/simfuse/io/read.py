"""From a file, a frame or a database to `Ratings`, with a record of how it was read."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids, as_ids
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option, suggesting_keywords
from simfuse.io import limits, listed_items, paths, wide
from simfuse.io.columns import ColumnChoice, Roles, named_columns
from simfuse.io.events import Events, Interpreted, Reading, interpret, parse_columns
from simfuse.io.formats.collect import CellKind, CellKinds
from simfuse.io.formats.layout import ENOUGH_ROWS
from simfuse.io.id_cells import without_placeholders
from simfuse.io.items import read_items
from simfuse.io.query_files import read_ids
from simfuse.io.table import Table
from simfuse.io.values import counted
from simfuse.runtime.forks import refuse_if_forked

Column = str | int  # a name, or a number from 1
Markers = float | str | Iterable[float | str]

_MANY_VALUES = 500  # among the first rows; such a column is cheaper as numbers than as codes
# A user is huge who has this share of the rows, and this many times the others' mean.
_HUGE_USERS = ((0.4, 4), (0.1, 100))


@suggesting_keywords
def read(
    source: Any,
    *,
    items: Any = None,
    user_col: Column | None = None,
    item_col: Column | None = None,
    rating_col: Column | None = None,
    time_col: Column | None = None,
    title_col: Column | None = None,
    order_col: Column | None = None,
    event_col: Column | None = None,
    event_weights: Mapping[str, float] | str | None = None,
    drop_col: Column | Iterable[Column] | None = None,
    ignore_items: Iterable[object] | str | os.PathLike[str] | None = None,
    feedback: Feedback | None = None,
    missing: Markers | None = None,
    unrated: Markers | None = None,
    wide: Literal["users", "items"] | None = None,
    rows: Literal["basket", "user"] | None = None,
    query: str | None = None,
    header: bool | Literal["yes", "no"] | None = None,
    separator: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Ratings:
    """Read ratings or events. Whatever is not given is found from the data; `reading` says what was found.

        ratings = simfuse.read("orders/*.csv", title_col="Description", ignore_items=["POST"])
        print(ratings.reading["notes"])

    Args:
        source: A file, a folder, a glob or a list of those; "-" for standard input; a SQLite file or a
            postgresql:// address; a frame, a dict of columns, a list of rows or a SciPy matrix.
        items: Titles and other attributes: a file, a frame, or a dict from id to title.
        user_col: The user column, by name or by number from 1, like the other columns.
        item_col: The item column.
        rating_col: The column of ratings or strengths.
        time_col: The time column.
        title_col: The column of titles, in `items` or else in the data.
        order_col: The column of orders or baskets, for what is bought together.
        event_col: The column that says what kind of event a row is.
        event_weights: The strength of each event, such as {"view": 1, "buy": 5}.
        drop_col: Columns to leave out.
        ignore_items: Items to leave out, such as postage: a list of ids, or the path of a file of them.
        feedback: "explicit" if the values are ratings, and "implicit" if they are strengths.
        missing: Values that mean no rating, such as 99.
        unrated: Values that mean seen but not rated, such as 0.
        wide: Read a matrix that has these in its rows.
        rows: Read ragged lines: each is a "basket", or a "user" and then their items in order.
        query: The SQL that selects the rows of a database.
        header: Whether the first row names the columns.
        separator: What separates the fields, such as ";" or "tab".
        decimal: The decimal mark.
        date_order: Whether the day or the month comes first.
        encoding: The text encoding, such as "cp1252".
        sheet: The sheet of a workbook, by name or by number from 1.
    """
    given = {name: value for name, value in locals().items() if name not in ("source", "items")}
    refuse_if_forked()
    chosen = _with_ignored_ids(ReadOptions.of(**given))
    catalogue = None if items is None else read_items(items, chosen)
    # An items file that has the column of titles takes `title_col` for itself.
    own = replace(chosen, title_col=None) if catalogue and catalogue.has_titles else chosen
    if isinstance(source, Ratings):
        _refuse_rereading(source, own)
        return source if catalogue is None else _with_catalogue(source, catalogue)
    found, choice = _read(source, own, held_out=False)
    if "title" in found.events:
        titles = _commonest_titles(found.events)
        catalogue = catalogue.updated(titles) if catalogue else Catalogue.of(titles)
    ratings = replace(found.ratings(), options=chosen)
    if ratings.reading.get("ranked"):
        ratings = replace(ratings, schema=replace(ratings.schema, ranked=True))
    if choice is not None and choice.guessed:
        ratings = _with_checked_guess(ratings, choice)
    ratings.reading["notes"] += _huge_user_note(ratings)
    return ratings if catalogue is None else _with_catalogue(ratings, catalogue)


def read_events(source: Any, **options: Any) -> tuple[pl.DataFrame, Feedback]:
    """The rows that `read` keeps, in order and unmerged: `user`, `item`, `value`, and any `time` and `event`.

    To read a test file like its training file, pass `**vars(ratings.options) | {"feedback": ...}`.
    """
    if isinstance(source, Ratings):
        return source.to_events(), source.feedback
    chosen = _with_ignored_ids(replace(ReadOptions.of(**options), title_col=None))
    if not paths.is_database(source):  # the query was for the training data
        chosen = replace(chosen, query=None)
    found, _ = _read(source, chosen, held_out=True)
    return found.frame(), found.feedback


def _with_ignored_ids(options: ReadOptions) -> ReadOptions:
    """The ids are kept and not their file, so that a saved model needs nothing beside it."""
    if not isinstance(options.ignore_items, str):
        return options
    return replace(options, ignore_items=read_ids(options.ignore_items, "item").cast(pl.String).to_list())


def _refuse_rereading(ratings: Ratings, options: ReadOptions) -> None:
    before = vars(ratings.options) | {"feedback": ratings.feedback}
    changed = [name for name, value in vars(options).items() if value not in (None, before[name])]
    if changed:
        raise SimfuseError(f"These ratings are already read; give {option(changed[0])} to simfuse.read.")


def _read(source: Any, options: ReadOptions, held_out: bool) -> tuple[Interpreted, ColumnChoice | None]:
    if options.wide and options.rows:
        raise SimfuseError(
            f"Give {option('wide')} for a matrix or {option('rows')} for ragged lines, not both."
        )
    reading: Reading = {"notes": []}
    name, choice = "The matrix", None
    if hasattr(type(source), "tocoo"):
        events = wide.matrix_events(source, options)
        reading["format"] = "matrix"
    else:
        table = _open(source, options)
        if options.wide:
            events = wide.sheet_events(table, options, reading["notes"])
            reading["wide"] = options.wide
        elif options.rows:
            events = _ragged_events(table, options)
            reading["ragged"] = options.rows
        elif ranks := listed_items.choice_ranks(table, options):
            events = _choice_events(table, options, ranks, reading)
            options = replace(options, feedback="implicit")
        else:
            choice = ColumnChoice(table, options, held_out)
            events = _long_events(table, choice, options, reading)
        name = table.name
        reading |= table.details
        reading["notes"][:0] = table.notes
    events = _without_ignored(events, options, reading)
    return interpret(events, options, reading, name), choice


def _open(source: Any, options: ReadOptions) -> Table:
    if options.wide:
        table = wide.open_sheet(source, options)
    elif options.rows:
        table = Table(source, options, is_header=listed_items.is_ragged_header)
    else:
        table = Table(source, options, expected=[*named_columns(options).values(), *(options.drop_col or ())])
    if table.empty:
        raise SimfuseError(f"There are no rows of data in {table.name}.")
    return table


def _ragged_events(table: Table, options: ReadOptions) -> Events:
    events = listed_items.ragged_columns(table, options)
    return events | {axis: events[axis].map(table.ids) for axis in ("user", "item")}


def _choice_events(table: Table, options: ReadOptions, ranks: dict[int, int], reading: Reading) -> Events:
    user = listed_items.chooser_column(table, options, ranks)
    if user is None:
        raise SimfuseError(f"{table.name} needs a column that says whose choices each row holds.")
    reading |= {"ranked": True, "columns": {"user": table.names[user]}}
    choices = ", ".join(map(table.label, sorted(ranks, key=ranks.__getitem__)))
    reading["notes"].append(f"Read column {table.label(user)} as the user, and {choices} as ranked choices.")
    return listed_items.ranked_choices(table, user, ranks)


def _long_events(table: Table, choice: ColumnChoice, options: ReadOptions, reading: Reading) -> Events:
    roles = choice.choose()
    if options.event_weights and "event" not in roles:
        raise SimfuseError(
            f"{option('event_weights')} needs the column of events in {table.name}; give {option('event_col')}."
        )
    reading["columns"] = {role: table.names[column] for role, column in roles.items()}
    notes = reading["notes"] = choice.notes()
    loaded = table.load(_cell_kinds(table, roles, options))
    if table.repeated_headers:
        notes.append(f"Skipped {counted(table.repeated_headers, 'repeat')} of the header.")
    columns = {role: loaded[column] for role, column in roles.items()}
    origins = None
    typed_lists = columns["item"].values.dtype == pl.List
    if typed_lists or (mark := listed_items.list_mark(table, roles["item"])):
        columns, origins = listed_items.expand_lists(columns, None if typed_lists else mark)
        if len(origins) > len(loaded[roles["item"]]):
            notes.append(f"Column {table.label(roles['item'])} lists items, and each became a row.")
    for role in columns.keys() & {"user", "item", "order"}:
        plain = (
            role == "order" and not columns[role].values.dtype.is_integer()
        )  # a rounded order does no harm
        ids = columns[role].map(table.tidy if plain else table.ids)
        columns[role] = ids if table.verbatim else without_placeholders(ids, people=role != "item")

    def complain(role: str, row: int, problem: str) -> SimfuseError:
        return table.error(row if origins is None else origins[row], roles[role], problem)

    events = parse_columns(columns, options, complain)
    if "title" in columns:
        events["title"] = columns["title"].map(table.tidy)
        limits.check_length(table.name, events["title"].values, "a title")
    return events


def _cell_kinds(table: Table, roles: Roles, options: ReadOptions) -> CellKinds:
    """What the first rows suggest."""

    def all_like(column: int, pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell) for cell in set(table.cells(column)) - {""})

    kinds: dict[int, CellKind] = dict.fromkeys(roles.values(), "text")
    for role, column in roles.items():
        if role in ("user", "item", "rating", "order") and all_like(column, "0|[1-9][0-9]{0,8}"):
            kinds[column] = "integer"
        elif role == "time" and all_like(column, r"\d{4}[-\d]{6}[ T][:.\d]{8,}Z?"):
            kinds[column] = "moment"
        elif role == "time" or (role == "rating" and len(set(table.cells(column))) > _MANY_VALUES):
            numbers = options.decimal != "comma" and all_like(column, r"-?\d+(\.\d+)?")
            kinds[column] = "number" if numbers else "text"
    return kinds


def _without_ignored(events: Events, options: ReadOptions, reading: Reading) -> Events:
    if not options.ignore_items:
        return events
    ignored, _ = Ids.factorize(as_ids(options.ignore_items))
    marked = events["item"].map(lambda ids: pl.Series(ignored.locate(ids) >= 0))
    reading["ignored"] = marked.count(marked.values)
    if not reading["ignored"]:
        reading["notes"].append(f"No row has any of the items to ignore, such as {ignored[0]!r}.")
        return events
    reading["notes"].append(f"Left out {counted(reading['ignored'], 'row')} of ignored items.")
    keep = ~marked.rows().to_numpy()
    return {role: column.where(keep) for role, column in events.items()}


def _with_checked_guess(ratings: Ratings, choice: ColumnChoice) -> Ratings:
    """Nothing can be learned unless users and items both repeat, so such a guess is surely wrong."""
    cells = ratings.cells
    if len(ratings.interactions.events.columns) >= ENOUGH_ROWS:
        if cells.lengths().max() < 2:
            raise choice.doubt("taken in order, no user would have two items")
        if cells.column_counts().max() < 2:
            raise choice.doubt("taken in order, no item would have two users")
    if not choice.row_numbers or ratings.reading["header"]:
        return ratings
    # Test files and pairs that are laid out in the same way then skip their row numbers too.
    places: dict[str, Any] = {f"{axis}_col": str(choice.roles[axis] + 1) for axis in choice.guessed}
    return replace(ratings, options=replace(ratings.options, **places))


def _huge_user_note(ratings: Ratings) -> list[str]:
    rows = ratings.interactions.events.lengths()
    most, total = int(rows.max()), int(rows.sum())
    usual = (total - most) / max(len(rows) - 1, 1)
    huge = any(most >= share * total and most >= times * usual for share, times in _HUGE_USERS)
    if not huge or most < ENOUGH_ROWS or len(rows) < 2:
        return []
    return [
        f"The user {ratings.users[int(np.argmax(rows))]!r} has {most / total:.0%} of the rows; "
        "if that id stands for guests, leave its cells empty."
    ]


def _commonest_titles(events: Events) -> pl.DataFrame:
    rows = pl.DataFrame({name: events[name].rows() for name in ("item", "title")})
    counts = rows.drop_nulls("title").group_by("item", "title").len()
    best = counts.sort("len", "title", descending=[True, False]).unique("item", keep="first")
    return best.select("item", "title")


def _with_catalogue(ratings: Ratings, catalogue: Catalogue) -> Ratings:
    unlisted = int((catalogue.ids.locate(ratings.items.values) < 0).sum())
    if unlisted == len(ratings.items):
        raise SimfuseError(
            f"The items file lists none of the items in the data, such as {ratings.items[0]!r}; "
            "give its column of ids the name of the data's item column."
        )
    if ratings.options.ignore_items:  # or they would enter lists as new items
        ignored = catalogue.ids.locate(as_ids(ratings.options.ignore_items))
        kept = np.setdiff1d(np.arange(len(catalogue.ids)), ignored)
        catalogue = Catalogue.of(
            pl.DataFrame([catalogue.ids.values.alias("item"), *catalogue.attributes])[kept]
        )
    notes = [f"There is no title for {counted(unlisted, 'item')}."] if unlisted else []
    reading = ratings.reading | {"notes": [*ratings.reading.get("notes", ()), *notes]}
    return replace(ratings, catalogue=catalogue, reading=reading)

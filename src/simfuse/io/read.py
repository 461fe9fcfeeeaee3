"""From a file, a frame or a database to `Ratings`, with a record of how it was read."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option, suggesting_keywords
from simfuse.io import paths
from simfuse.io.columns.by_position import refuse_useless_ids
from simfuse.io.columns.choose import choose_columns
from simfuse.io.columns.roles import STATED_ROLES, Roles
from simfuse.io.events import UsableEvents
from simfuse.io.items import commonest_titles, read_items, with_catalogue
from simfuse.io.query_files import read_ids
from simfuse.io.shapes import listed_items, ranked_choices, wide
from simfuse.io.shapes.long import long_events
from simfuse.io.table import Table
from simfuse.runtime.forks import refuse_if_forked

ColumnName = str | int  # a name, or a number from 1
Markers = float | str | Iterable[float | str]


@suggesting_keywords
def read(
    source: Any,
    *,
    items: Any = None,
    user_col: ColumnName | None = None,
    item_col: ColumnName | None = None,
    rating_col: ColumnName | None = None,
    time_col: ColumnName | None = None,
    title_col: ColumnName | None = None,
    order_col: ColumnName | None = None,
    event_col: ColumnName | None = None,
    event_weights: Mapping[str, float] | str | None = None,
    drop_col: ColumnName | Iterable[ColumnName] | None = None,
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
        return source if catalogue is None else with_catalogue(source, catalogue)
    events, roles = _read(source, own, held_out=False)
    if "title" in events.columns:
        titles = commonest_titles(events.columns)
        catalogue = catalogue.updated(titles) if catalogue else Catalogue.of(titles)
    ratings = events.ratings()
    if roles and roles.guessed:
        refuse_useless_ids(roles, ratings)
    if roles and roles.row_numbers and not roles.table.has_header:
        # Test files and pairs that are laid out in the same way then skip their row numbers too.
        places: dict[str, Any] = {f"{axis}_col": str(roles[axis].place + 1) for axis in roles.guessed}
        chosen = replace(chosen, **places)
    ratings = replace(ratings, options=chosen)
    return ratings if catalogue is None else with_catalogue(ratings, catalogue)


def read_events(source: Any, **options: Any) -> tuple[pl.DataFrame, Feedback]:
    """The rows that `read` keeps, in order and unmerged: `user`, `item`, `value`, and any `time` and `event`.

    To read a test file like its training file, pass `**vars(ratings.options) | {"feedback": ...}`.
    """
    if isinstance(source, Ratings):
        return source.to_events(), source.feedback
    chosen = _with_ignored_ids(replace(ReadOptions.of(**options), title_col=None))
    if not paths.is_database(source):  # the query was for the training data
        chosen = replace(chosen, query=None)
    events, _ = _read(source, chosen, held_out=True)
    return events.frame(), events.feedback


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


def _read(source: Any, options: ReadOptions, held_out: bool) -> tuple[UsableEvents, Roles | None]:
    """The events, whatever the shape of the source, and the roles of its columns if it is a long table."""
    if options.wide and options.rows:
        raise SimfuseError(
            f"Give {option('wide')} for a matrix or {option('rows')} for ragged lines, not both."
        )
    if hasattr(type(source), "tocoo"):
        reading: dict[str, Any] = {"notes": [], "format": "matrix"}
        return UsableEvents(wide.matrix_events(source, options), options, reading, "The matrix"), None
    table, roles = _open(source, options), None
    reading = {"notes": table.notes}
    if options.wide:
        events = wide.sheet_events(table)
        reading["wide"] = options.wide
    elif options.rows:
        events = listed_items.ragged_events(table)
        reading["ragged"] = options.rows
    elif choices := ranked_choices.choice_columns(table):
        user = ranked_choices.chooser_column(table, choices)
        events = ranked_choices.choice_events(table, user, choices)
        reading |= {"ranked": True, "columns": {"user": user.name}}
        options = replace(options, feedback="implicit")
    else:
        roles = choose_columns(table, held_out)
        events = long_events(roles)
        reading["columns"] = {role: column.name for role, column in roles.in_order().items()}
    return UsableEvents(events, options, reading | table.details, table.name), roles


def _open(source: Any, options: ReadOptions) -> Table:
    if options.wide:
        table = Table(source, options, is_header=partial(wide.is_sheet_header, options))
    elif options.rows:
        table = Table(source, options, is_header=listed_items.is_ragged_header)
    else:
        stated = [getattr(options, f"{role}_col") for role in STATED_ROLES]
        table = Table(source, options, expected=[*stated, *(options.drop_col or ())])
    if not table.rows:
        raise SimfuseError(f"There are no rows of data in {table.name}.")
    return table

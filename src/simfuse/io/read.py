"""From a file or a frame to `Ratings`, with a record of how it was read."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from simfuse.data import column_names
from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids, as_ids
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions, flag
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.io import wide
from simfuse.io.columns import Roles, find_roles, named_columns
from simfuse.io.events import Events, Reading, count_merged, counted, parse_columns, settle_feedback
from simfuse.io.items import read_items
from simfuse.io.query_files import read_ids
from simfuse.io.scanning import Kind, Kinds
from simfuse.io.table import Table


def read(source: Any, *, items: Any = None, **options: Any) -> Ratings:
    """Read ratings or events from a file ("-" is standard input), a frame or a SciPy matrix.

    `items` is a file or frame of titles. The options are the reading flags, with underscores.
    """
    chosen = ReadOptions.of(**options)
    if isinstance(chosen.ignore_items, str):
        chosen = replace(chosen, ignore_items=read_ids(chosen.ignore_items, "item").cast(pl.String).to_list())
    catalogue = None if items is None else read_items(items, chosen)
    # An items file that has the column of titles takes --title-col for itself.
    own = replace(chosen, title_col=None) if catalogue and catalogue.has_titles else chosen
    if isinstance(source, Ratings):
        for name, value in vars(own).items():
            if value not in (None, source.feedback if name == "feedback" else getattr(source.options, name)):
                raise SimfuseError(f"These ratings are already read; give {flag(name)} to simfuse.read.")
        return source if catalogue is None else _with_catalogue(source, catalogue)
    events, feedback, reading = _read(source, own)
    if "title" in events:
        titles = _commonest_titles(events)
        catalogue = catalogue.updated(titles) if catalogue else Catalogue.of(titles)
    ratings = replace(Ratings.from_columns(events, feedback), options=chosen, reading=reading)
    count_merged(ratings)
    if len(ratings) == reading.get("unrated", 0):
        raise SimfuseError("No rating or positive strength is left; check --rating-col and --unrated.")
    return ratings if catalogue is None else _with_catalogue(ratings, catalogue)


def read_events(source: Any, **options: Any) -> tuple[pl.DataFrame, Feedback]:
    """The rows that `read` keeps, in order and unmerged: `user`, `item`, `value`, and `time` if there is one.

    To read a test file like its training file, pass `**vars(ratings.options) | {"feedback": ...}`.
    """
    if isinstance(source, Ratings):
        return source.to_events(), source.feedback
    events, feedback, _ = _read(source, replace(ReadOptions.of(**options), title_col=None))
    frame = pl.DataFrame({name: column.rows() for name, column in events.items()})
    ids = (as_ids(frame[axis]) for axis in ("user", "item"))
    order = [name for name in ("user", "item", "value", "time") if name in events]
    return frame.with_columns(*ids, pl.col("value").fill_nan(None)).select(order), feedback


def _read(source: Any, options: ReadOptions) -> tuple[Events, Feedback, Reading]:
    reading: Reading = {"notes": []}
    name, value_name = "The matrix", ""
    if hasattr(type(source), "tocoo"):
        events = wide.matrix_events(source, options)
        reading["format"] = "matrix"
    else:
        expected = [*named_columns(options).values(), *(options.drop_col or ())]
        table = (
            wide.open_sheet(source, options) if options.wide else Table(source, options, expected=expected)
        )
        if table.empty:
            raise SimfuseError(f"There are no rows of data in {table.name}.")
        if options.wide:
            events = wide.sheet_events(table, options, reading["notes"])
            reading["wide"] = options.wide
        else:
            roles = find_roles(table, options)
            events = _long_events(table, roles, options)
            reading["columns"] = {role: table.names[column] for role, column in roles.items()}
            value_name = reading["columns"].get("rating", "")
            reading["notes"] += _describe(table, roles)
        name = table.name
        reading |= table.details
        if table.title_rows:
            reading["notes"].insert(0, f"Skipped {counted(table.title_rows, 'row')} above the table.")
        if not options.encoding and not reading.get("encoding", "utf").startswith(("utf", "ascii")):
            reading["notes"].append(
                f"Read the text as {reading['encoding']}; if letters look wrong, give --encoding."
            )
    return *settle_feedback(events, options, reading, name, value_name), reading


def _long_events(table: Table, roles: Roles, options: ReadOptions) -> Events:
    loaded = table.load(_kinds(table, roles, options))

    columns = {role: loaded[column] for role, column in roles.items() if role != "title"}
    columns |= {axis: columns[axis].map(table.ids) for axis in ("user", "item", "order") if axis in columns}
    if options.ignore_items:
        ignored = Ids(as_ids(options.ignore_items).unique().sort())
        columns["item"] = columns["item"].map(lambda ids: ids.set(pl.Series(ignored.locate(ids) >= 0), None))
    if not (options.event_weights or options.event_col):  # until io/events.py takes events without weights
        columns.pop("event", None)
    if options.event_weights and "event" not in roles:
        raise SimfuseError(f"--event-weights needs the column of events in {table.name}; give --event-col.")
    events = parse_columns(
        columns, options, lambda role, row, problem: table.error(row, roles[role], problem)
    )
    if "title" in roles:
        events["title"] = loaded[roles["title"]].map(table.tidy)
        table.check_length(events["title"].values, "a title")
    return events


def _kinds(table: Table, roles: Roles, options: ReadOptions) -> Kinds:
    """What the first rows suggest. Numbers and moments are quickest to parse as they are met."""

    def all_like(role: str, pattern: str) -> bool:
        return all(re.fullmatch(pattern, cell) for cell in set(table.cells(roles[role])) - {""})

    kinds: dict[int, Kind] = dict.fromkeys(roles.values(), "text")
    for role, column in roles.items():
        if role in ("user", "item", "rating") and all_like(role, "0|[1-9][0-9]{0,7}"):
            kinds[column] = "integer"
        elif role == "time" and all_like(role, r"\d{4}[-\d]{6}[ T][:.\d]{8,}Z?"):
            kinds[column] = "moment"
        elif role == "time" or (role == "rating" and len(set(table.cells(column))) > 500):
            kinds[column] = (
                "number" if options.decimal != "comma" and all_like(role, r"-?\d+(\.\d+)?") else "text"
            )
    return kinds


def _describe(table: Table, roles: Roles) -> list[str]:
    """Notes on the choices that the columns' names do not make plain."""
    notes = []
    plain = table.has_header and all(
        role in column_names.ROLES and column_names.key(table.names[column]) in column_names.KNOWN
        for role, column in roles.items()
    )
    if not plain or len(roles) < len(table.columns):
        found = ", ".join(f"{table.label(column)} as the {role}" for role, column in roles.items())
        notes.append(f"Read column {found}.")
    return notes


def _commonest_titles(events: Events) -> pl.DataFrame:
    rows = pl.DataFrame({name: events[name].rows() for name in ("item", "title")})
    counted = rows.drop_nulls("title").group_by("item", "title").len()
    best = counted.sort("len", "title", descending=[True, False]).unique("item", keep="first")
    return best.select("item", "title")


def _with_catalogue(ratings: Ratings, catalogue: Catalogue) -> Ratings:
    unlisted = int((catalogue.ids.locate(ratings.items.values) < 0).sum())
    if unlisted == len(ratings.items):
        raise SimfuseError(
            f"The items file lists none of the items in the data, such as {ratings.items[0]!r}; "
            "give its column of ids the name of the data's item column."
        )
    notes = [f"There is no title for {counted(unlisted, 'item')}."] if unlisted else []
    reading = ratings.reading | {"notes": [*ratings.reading.get("notes", ()), *notes]}
    return replace(ratings, catalogue=catalogue, reading=reading)

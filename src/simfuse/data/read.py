"""From a file or a frame to `Ratings`, with a record of how it was read."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from simfuse.data import names, wide
from simfuse.data.catalogue import Catalogue
from simfuse.data.columns import Roles, find_roles, named_columns
from simfuse.data.feedback import find_feedback, parse_values, weigh_events
from simfuse.data.ids import as_ids
from simfuse.data.interactions import Feedback
from simfuse.data.items import read_items
from simfuse.data.options import ReadOptions, flag
from simfuse.data.ratings import Ratings
from simfuse.data.table import Table, is_number
from simfuse.data.values import parse_times
from simfuse.errors import SimfuseError

Reading = dict[str, Any]


def read(source: Any, *, items: Any = None, **options: Any) -> Ratings:
    """Read ratings or events from a file ("-" is standard input), a frame or a SciPy matrix.

    `items` is a file or frame of titles. The options are the reading flags, with underscores.
    """
    chosen = ReadOptions.of(**options)
    catalogue = None if items is None else read_items(items, chosen)
    # An items file that has the column of titles takes --title-col for itself.
    own = replace(chosen, title_col=None) if catalogue and catalogue.has_titles else chosen
    if isinstance(source, Ratings):
        for name, value in vars(own).items():
            if value not in (None, source.feedback if name == "feedback" else getattr(source.options, name)):
                raise SimfuseError(f"These ratings are already read; give {flag(name)} to simfuse.read.")
        return source if catalogue is None else _with_catalogue(source, catalogue)
    events, feedback, reading = _read(source, own)
    if "title" in events.columns:
        titles = _commonest_titles(events)
        catalogue = catalogue.updated(titles) if catalogue else Catalogue.of(titles)
    ratings = replace(Ratings.from_events(events, feedback), options=chosen, reading=reading)
    _count_merged(ratings)
    if len(ratings.rated.values if ratings.explicit else ratings) == 0:
        raise SimfuseError("No rating or positive strength is left; check --rating-col and --unrated.")
    return ratings if catalogue is None else _with_catalogue(ratings, catalogue)


def read_events(source: Any, **options: Any) -> tuple[pl.DataFrame, Feedback]:
    """The rows that `read` keeps, in order and unmerged: `user`, `item`, `value`, and `time` if there is one.

    To read a test file like its training file, pass `**vars(ratings.options) | {"feedback": ...}`.
    """
    if isinstance(source, Ratings):
        return source.to_events(), source.feedback
    events, feedback, _ = _read(source, replace(ReadOptions.of(**options), title_col=None))
    ids = (as_ids(events[axis]) for axis in ("user", "item"))
    return events.drop("title", strict=False).with_columns(*ids, pl.col("value").fill_nan(None)), feedback


def _read(source: Any, options: ReadOptions) -> tuple[pl.DataFrame, Feedback, Reading]:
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
    weighed = options.event_weights is not None
    if options.feedback == "explicit" and (weighed or "value" not in events.columns):
        raise SimfuseError("--feedback explicit needs ratings; name their column with --rating-col.")
    events = _usable(events, reading)
    if events.is_empty():
        raise SimfuseError(
            f"No row of {name} has a user, an item and a value; check which columns hold them."
        )
    if "value" not in events.columns:
        return events.with_columns(value=pl.lit(1, pl.Float32)), "implicit", reading
    feedback, notes = (
        ("implicit", []) if weighed else find_feedback(events["value"], value_name, options, name)
    )
    reading["notes"] += notes
    if feedback == "implicit" and options.unrated:
        events = events.with_columns(pl.col("value").fill_nan(1))
    return events, feedback, reading  # type: ignore[return-value]


def _long_events(table: Table, roles: Roles, options: ReadOptions) -> pl.DataFrame:
    types: dict[int, pl.DataType] = {column: pl.String() for column in roles.values()}
    if table.large:
        types |= {roles[axis]: pl.Categorical(pl.Categories.random()) for axis in ("user", "item")}
    loaded = table.load(types, _quick_types(table, roles, options) if table.large else None)
    cells = {role: loaded[column] for role, column in roles.items()}
    complain = {role: partial(_complain, table, column) for role, column in roles.items()}
    events = {"user": table.ids(cells["user"]), "item": table.ids(cells["item"])}
    if "rating" in roles:
        events["value"] = parse_values(cells["rating"], options, complain["rating"])
    if "event" in roles:
        weights = weigh_events(table.tidy(cells["event"]), options.event_weights, complain["event"])
        if "value" in events:  # a return is negative whether its quantity, its weight or both say so
            amounts = events["value"].fill_null(1)
            weights = (weights * amounts).zip_with((weights > 0).fill_null(True), weights * amounts.abs())
        events["value"] = weights
    elif options.event_weights:
        raise SimfuseError(f"--event-weights needs the column of events in {table.name}; give --event-col.")
    if "time" in roles:
        events["time"] = parse_times(cells["time"], options.date_order, complain["time"])
    if "title" in roles:
        events["title"] = table.tidy(cells["title"])
    return pl.DataFrame(events)


def _complain(table: Table, column: int, row: int, problem: str) -> SimfuseError:
    return table.error(row, column, problem)


def _quick_types(table: Table, roles: Roles, options: ReadOptions) -> dict[int, pl.DataType]:
    """The types that the first rows suggest, which spare making text of every cell."""
    quick: dict[int, pl.DataType] = {}
    for role, column in roles.items():
        cells = [cell for cell in table.cells(column) if cell]
        if role in ("user", "item"):
            if all(re.fullmatch(r"0|[1-9][0-9]{0,17}", cell) for cell in cells):
                quick[column] = pl.UInt32() if max(map(len, cells), default=0) < 9 else pl.Int64()
        elif role == "time" and all(re.fullmatch(r"[-\d]{10}[ T][:\d]{8}(\.\d+)?Z?", cell) for cell in cells):
            quick[column] = pl.Datetime("us")
        elif role in ("rating", "time") and options.decimal != "comma":
            if all(is_number(cell) and "," not in cell for cell in cells):
                quick[column] = pl.Float32() if role == "rating" else pl.Float64()
    return quick


def _describe(table: Table, roles: Roles) -> list[str]:
    """Notes on the choices that the columns' names do not make plain."""
    notes = []
    plain = table.has_header and all(
        role in names.ROLES and names.key(table.names[column]) in names.KNOWN
        for role, column in roles.items()
    )
    if not plain or len(roles) < len(table.columns):
        found = ", ".join(f"{table.label(column)} as the {role}" for role, column in roles.items())
        notes.append(f"Read column {found}.")
    unused = [column for column in table.columns if column not in roles.values()]
    if "rating" not in roles and any(names.key(table.names[column]) in names.EVENTS for column in unused):
        notes.append("Every kind of event counts as 1; weigh them with --event-weights.")
    return notes


def _usable(events: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """The rows that have a user, an item and a value. The others are counted."""
    needed = [name for name in ("user", "item", "value") if name in events.columns]
    if any(events[name].has_nulls() for name in needed):
        events = events.filter(pl.any_horizontal(pl.col(needed).is_not_null()))
    reading["rows"], reading["skipped"] = len(events), {}
    if "value" in needed:
        reading["negative"] = int((events["value"] < 0).sum())
    for name in needed:
        if count := events[name].null_count():
            items_before = events["item"].drop_nulls().n_unique()
            events = events.drop_nulls(name)
            reading["skipped"][f"no_{name}"] = count
            reading.setdefault("items_in_file", items_before)
            what = {"user": "a user", "item": "an item", "value": "a rating or strength"}[name]
            reading["notes"].append(f"Skipped {_count(count, 'row')} without {what}.")
    return events


def _count_merged(ratings: Ratings) -> None:
    events, cells, reading = ratings.interactions.events, ratings.cells, ratings.reading
    pairs = len(events.columns)
    if cells is not events:
        first = np.append(True, events.columns[1:] != events.columns[:-1])
        first[events.starts[:-1]] = True
        pairs = int(first.sum())
    negative = reading.pop("negative", 0)
    reading["merged"] = len(events.columns) - pairs
    if reading["merged"]:
        timed = ratings.interactions.times is not None
        how = f"the {'latest rating' if timed else 'last row'} stands" if ratings.explicit else "they add up"
        reading["notes"].append(f"Merged {_count(reading['merged'], 'repeat')} of a user and item: {how}.")
    if ratings.explicit:
        reading["unrated"] = len(ratings) - len(ratings.rated.values)
        if reading["unrated"]:
            reading["notes"].append(f"Kept {_count(reading['unrated'], 'pair')} as seen but not rated.")
        return
    reading["returns"], reading["cancelled"] = negative, pairs - len(ratings)
    if negative:
        reading["notes"].append(f"Read {_count(negative, 'negative row')} as returns.")
    if reading["cancelled"]:
        reading["notes"].append(f"Left out {_count(reading['cancelled'], 'pair')} with a total of 0 or less.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _commonest_titles(events: pl.DataFrame) -> pl.DataFrame:
    counted = events.drop_nulls("title").group_by("item", "title").len()
    best = counted.sort("len", "title", descending=[True, False]).unique("item", keep="first")
    return best.select("item", "title")


def _with_catalogue(ratings: Ratings, catalogue: Catalogue) -> Ratings:
    unlisted = int((catalogue.ids.locate(ratings.items.values) < 0).sum())
    if unlisted == len(ratings.items):
        raise SimfuseError(
            f"The items file lists none of the items in the data, such as {ratings.items[0]!r}; "
            "give its column of ids the name of the data's item column."
        )
    notes = [f"There is no title for {_count(unlisted, 'item')}."] if unlisted else []
    reading = ratings.reading | {"notes": [*ratings.reading.get("notes", ()), *notes]}
    return replace(ratings, catalogue=catalogue, reading=reading)

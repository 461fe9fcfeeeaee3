"""What the columns of a file of events mean. `Schema` holds the rules that live events share with them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from simfuse.arrays.repeats import count_repeats
from simfuse.data import column_names
from simfuse.data.coded import Coded, Complain
from simfuse.data.event_kinds import HIDES, RETURNS, plain_name
from simfuse.data.ids import as_ids
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.orders import Orders
from simfuse.data.ratings import Ratings
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError, option
from simfuse.io.feedback import WEIGHED_COLUMN, find_feedback, parse_values, weighed
from simfuse.io.values import BLANKS, counted, fold, parse_times

Reading = dict[str, Any]

Events = dict[str, Coded]  # user and item, and any of value, time, event, weight, order and title


_NEEDED = {"user": "a user", "item": "an item", "value": "a rating or strength", "weight": "a weight above 0"}


def parse_columns(
    columns: dict[str, Coded], options: ReadOptions, complain: Callable[[str, int, str], SimfuseError]
) -> Events:
    """From cells by role: user, item, and any of rating, time, event and order."""

    def parse(role: str, parser: Callable[[pl.Series, Any, Complain], pl.Series], setting: Any) -> Coded:
        by_value = columns[role].by_value(partial(complain, role))
        return columns[role].map(lambda values: parser(values, setting, by_value))

    events: Events = {role: columns[role] for role in ("user", "item", "order") if role in columns}
    if "rating" in columns:
        events["value"] = parse("rating", parse_values, options)
    if "time" in columns:
        events["time"] = parse("time", parse_times, options.date_order)
    if "event" in columns:
        names = _by_distinct_value(columns["event"])
        events |= _meanings(names, Schema.of(options), names.by_value(partial(complain, "event")))
    if "event" in columns and "rating" in columns and events["value"].values.has_nulls():
        # A view has no quantity and no rating, and is an event all the same.
        blank = columns["rating"].map(_is_blank).rows() & columns["event"].map(_is_blank).rows().not_()
        if blank.any():
            events["value"] = Coded(events["value"].rows().set(blank, float("nan")))
    return events


@dataclass(frozen=True)
class Interpreted:
    """The usable rows of a source, with their values as a model holds them."""

    events: Events
    feedback: Feedback
    order_lines: Events | None
    options: ReadOptions
    reading: Reading

    def frame(self) -> pl.DataFrame:
        """The rows in order: `user`, `item` and `value`, with `time` and `event` if there are any."""
        names = [name for name in ("user", "item", "value", "time", "event") if name in self.events]
        frame = pl.DataFrame({name: self.events[name].rows() for name in names})
        return frame.with_columns(
            as_ids(frame["user"]), as_ids(frame["item"]), pl.col("value").fill_nan(None)
        )

    def ratings(self) -> Ratings:
        """This uses the events up, to free their memory as it goes."""
        schema = Schema.of(self.options)
        columns = schema.columns | self.reading.get("columns", {"item": "item", "rating": "rating"})
        ratings = Ratings.from_columns(self.events, self.feedback, replace(schema, columns=columns))
        orders = None if self.order_lines is None else _orders(self.order_lines, ratings)
        ratings = replace(ratings, options=self.options, reading=self.reading, orders=orders)
        _note_merges(ratings)
        if len(ratings) == self.reading.get("unrated", 0):
            advice = f"{option('rating_col')}, {option('unrated')} and {option('event_weights')}"
            raise SimfuseError(f"No rating or positive strength is left; check {advice}.")
        return ratings


def interpret(events: Events, options: ReadOptions, reading: Reading, name: str) -> Interpreted:
    """Settles whether the values are ratings or strengths, and adds what it finds to `reading`."""
    if options.feedback == "explicit" and (options.event_weights or "value" not in events):
        raise SimfuseError(
            f"{option('feedback', 'explicit')} needs ratings; name their column with {option('rating_col')}."
        )
    lines = _order_lines(events) if "order" in events else None
    events = _usable(events, reading)
    if len(events["user"]) == 0:
        raise SimfuseError(
            f"No row of {name} has a user, an item and a value; check which columns hold them."
        )
    value_name = reading.get("columns", {}).get("rating", "")
    feedback: Feedback = "implicit"
    if _names_ratings(events, value_name) and not (options.event_weights or options.feedback):
        feedback = "explicit"
    elif "value" in events and not options.event_weights and events["value"].used().is_not_nan().any():
        feedback, notes = find_feedback(events["value"], value_name, options, name)
        reading["notes"] += notes
    if feedback == "implicit":
        events["value"] = _strengths(events, value_name)
        reading["returns"] = events["value"].count(events["value"].values < 0)
    if feedback == "implicit" and "event" in events and not options.event_weights:
        reading["notes"] += _unweighed_note(events["event"])
    return Interpreted(events, feedback, lines, options, reading)


def _is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).is_nan().fill_null(True)
    return fold(cells).is_in(BLANKS).fill_null(True)


def _by_distinct_value(column: Coded) -> Coded:
    """The same column as text, with each value once."""
    text = column.values.cast(pl.String).fill_null("")
    distinct = text.unique(maintain_order=True)
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32).to_numpy(writable=True)
    return Coded(distinct, codes if column.codes is None else codes[column.codes])


def _meanings(written: Coded, schema: Schema, complain: Complain) -> Events:
    """The columns `event` and `weight`."""
    plain = [plain_name(name) for name in written.values]
    meanings: list[tuple[str, float | None]] = []
    for place, name in enumerate(plain):
        try:
            meanings.append(schema.meaning(name) if written.counts[place] else ("", None))
        except SimfuseError as problem:
            unused = sorted((schema.event_weights or {}).keys() - set(plain))
            hint = f" No row has the event {unused[0]!r}." if unused else ""
            raise complain(place, f"{problem}{hint}") from None
    return {
        "event": Coded(pl.Series([name or None for name, _ in meanings], dtype=pl.String), written.codes),
        "weight": Coded(pl.Series([weight for _, weight in meanings], dtype=pl.Float32), written.codes),
    }


def _usable(events: Events, reading: Reading) -> Events:
    """The rows that have a user, an item and a value. The others are counted, unless they are blank."""
    needed = {name: events[name] for name in _NEEDED if name in events}
    reading |= {"rows": len(events["user"]), "skipped": {}}
    if not any(column.count(column.values.is_null()) for column in needed.values()):
        return events
    present = {name: column.present() for name, column in needed.items()}
    keep = np.logical_or.reduce([filled for name, filled in present.items() if name != "weight"])
    reading["rows"] = int(keep.sum())
    for name in needed:
        if count := int((keep & ~present[name]).sum()):
            reading["skipped"][f"no_{name}"] = count
            reading["notes"].append(f"Skipped {counted(count, 'row')} without {_NEEDED[name]}.")
            keep &= present[name]
    if reading["skipped"]:
        reading["items_in_file"] = events["item"].used().drop_nulls().n_unique()
    return {name: column.where(keep) for name, column in events.items()}


def _names_ratings(events: Events, value_name: str) -> bool:
    """An event `rate` beside a column of ratings leaves no doubt, whatever the numbers look like."""
    named = "event" in events and column_names.kind_of_value(value_name) == "rating"
    return named and bool((events["event"].used() == "rate").any())


def _strengths(events: Events, value_name: str) -> Coded:
    """Each row's quantity, which is 1 unless it says otherwise, times the weight of its event."""
    if "value" not in events:
        ones = Coded(pl.Series([1.0], dtype=pl.Float32), np.zeros(len(events["user"]), np.uint32))
        return events.get("weight", ones)
    quantities = events["value"].map(lambda values: values.fill_nan(1))
    if "weight" not in events:
        return quantities
    weights = events["weight"].floats()
    if column_names.key(value_name) == WEIGHED_COLUMN:
        weights = np.sign(weights)
    return Coded(pl.Series(weighed(quantities.floats(), weights)))


def _unweighed_note(names: Coded) -> list[str]:
    likes = set(names.used().drop_nulls()) - {*HIDES, *RETURNS, "unhide", "seen"}
    if len(likes) < 2:
        return []
    shown = ", ".join(sorted(likes)[:5]) + ", …" * (len(likes) > 5)
    return [f"Each of the events {shown} counts as 1; weigh them with {option('event_weights')}."]


def _order_lines(events: Events) -> Events:
    """The order, user and item of each row that adds to an order. A guest's row has no user."""
    adds = events["order"].present() & events["item"].present()
    for name in events.keys() & {"value", "weight"}:
        adds &= events[name].map(lambda values: values.fill_nan(1).fill_null(0)).floats() > 0
    return {role: events[role].where(adds) for role in ("order", "user", "item")}


def _orders(lines: Events, ratings: Ratings) -> Orders | None:
    _, numbers = lines["order"].factorize()
    users, items = lines["user"].positions_in(ratings.users), lines["item"].positions_in(ratings.items)
    return Orders.of(numbers, users, items, len(ratings.items))


def _note_merges(ratings: Ratings) -> None:
    interactions, reading, notes = ratings.interactions, ratings.reading, ratings.reading["notes"]
    events = interactions.events
    pairs = len(events.columns) - (0 if ratings.cells is events else count_repeats(events))
    reading["merged"] = len(events.columns) - pairs
    if reading["merged"]:
        latest = "last row" if interactions.times is None else "latest rating"
        how = f"the {latest} stands" if ratings.explicit else "they add up"
        notes.append(f"Merged {counted(reading['merged'], 'repeat')} of a user and item: {how}.")
    hidden = len(interactions.hides.columns)
    if hidden:
        notes.append(
            f"Read {counted(hidden, 'pair')} as not interested: they stay out of their users' lists."
        )
    if ratings.explicit:
        reading["unrated"] = len(ratings) - len(ratings.rated.values)
        if reading["unrated"]:
            notes.append(f"Kept {counted(reading['unrated'], 'pair')} as seen but not rated.")
        if len(ratings) == len(ratings.users) * len(ratings.items) and (ratings.cells.values == 0).any():
            notes.append(
                "Every user has a value for every item, so no item is new to anyone; "
                f"if 0 means that they have not had it, give {option('missing', 0)}."
            )
        return
    reading["cancelled"] = pairs - len(ratings) - hidden
    if reading["returns"]:
        notes.append(f"Read {counted(reading['returns'], 'negative row')} as returns.")
    if reading["cancelled"]:
        notes.append(
            f"Found {counted(reading['cancelled'], 'pair')} with a total of 0 or less, which is no like."
        )

"""What the columns of events mean. Files, histories, updates and requests all come through here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from simfuse.arrays.repeats import count_repeats
from simfuse.data.coded import Coded, Complain
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.io.feedback import find_feedback, parse_values, weigh_events, weighed
from simfuse.io.values import parse_times

Reading = dict[str, Any]

Events = dict[str, Coded]  # user, item, value, and perhaps time and title

_NEEDED = {"user": "a user", "item": "an item", "value": "a rating or strength"}


def parse_columns(
    columns: dict[str, Coded], options: ReadOptions, complain: Callable[[str, int, str], SimfuseError]
) -> Events:
    """From cells by role: user, item, and any of rating, time, event and order."""

    def parse(role: str, parser: Callable[[pl.Series, Any, Complain], pl.Series], setting: Any) -> Coded:
        by_value = columns[role].by_value(partial(complain, role))
        return columns[role].map(lambda values: parser(values, setting, by_value))

    events = {axis: columns[axis] for axis in ("user", "item")}
    if "rating" in columns:
        events["value"] = parse("rating", parse_values, options)
    if "event" in columns:
        weights = parse("event", weigh_events, options.event_weights)
        if "value" in events:
            weights = Coded(weighed(events["value"].rows().fill_null(1), weights.rows()))
        events["value"] = weights
    if "time" in columns:
        events["time"] = parse("time", parse_times, options.date_order)
    return events


def settle_feedback(
    events: Events, options: ReadOptions, reading: Reading, name: str, value_name: str
) -> tuple[Events, Feedback]:
    """The usable rows, and whether their values are ratings or strengths."""
    weighted = options.event_weights is not None
    if options.feedback == "explicit" and (weighted or "value" not in events):
        raise SimfuseError("--feedback explicit needs ratings; name their column with --rating-col.")
    events = _usable(events, reading)
    if len(events["user"]) == 0:
        raise SimfuseError(
            f"No row of {name} has a user, an item and a value; check which columns hold them."
        )
    if "value" not in events:
        ones = Coded(pl.Series([1.0], dtype=pl.Float32), np.zeros(len(events["user"]), np.uint32))
        return events | {"value": ones}, "implicit"
    if weighted:
        return events, "implicit"
    feedback, notes = find_feedback(events["value"], value_name, options, name)
    reading["notes"] += notes
    if feedback == "implicit" and options.unrated:
        events["value"] = events["value"].map(lambda values: values.fill_nan(1))
    return events, feedback


def _usable(events: Events, reading: Reading) -> Events:
    """The rows that have a user, an item and a value. The others are counted, unless they are blank."""
    needed = {name: events[name] for name in _NEEDED if name in events}
    reading |= {"rows": len(events["user"]), "skipped": {}}
    if "value" in needed:
        reading["negative"] = needed["value"].count(needed["value"].values < 0)
    if not any(column.count(column.values.is_null()) for column in needed.values()):
        return events
    present = {name: column.present() for name, column in needed.items()}
    keep = np.logical_or.reduce(list(present.values()))
    reading["rows"] = int(keep.sum())
    for name in needed:
        if count := int((keep & ~present[name]).sum()):
            reading["skipped"][f"no_{name}"] = count
            reading["notes"].append(f"Skipped {counted(count, 'row')} without {_NEEDED[name]}.")
            keep &= present[name]
    if reading["skipped"]:
        reading["items_in_file"] = events["item"].used().drop_nulls().n_unique()
    return {name: column.where(keep) for name, column in events.items()}


def count_merged(ratings: Ratings) -> None:
    events, reading = ratings.interactions.events, ratings.reading
    pairs = len(events.columns) - (0 if ratings.cells is events else count_repeats(events))
    negative = reading.pop("negative", 0)
    reading["merged"] = len(events.columns) - pairs
    if reading["merged"]:
        timed = ratings.interactions.times is not None
        how = f"the {'latest rating' if timed else 'last row'} stands" if ratings.explicit else "they add up"
        reading["notes"].append(f"Merged {counted(reading['merged'], 'repeat')} of a user and item: {how}.")
    if ratings.explicit:
        reading["unrated"] = len(ratings) - len(ratings.rated.values)
        if reading["unrated"]:
            reading["notes"].append(f"Kept {counted(reading['unrated'], 'pair')} as seen but not rated.")
        return
    reading["returns"], reading["cancelled"] = negative, pairs - len(ratings)
    if negative:
        reading["notes"].append(f"Read {counted(negative, 'negative row')} as returns.")
    if reading["cancelled"]:
        reading["notes"].append(
            f"Left out {counted(reading['cancelled'], 'pair')} with a total of 0 or less."
        )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

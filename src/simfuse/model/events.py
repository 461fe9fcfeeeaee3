"""TEMPORARY: until the server and the matcher have moved to `parse_events` and `apply`."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from simfuse.model.changes import EventError, parse_events  # noqa: F401
from simfuse.model.recent import Recent

ANY_SCALE = {"low": -1e9, "high": 1e9}


def checked_events(events: Any, ratings: Any, learned: Any) -> pl.DataFrame:
    ratings = replace(ratings, schema=replace(ratings.schema, scale=(learned["low"], learned["high"])))
    return parse_events(events, ratings, Recent(ratings)).select("user", "item", "value", "time", "receipt")


def unrepeated(events: pl.DataFrame, is_new: Any) -> pl.DataFrame:
    keep = [receipt is None or is_new(receipt) for receipt in events["receipt"]]
    return events.filter(pl.Series(keep, dtype=pl.Boolean)).drop("receipt")


def user_id(ratings: Any, name: object) -> str:
    return Recent(ratings).user_id(name)


def check_scale(values: Any, learned: Any, complain: Any) -> None:
    low, high = learned["low"], learned["high"]
    for row in np.flatnonzero((values < low) | (values > high))[:1]:
        raise complain(int(row), f"{values[row]:g} is off the scale, which runs from {low:g} to {high:g}.")

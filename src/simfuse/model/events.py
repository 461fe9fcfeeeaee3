"""New events, checked against a model. `Model.update` and the server's /events both come through here."""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data import column_names
from simfuse.data.coded import Complain
from simfuse.data.ids import id_text, without_point
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.io.feedback import parse_values, weigh_events, weighed
from simfuse.io.table import is_file, read_table
from simfuse.io.values import parse_times
from simfuse.methods.base import Learned
from simfuse.model.recent import EVENT_SCHEMA

ANY_SCALE = {"low": -1e9, "high": 1e9}  # so that sums and products of values stay within float32

# An event's fields, and what else a file may call them.
_FIELDS: dict[str, tuple[frozenset[str], ...]] = {
    "user": column_names.ROLES["user"],
    "item": column_names.ROLES["item"],
    "quantity": (column_names.STRENGTHS,),
    "rating": (column_names.RATINGS, column_names.VALUES),
    "event": column_names.ROLES["event"],
    "time": column_names.ROLES["time"],
    "id": (frozenset({"eventid"}),),
}


class EventError(SimfuseError):
    """One field of one event is wrong, so its whole batch is refused."""

    def __init__(self, field: str, row: int, problem: str) -> None:
        self.field = f"events[{row}].{field}"
        super().__init__(f"{self.field}: {problem}")


def checked_events(events: Any, ratings: Ratings, learned: Learned) -> pl.DataFrame:
    """From dicts, a frame or a file to `EVENT_SCHEMA`, with a `receipt` for each event that has an id.

    Of `learned`, only the scale is read: `low` and `high`.
    """
    tabular = is_file(events) or hasattr(events, "columns")
    given = _from_table(events, ratings) if tabular else _from_dicts(events)
    for field in ("user", "item"):
        if given[field].has_nulls():
            raise EventError(field, given[field].is_null().arg_true()[0], "every event needs one.")
    values = _ratings(given, ratings, learned) if ratings.explicit else _strengths(given, ratings)
    users = _respelt(given["user"], partial(user_id, ratings))
    columns = {
        "user": users,
        "item": _respelt(given["item"], partial(_item_id, ratings)),
        "value": values.fill_nan(None),
        "time": _times(given["time"], users, ratings),
        "receipt": [name and _receipt(name) for name in given["id"]],
    }
    return pl.DataFrame(columns, EVENT_SCHEMA | {"receipt": pl.Binary}).filter(values.is_not_null())


def unrepeated(events: pl.DataFrame, is_new: Callable[[bytes], bool]) -> pl.DataFrame:
    """Without the events whose id has come before. `is_new` remembers each receipt that it is shown."""
    keep = [receipt is None or is_new(receipt) for receipt in events["receipt"]]
    return events.filter(pl.Series(keep, dtype=pl.Boolean)).drop("receipt")


def user_id(ratings: Ratings, name: object) -> str:
    """A user's id as the model spells it, or will after a refit."""
    row = ratings.users.find(name)
    return str(ratings.users[row]) if row >= 0 else without_point(id_text(name))


def check_scale(values: NDArray[Any], learned: Learned, complain: Complain) -> None:
    low, high = (values.dtype.type(learned[end]) for end in ("low", "high"))
    for row in np.flatnonzero((values < low) | (values > high))[:1]:
        raise complain(int(row), f"{values[row]:g} is off the scale, which runs from {low:g} to {high:g}.")


def _from_dicts(events: Any) -> pl.DataFrame:
    rows = list(events) if isinstance(events, Iterable) and not isinstance(events, Mapping) else [events]
    for row, event in enumerate(rows):
        if not isinstance(event, Mapping):
            raise SimfuseError(f'Write each event like {{"user": 1, "item": 2, "rating": 5}}, not {event!r}.')
        for name in event.keys() - _FIELDS.keys():
            raise EventError(name, row, f"events have no such field.{did_you_mean(str(name), _FIELDS)}")
    columns = {field: [_text(event.get(field)) for event in rows] for field in _FIELDS}
    return pl.DataFrame(columns, dict.fromkeys(_FIELDS, pl.String))


def _text(value: object) -> str | None:
    return None if value is None or value != value or value == "" else id_text(value)


def _from_table(source: Any, ratings: Ratings) -> pl.DataFrame:
    """A column may be named as its field, as in the training data, or as people usually name it."""
    table = read_table(source, ("user", "item", "rating", "time"))
    free = {column_names.key(name): name for name in table.columns}
    columns = {}
    for field, usual in _FIELDS.items():
        trained = ratings.reading.get("columns", {}).get(field) or vars(ratings.options).get(f"{field}_col")
        choices = ({field}, {column_names.key(trained or field)}, *usual)
        found = next((name for choice in choices for name in free if name in choice), None)
        columns[field] = table[free.pop(found)] if found else pl.Series([None] * len(table), dtype=pl.String)
    return pl.DataFrame(columns)


def _numbers(given: pl.DataFrame, field: str, ratings: Ratings) -> pl.Series:
    """NaN where there is no number, and null where the model's `missing` says to skip the event."""
    if given[field].count() == 0:
        return pl.Series(np.full(len(given), np.nan, np.float32))
    numbers = parse_values(given[field], ratings.options, partial(EventError, field))
    check_scale(numbers.to_numpy(), ANY_SCALE, partial(EventError, field))
    return numbers.set(given[field].is_null(), float("nan"))


def _ratings(given: pl.DataFrame, ratings: Ratings, learned: Learned) -> pl.Series:
    values = _numbers(given, "rating", ratings)
    check_scale(values.to_numpy(), learned, partial(EventError, "rating"))
    return values


def _strengths(given: pl.DataFrame, ratings: Ratings) -> pl.Series:
    amounts = _numbers(given, "quantity", ratings)
    amounts = amounts.zip_with(given["quantity"].is_not_null(), _numbers(given, "rating", ratings)).fill_nan(
        1
    )
    if ratings.options.event_weights is None:
        return amounts
    weights = weigh_events(given["event"], ratings.options.event_weights, partial(EventError, "event"))
    return weighed(amounts, weights.set(given["event"].is_null(), 1.0))


def _times(written: pl.Series, users: pl.Series, ratings: Ratings) -> pl.Series:
    """An event without a time happens now, and never before what the model knows of its batch's users."""
    times = pl.Series([None] * len(written), dtype=pl.Float64)
    if written.count():
        numeric = written.cast(pl.Float64, strict=False).is_not_null()
        for alike in (written.set(~numeric, None), written.set(numeric, None)):
            times = times.fill_null(
                parse_times(alike, ratings.options.date_order, partial(EventError, "time"))
            )
    now = round(time.time(), 3)
    if times.has_nulls() and ratings.interactions.times is not None:
        rows = np.array([ratings.users.find(user) for user in set(users)])
        entries = ratings.interactions.events.entries(rows[rows >= 0])[1]
        now = float(np.nanmax(ratings.interactions.times[entries], initial=now))
    return times.fill_null(now)


def _respelt(column: pl.Series, spell: Callable[[str], str]) -> pl.Series:
    spellings = {name: spell(name) for name in set(column)}
    return pl.Series([spellings[name] for name in column], dtype=pl.String)


def _item_id(ratings: Ratings, name: str) -> str:
    catalogue = ratings.catalogue
    for ids in (ratings.items, *([catalogue.ids] if catalogue else [])):
        if (position := ids.find(name)) >= 0:
            return str(ids[position])
    # A number is an id even if it is new: item 1917 is not the film of that name.
    titled = catalogue.find_title(name) if catalogue and not name.isdigit() else None
    return without_point(name) if titled is None else str(titled)


def _receipt(event_id: str) -> bytes:
    """A hash stands for the id, which may name a user who is later erased."""
    return hashlib.blake2b(event_id.encode(), digest_size=16).digest()

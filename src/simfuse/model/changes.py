"""Checks new events and histories against a model's schema, for Python, the command line and HTTP alike."""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Complain
from simfuse.data.event_kinds import MOST_NAMES, plain_name
from simfuse.data.ids import id_text
from simfuse.data.ratings import Ratings
from simfuse.data.schema import FIRST_DATE, Schema
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.io.feedback import WEIGHED_COLUMN, parse_values, weighed
from simfuse.io.values import parse_times
from simfuse.model.lookup import item_id
from simfuse.model.recent import CHANGE_SCHEMA, RECEIPT_BYTES, Recent

Action = Literal["forget", "undo", "merge"]
Event = dict[str, Any]  # by field, without those that are blank

_LARGEST_VALUE = 1e9  # so that sums and products of values stay within float32
_LARGEST_EXACT_FLOAT = 2**53
_FIRST_MILLISECOND = 1e11  # larger epoch times are in smaller units
_LONGEST_LEAD = 86_400  # how far a sender's clock may run ahead, in seconds
_MOMENT = 1e-3  # seconds between a user's latest event and one that must follow it

# An event's fields, and what else a file may call them.
FIELDS: dict[str, tuple[frozenset[str], ...]] = {
    "user": column_names.ROLES["user"],
    "item": column_names.ROLES["item"],
    WEIGHED_COLUMN: (),
    "quantity": (column_names.STRENGTHS,),
    "rating": (column_names.RATINGS, column_names.VALUES),
    "event": column_names.ROLES["event"],
    "time": column_names.ROLES["time"],
    "id": (frozenset({"eventid"}),),
}
_AMOUNTS = (WEIGHED_COLUMN, "quantity", "rating")  # of several, the first stands


class EventError(SimfuseError):
    """One field of one event is wrong, so its whole batch is refused."""

    def __init__(self, batch: str, field: str, row: int, problem: str) -> None:
        self.field = f"{batch}[{row}].{field}"
        super().__init__(f"{self.field}: {problem}")


def parse_events(source: Any, ratings: Ratings, recent: Recent) -> pl.DataFrame:
    """From dicts, a frame or a file to `CHANGE_SCHEMA`, with a `receipt` for each event that has an id."""
    from simfuse.io.paths import is_file

    schema, now = ratings.schema, round(time.time(), 6)
    if is_file(source) or hasattr(source, "columns"):
        source = _table_rows(source, schema)
    elif isinstance(source, Mapping) or not isinstance(source, Iterable):
        source = [source]
    parser = EventParser(ratings, "events")
    spelt_user, spelt_item = cache(recent.user_id), cache(partial(item_id, ratings))

    @cache
    def next_time(user: str) -> float:
        """An event without a time happens now, and after all else that is known of its own user."""
        latest = recent.events_of(user).latest() if schema.dated else -math.inf
        return now if now > latest else latest + _MOMENT

    rows = []
    for row, event in enumerate(parser.parse(source, needs=("user", "item"), unstated=math.nan)):
        parser.refuse_stars_as_clicks(event, row)
        user, item = spelt_user(id_text(event["user"])), spelt_item(id_text(event["item"]))
        if event["value"] is not None and item not in schema.ignored_items:
            value = None if math.isnan(event["value"]) else event["value"]
            moment = next_time(user) if event.get("time") is None else event["time"]
            receipt = _receipt(id_text(event["id"])) if "id" in event else None
            rows.append(("event", user, item, value, moment, event.get("event"), receipt))
    columns = list(zip(*rows, strict=True))
    return pl.DataFrame(columns, {**CHANGE_SCHEMA, "receipt": pl.Binary()}, orient="col")


class EventParser:
    """Reads a batch of dicts. Plain values are read in Python, since one Polars query outlasts a whole list."""

    def __init__(self, ratings: Ratings, batch: str) -> None:
        self.explicit, self.schema = ratings.explicit, ratings.schema
        self.error = partial(EventError, batch)

    def parse(self, entries: Iterable[Any], needs: tuple[str, ...], unstated: float) -> list[Event]:
        """Each event gains a `value`: NaN for seen but not rated, or None if it is to be skipped.

        On ratings, an event with neither a rating nor a name gets the value `unstated`.
        """
        events = [self._fields(entry, row, needs) for row, entry in enumerate(entries)]
        for field in _AMOUNTS:
            self._convert(events, field, self._plain_number, parse_values, self.schema)
        self._convert(events, "time", self._plain_time, parse_times, self.schema.date_order)
        last_time = time.time() + _LONGEST_LEAD
        for row, event in enumerate(events):
            if (event.get("time") or 0) > last_time:
                raise self.error("time", row, "it is more than a day ahead.")
            event["value"] = self._value(event, row, unstated)
        return events

    def refuse_stars_as_clicks(self, event: Event, row: int) -> None:
        """Stars that are sent to a model of clicks would count as so many clicks, and one star as a like."""
        columns, rating = self.schema.columns, event.get("rating")
        if self.explicit or "rating" in columns or rating is None or math.isnan(rating):
            return
        started_empty = "item" not in columns  # then even 1 may be a star
        if started_empty or rating not in (-1, 0, 1):
            problem = "this model holds clicks, not ratings: send a quantity, or start from rated events."
            raise self.error("rating", row, problem)

    def _fields(self, entry: Any, row: int, needs: tuple[str, ...]) -> Event:
        """A key may be a field, or the training data's name for it."""
        if not isinstance(entry, Mapping):
            raise SimfuseError(f'Write each event like {{"user": 1, "item": 2, "rating": 5}}, not {entry!r}.')
        event = {}
        for key, cell in entry.items():
            field = key
            if key not in FIELDS:
                field = next((role for role, name in self.schema.columns.items() if name == key), None)
            if field not in FIELDS:
                raise self.error(key, row, f"events have no such field.{did_you_mean(str(key), FIELDS)}")
            if not _is_blank(cell):
                event[field] = cell
        for field in needs:
            if field not in event:
                raise self.error(field, row, "every event needs one.")
            if isinstance(event[field], float) and abs(event[field]) > _LARGEST_EXACT_FLOAT:
                problem = f"{event[field]} has lost digits as a float; give the id as text."
                raise self.error(field, row, problem)
        return event

    def _convert(
        self,
        events: list[Event],
        field: str,
        plain: Callable[[Any], float | None],
        as_in_a_file: Callable[[pl.Series, Any, Complain], pl.Series],
        setting: Any,
    ) -> None:
        """Turn a field into numbers. The cells for which `plain` raises ValueError are read together."""
        others = []
        for row, event in enumerate(events):
            if field in event:
                try:
                    event[field] = plain(event[field])
                except ValueError:
                    others.append(row)
        if others:
            text = pl.Series([id_text(events[row][field]) for row in others])
            parsed = as_in_a_file(text, setting, lambda at, problem: self.error(field, others[at], problem))
            for row, number in zip(others, parsed.to_list(), strict=True):
                events[row][field] = number

    def _plain_number(self, cell: Any) -> float | None:
        if not isinstance(cell, int | float | np.number) or not -_LARGEST_VALUE <= cell <= _LARGEST_VALUE:
            raise ValueError(cell)
        return self.schema.numeric_markers.get(float(cell), float(cell))

    def _plain_time(self, cell: Any) -> float:
        with suppress(ValueError):
            number = float(str(cell))
            if (FIRST_DATE if self.schema.dated else 0) <= number < _FIRST_MILLISECOND:
                return number
        if str(cell).isdigit():  # which `fromisoformat` might take for a date
            raise ValueError(cell)
        moment = datetime.fromisoformat(str(cell))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def _value(self, event: Event, row: int, unstated: float) -> float | None:
        if self.explicit:
            event.pop("quantity", None)
        field = next((field for field in _AMOUNTS if field in event), None)
        if field is None and "event" not in event:
            return unstated if self.explicit else 1.0
        weight = self._weight(event, row)
        amount: float | None = event[field] if field else math.nan
        if amount is None or weight is None:
            return None
        low, high = self.schema.scale or (-_LARGEST_VALUE, _LARGEST_VALUE)
        slack = 1e-6 * max(abs(low), abs(high))  # ratings are stored in 32 bits
        if amount < low - slack or amount > high + slack:
            problem = f"{amount:g} is off the scale, which runs from {low:g} to {high:g}."
            raise self.error(str(field), row, problem)
        if self.explicit:
            return amount
        if math.isnan(amount):
            return weight
        return weighed(amount, float(np.sign(weight)) if field == WEIGHED_COLUMN else weight)

    def _weight(self, event: Event, row: int) -> float | None:
        """It also gives the event the name that is stored."""
        if "event" not in event:
            return 1.0
        name, known = plain_name(id_text(event["event"])), self.schema.event_codes
        try:
            stored_name, weight = self.schema.meaning(name)
        except SimfuseError as problem:
            raise self.error("event", row, str(problem)) from None
        if name not in known and len(known) < MOST_NAMES:
            hint = did_you_mean(name, filter(None, known))
            raise self.error("event", row, f"this model has no event {event['event']!r}.{hint}")
        event["event"] = stored_name or None
        return weight


def _table_rows(source: Any, schema: Schema) -> list[Event]:
    """A column may be named as its field, as in the training data, or as people usually name it."""
    from simfuse.io.table import read_table

    table = read_table(source, ("user", "item", "rating", "time"))
    free = {column_names.key(name): name for name in table.columns}
    own_names = {field: ({field}, {column_names.key(schema.columns.get(field, field))}) for field in FIELDS}
    columns = {}
    for choices in (own_names, FIELDS):
        for field, tiers in choices.items():
            found = next((name for tier in tiers for name in free if name in tier), None)
            if found and field not in columns:
                columns[field] = table[free.pop(found)]
    return pl.DataFrame({"item": [None] * len(table)} | columns).to_dicts()


def _is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell
    return cell is None or (not isinstance(cell, int) and str(cell) in ("nan", "NaT", "<NA>"))


def _receipt(event_id: str) -> bytes:
    """A hash stands for the id, which may name a user who is later erased."""
    return hashlib.blake2b(event_id.encode(), digest_size=RECEIPT_BYTES).digest()

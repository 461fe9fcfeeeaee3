"""Checks new events and histories against a model's schema, for Python, the command line and HTTP alike."""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Complain
from simfuse.data.event_kinds import MOST_NAMES, plain_name
from simfuse.data.ids import id_text, without_point
from simfuse.data.ratings import Ratings
from simfuse.data.schema import FIRST_DATE, Schema
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.io import limits
from simfuse.io.feedback import WEIGHED_COLUMN, parse_values, weighed
from simfuse.io.values import parse_times
from simfuse.model.recent import CHANGE_SCHEMA, RECEIPT_BYTES, Recent

Action = Literal["forget", "undo", "merge"]
Fields = dict[str, list[Any]]  # a value for each event, by field; a field that no event has may be left out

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


class EventError(SimfuseError):
    """One field of one event is wrong, so its whole batch is refused."""

    def __init__(self, batch: str, field: str, row: int, problem: str) -> None:
        self.field = f"{batch}[{row}].{field}"
        super().__init__(f"{self.field}: {problem}")


def parse_events(events: Any, ratings: Ratings, recent: Recent) -> pl.DataFrame:
    """From dicts, a frame or a file to `CHANGE_SCHEMA`, with a `receipt` for each event that has an id."""
    from simfuse.io.table import is_file

    schema = ratings.schema
    if is_file(events) or hasattr(events, "columns"):
        fields = _table_fields(events, schema)
    else:
        several = isinstance(events, Iterable) and not isinstance(events, Mapping)
        fields = dict_fields(list(events) if several else [events], schema, "events")
    parser = EventParser(ratings, fields, "events")
    users = parser.ids("user", recent.user_id)
    items = parser.ids("item", partial(item_id, ratings))
    parser.refuse_stars_as_strengths()
    values, names = parser.values(unstated=math.nan)
    columns = {
        "action": ["event"] * len(users),
        "user": users,
        "item": items,
        "value": [None if value != value else value for value in values],
        "time": _stamped(parser.times(), users, recent),
        "event": [name or None for name in names],
        "receipt": [None if _is_blank(name) else _receipt(id_text(name)) for name in parser.cells("id")],
    }
    kept = [
        value is not None and item not in schema.ignored_items
        for value, item in zip(values, items, strict=True)
    ]
    changes = pl.DataFrame(columns, {**CHANGE_SCHEMA, "receipt": pl.Binary()})
    return changes if all(kept) else changes.filter(pl.Series(kept))


def change(action: Action, user: str, item: str | None = None) -> pl.DataFrame:
    """One row of `CHANGE_SCHEMA` that is not an event."""
    return pl.DataFrame([(action, user, item, None, time.time(), None)], CHANGE_SCHEMA, orient="row")


def item_id(ratings: Ratings, name: str) -> str:
    """An id or a title, as the model spells that item's id or will after a refit."""
    catalogue = ratings.catalogue
    for ids in (ratings.items, *([catalogue.ids] if catalogue else [])):
        if (position := ids.find(name)) >= 0:
            return str(ids[position])
    # A number is an id even if it is new: item 1917 is not the film of that name.
    titled = catalogue.find_title(name) if catalogue and not name.isdigit() else None
    return without_point(name) if titled is None else str(titled)


class EventParser:
    """Reads each field of a batch. Plain values are read in Python, since one Polars query outlasts a list."""

    def __init__(self, ratings: Ratings, fields: Fields, batch: str) -> None:
        self.explicit, self.schema = ratings.explicit, ratings.schema
        self.fields, self.size = fields, len(fields["item"])
        self.error = partial(EventError, batch)

    def cells(self, field: str) -> list[Any]:
        return self.fields.get(field) or [None] * self.size

    def present(self, field: str) -> list[Any]:
        """The cells of a field of ids."""
        cells = self.cells(field)
        for row, cell in enumerate(cells):
            if _is_blank(cell):
                raise self.error(field, row, "every event needs one.")
            if isinstance(cell, float) and abs(cell) > _LARGEST_EXACT_FLOAT:
                raise self.error(field, row, f"{cell} has lost digits as a float; give the id as text.")
        return cells

    def ids(self, field: str, spell: Callable[[str], str]) -> list[str]:
        texts = [cell if isinstance(cell, str) else id_text(cell) for cell in self.present(field)]
        spellings = {text: spell(text) for text in set(texts)}
        return [spellings[text] for text in texts]

    def values(self, unstated: float) -> tuple[list[float | None], list[str]]:
        """Each event's value and name. The value is NaN for seen but not rated, and None to skip the event.

        On ratings, an event with neither a rating nor a name gets the value `unstated`.
        """
        names, weights = self._meanings()
        values = self._ratings(names, unstated) if self.explicit else self._strengths(weights)
        return [
            None if weight is None else value for value, weight in zip(values, weights, strict=True)
        ], names

    def times(self) -> list[float]:
        """Epoch seconds or places in an order; NaN where there is none."""
        if "time" not in self.fields:
            return [math.nan] * self.size
        times = [self._plain_time(cell) for cell in self.fields["time"]]
        odd = [row for row, moment in enumerate(times) if moment is None]
        numeric = {row for row in odd if id_text(self.fields["time"][row]).replace(".", "").isdigit()}
        for rows in (sorted(numeric), sorted(set(odd) - numeric)):
            self._parse_rest(
                "time",
                rows,
                times,
                lambda text, complain: parse_times(text, self.schema.date_order, complain),
            )
        found, limit = (
            [math.nan if moment is None else moment for moment in times],
            time.time() + _LONGEST_LEAD,
        )
        for row, moment in enumerate(found):
            if moment > limit:
                raise self.error("time", row, f"{self.fields['time'][row]} is more than a day ahead.")
        return found

    def refuse_stars_as_strengths(self) -> None:
        """Stars sent to a model of clicks would count as that many clicks, so one star would be a like."""
        if self.explicit or "rating" in self.schema.columns or "rating" not in self.fields:
            return
        answers = (
            (-1, 0, 1) if "item" in self.schema.columns else ()
        )  # after an empty start, even 1 may be a star
        for row, value in enumerate(self._numbers("rating")):
            if value is not None and not math.isnan(value) and value not in answers:
                problem = "this model holds clicks, not ratings: send a quantity, or start from rated events."
                raise self.error("rating", row, problem)

    def _ratings(self, names: list[str], unstated: float) -> list[float | None]:
        field = WEIGHED_COLUMN if WEIGHED_COLUMN in self.fields else "rating"
        ratings = self._numbers(field)
        self._check_scale(field, ratings, self.schema.scale)
        for row, cell in enumerate(self.cells(field)):
            if not names[row] and _is_blank(cell):
                ratings[row] = unstated
        return ratings

    def _strengths(self, weights: list[float | None]) -> list[float | None]:
        """A quantity, which is 1 unless a field says otherwise, times the weight of the event."""
        strengths: list[float | None] = [weight or 0.0 for weight in weights]
        for field in ("rating", "quantity", WEIGHED_COLUMN):  # of several, the last stands
            for row, amount in enumerate(self._numbers(field) if field in self.fields else ()):
                weight = weights[row] or 0.0
                if amount is None:
                    strengths[row] = None
                elif not math.isnan(amount):
                    strengths[row] = weighed(
                        amount, float(np.sign(weight)) if field == WEIGHED_COLUMN else weight
                    )
        return strengths

    def _meanings(self) -> tuple[list[str], list[float | None]]:
        if "event" not in self.fields:
            return [""] * self.size, [1.0] * self.size
        written = ["" if _is_blank(cell) else id_text(cell) for cell in self.fields["event"]]
        meanings = {}
        for text in dict.fromkeys(written):
            name, known = plain_name(text), self.schema.event_codes
            try:
                meanings[text] = self.schema.meaning(name)
                if name not in known and len(known) < MOST_NAMES:
                    raise SimfuseError(
                        f"this model has no event {text!r}.{did_you_mean(name, filter(None, known))}"
                    )
            except SimfuseError as problem:
                raise self.error("event", written.index(text), str(problem)) from None
        return [meanings[text][0] for text in written], [meanings[text][1] for text in written]

    def _numbers(self, field: str) -> list[float | None]:
        """NaN where there is no number or it means unrated, and None where it means missing."""
        numbers: list[float | None] = []
        written, markers = [], self.schema.numeric_markers
        for row, cell in enumerate(self.cells(field)):
            if isinstance(cell, int | float | np.number) and abs(cell) <= limits.VALUE:
                numbers.append(markers.get(float(cell), float(cell)))
            else:
                numbers.append(math.nan)
                if not _is_blank(cell):
                    written.append(row)
        self._parse_rest(
            field, written, numbers, lambda text, complain: parse_values(text, self.schema, complain)
        )
        self._check_scale(field, numbers, None)
        return numbers

    def _parse_rest(
        self,
        field: str,
        rows: list[int],
        into: list[float | None],
        parse: Callable[[pl.Series, Complain], pl.Series],
    ) -> None:
        """These cells are read as a file's would be."""
        if rows:
            text = pl.Series([id_text(self.fields[field][row]) for row in rows])
            parsed = parse(text, lambda at, problem: self.error(field, rows[at], problem))
            for row, value in zip(rows, parsed.to_list(), strict=True):
                into[row] = value

    def _check_scale(self, field: str, values: list[float | None], scale: tuple[float, float] | None) -> None:
        low, high = scale or (-_LARGEST_VALUE, _LARGEST_VALUE)
        slack = 1e-6 * max(abs(low), abs(high))  # ratings are stored in 32 bits
        for row, value in enumerate(values):
            if value is not None and (value < low - slack or value > high + slack):
                raise self.error(
                    field, row, f"{value:g} is off the scale, which runs from {low:g} to {high:g}."
                )

    def _plain_time(self, cell: Any) -> float | None:
        """None if it takes more than Python's own parsers."""
        if _is_blank(cell):
            return math.nan
        with suppress(ValueError, TypeError, OverflowError):
            number = float(cell)
            lowest = FIRST_DATE if self.schema.dated else 0
            return number if lowest <= number < _FIRST_MILLISECOND else None
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(cell))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        return None


def dict_fields(events: list[Any], schema: Schema, batch: str) -> Fields:
    """A key may be a field, or the training data's name for it."""
    trained = {name: role for role, name in schema.columns.items() if role in FIELDS and name not in FIELDS}
    fields: Fields = {"item": [None] * len(events)}
    for row, event in enumerate(events):
        if not isinstance(event, Mapping):
            raise SimfuseError(f'Write each event like {{"user": 1, "item": 2, "rating": 5}}, not {event!r}.')
        for key, cell in event.items():
            field = trained.get(key, key)
            if field not in FIELDS:
                raise EventError(
                    batch, key, row, f"events have no such field.{did_you_mean(str(key), FIELDS)}"
                )
            if cell is not None:
                if field not in fields:
                    fields[field] = [None] * len(events)
                fields[field][row] = cell
    return fields


def _table_fields(source: Any, schema: Schema) -> Fields:
    """A column may be named as its field, as in the training data, or as people usually name it."""
    from simfuse.io.table import read_table

    table = read_table(source, ("user", "item", "rating", "time"))
    free = {column_names.key(name): name for name in table.columns}
    fields: Fields = {}
    own_names = {field: ({field}, {column_names.key(schema.columns.get(field, field))}) for field in FIELDS}
    for choices in (own_names, FIELDS):
        for field, tiers in choices.items():
            found = next((name for tier in tiers for name in free if name in tier), None)
            if found and field not in fields:
                fields[field] = table[free.pop(found)].to_list()
    return {"item": [None] * len(table)} | fields


def _stamped(times: list[float], users: list[str], recent: Recent) -> list[float]:
    """An event without a time happens now, and after all else that is known of its own user."""
    now = round(time.time(), 6)
    latest = {user: -math.inf for user, moment in zip(users, times, strict=True) if math.isnan(moment)}
    if recent.ratings.schema.dated:
        latest = {user: recent.latest_of(user) for user in latest}
    stamps = {user: now if now > moment else moment + _MOMENT for user, moment in latest.items()}
    return [stamps[user] if math.isnan(moment) else moment for user, moment in zip(users, times, strict=True)]


def _is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell
    return cell is None or (not isinstance(cell, int) and str(cell) in ("nan", "NaT", "<NA>"))


def _receipt(event_id: str) -> bytes:
    """A hash stands for the id, which may name a user who is later erased."""
    return hashlib.blake2b(event_id.encode(), digest_size=RECEIPT_BYTES).digest()

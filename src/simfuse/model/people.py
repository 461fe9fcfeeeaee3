"""Whom a query is for: users who are looked up, with any history or context that is handed in."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.event_kinds import VIEW
from simfuse.data.ids import as_ids, id_text
from simfuse.data.interactions import Aim, Histories
from simfuse.data.ratings import Ratings
from simfuse.data.schema import FIRST_DATE
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.model import lookup
from simfuse.model.changes import FIELDS, EventParser
from simfuse.model.recent import NO_EVENTS, EventArrays, Recent, joined

_ROW_FIELDS = ("item", "rating", "time")  # of a history's tuples


@dataclass(eq=False, slots=True)
class People:
    ids: pl.Series  # as the result's `user` column spells them; null for a newcomer
    histories: Histories
    untrained: dict[int, set[str]] = field(default_factory=dict)  # by row, their items that are not trained


def is_one_id(user: object) -> bool:
    return isinstance(user, (str, int)) or not isinstance(user, Iterable | PurePath)


def people(ratings: Ratings, recent: Recent, users: Any, strict: bool) -> People:
    """One id, or many: a list, a column, a frame or the Path of a file."""
    if not is_one_id(users):
        from simfuse.io.query_files import read_ids

        return people_in(ratings, recent, read_ids(users, "user"), strict)
    row = recent.own_row(users)
    if row < 0 or (recent.events and str(ratings.users[row]) in recent.events):
        return person(ratings, recent, users, strict=strict)
    history = ratings.interactions.take(slice(row, row + 1))  # the usual request, for which nothing is copied
    histories = Histories(history, np.array([row], np.int32), recent.hidden, usual_aim(ratings))
    return People(ratings.users.values.slice(row, 1), histories)


def people_in(ratings: Ratings, recent: Recent, column: pl.Series, strict: bool) -> People:
    rows = ratings.users.locate(column)
    ids = lookup.echoed(ratings.users, column, rows)
    histories, untrained = recent.histories_of(ids, rows)
    histories.aim = usual_aim(ratings)
    if strict:
        for user in ids.filter(pl.Series(histories.own < 0)):
            _require_known(recent, user)
    return People(ids, histories, untrained)


def everyone(ratings: Ratings, recent: Recent) -> People:
    changed, hidden = list(recent.events), recent.hidden
    if not changed and len(hidden) == 0:
        rows = np.arange(len(ratings.users), dtype=np.int32)
        return People(ratings.users.values, Histories(ratings.interactions, rows, hidden, usual_aim(ratings)))
    ids = as_ids(pl.concat([_standing_ids(recent), pl.Series(changed, dtype=pl.String)]))
    return people_in(ratings, recent, ids.unique().sort(), strict=False)


def person(
    ratings: Ratings,
    recent: Recent,
    user: object,
    history: Any = None,
    context: Any = None,
    *,
    liked: float = 1.0,
    viewed: float = 1.0,
    strict: bool = False,
) -> People:
    """A user or a newcomer, with a history on top of their own events, and a context on top of that.

    `liked` is the value of a history's item that states none, and `viewed` that of a context's item.
    """
    aim, timed = usual_aim(ratings), ratings.interactions.times is not None
    if user is not None and not is_one_id(user):
        raise SimfuseError("A history or a context is one person's: give one user with it, or none.")
    if strict and user is not None and history is None:
        _require_known(recent, user)
    name = None if user is None else recent.user_id(user)
    events = NO_EVENTS if name is None else recent.events_of(name)
    untrained = recent.untrained(events)
    if history is not None:
        entries = _history_entries(history, ratings)
        given = _given_events(ratings, entries, "history", liked, strict, untrained)
        untimed = np.isnan(given.times)
        if len(untimed) and untimed.all():
            aim, timed = "any", timed and len(events.items) > 0
        if untimed.any() and (timed or len(events.items)):
            given.times[untimed] = _next_time(ratings, joined([events, given]))
        events = joined([events, given])
    if context is not None:
        entries = [{"item": item} for item in ([context] if is_one_id(context) else context)]
        steps = _given_events(ratings, entries, "context", viewed, strict, untrained)
        steps.times[:] = _next_time(ratings, events) + np.arange(len(steps.times))
        steps.kinds[:] = VIEW
        events = joined([events, steps])
        if entries:
            aim, timed = "next", True
    own = np.array([-1 if user is None else recent.own_row(user)], np.int32)
    histories = Histories(events.as_history(ratings, timed), own, recent.hidden, aim)
    return People(ratings.users.column_of(name), histories, {0: untrained} if untrained else {})


def usual_aim(ratings: Ratings) -> Aim:
    return "any" if ratings.explicit or ratings.interactions.times is None else "soon"


def _require_known(recent: Recent, user: object) -> None:
    if not recent.knows(user):
        text, others = id_text(user), _standing_ids(recent)
        raise SimfuseError(f"There is no user {text!r}.{did_you_mean(text, others)}")


def _standing_ids(recent: Recent) -> pl.Series:
    """As text, the trained users who have been neither forgotten nor merged away."""
    users = recent.ratings.users
    return users.take(np.delete(np.arange(len(users)), recent.hidden)).cast(pl.String)


def _next_time(ratings: Ratings, events: EventArrays) -> float:
    """After the person's own events, and no earlier than the end of the data. No list depends on the clock."""
    return max(events.latest(), ratings.present) + 1


def _given_events(
    ratings: Ratings, entries: list[Any], batch: str, unstated: float, strict: bool, untrained: set[str]
) -> EventArrays:
    """Events that are not stored. The ids of items outside the training data are added to `untrained`."""
    schema, rows = ratings.schema, []
    for event in EventParser(ratings, batch).parse(entries, needs=("item",), unstated=unstated):
        position, moment = lookup.find_item(ratings, event["item"], strict), event.get("time")
        if not schema.dated and moment is not None and moment >= FIRST_DATE:
            moment = None  # a date is no place in an order
        if event["value"] is None:
            continue
        if schema.ranked and event["value"] > 1:
            event["value"] = 1 / event["value"]  # a matcher holds a rank as this strength
        if position < 0:
            untrained.add(lookup.item_id(ratings, id_text(event["item"])))
        else:
            rows.append((position, event["value"], moment, schema.event_codes.get(event.get("event", ""), 0)))
    return EventArrays.of(*zip(*rows, strict=True)) if rows else NO_EVENTS


def _history_entries(history: Any, ratings: Ratings) -> list[Any]:
    """Plain Python values are read here, which is quick. Files, frames and the like go to the reader."""
    if isinstance(history, Mapping) and not any(isinstance(value, list) for value in history.values()):
        history = list(history.items())
    if isinstance(history, list | tuple | set):
        entries = [_as_dict(entry) for entry in history]
        keys = {key: None for entry in entries for key in entry}
        if keys.keys() <= FIELDS.keys():
            return entries
        history = {key: [entry.get(key) for entry in entries] for key in keys}
    from simfuse.io.query_files import read_history_table

    table, notes = read_history_table(history, ratings)
    for note in notes:
        logging.getLogger("simfuse").warning(note)
    return table.to_dicts()


def _as_dict(entry: Any) -> Mapping[str, Any]:
    if not isinstance(entry, tuple | list):
        return entry if isinstance(entry, Mapping) else {"item": entry}
    if len(entry) > len(_ROW_FIELDS):
        raise SimfuseError(
            f"Write a history's entry as (item, rating) or (item, rating, time), not {entry!r}."
        )
    return dict(zip(_ROW_FIELDS, entry, strict=False))

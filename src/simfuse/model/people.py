"""Whom a query is for: ids that are looked up, or a history that is handed in."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ids import as_ids, id_text
from simfuse.data.interactions import Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.model import lookup
from simfuse.model.recent import Recent
from simfuse.runtime.jit import Positions, Values


class People(NamedTuple):
    ids: pl.Series  # as the result's `user` column spells them; null for a newcomer
    histories: Histories


def people(ratings: Ratings, recent: Recent, users: Any, strict: bool) -> People:
    """One id, or many: a list, a column, a frame or the Path of a file."""
    if isinstance(users, str | int) or not isinstance(users, Iterable | PurePath):
        return person(ratings, recent, users, strict)
    from simfuse.io.query_files import read_ids

    return people_in(ratings, recent, read_ids(users, "user"), strict)


def person(ratings: Ratings, recent: Recent, user: object, strict: bool) -> People:
    row = ratings.users.find(user)
    if row < 0 or recent.concerns(row, ratings.users):
        return people_in(ratings, recent, as_ids([user]), strict)
    history = ratings.interactions.take(slice(row, row + 1))  # the usual request, for which nothing is copied
    return People(
        ratings.users.values.slice(row, 1),
        Histories(history, np.array([row], np.int32), recent.hidden),
    )


def people_in(ratings: Ratings, recent: Recent, column: pl.Series, strict: bool) -> People:
    rows = ratings.users.locate(column)
    ids = lookup.echoed(ratings.users, column, rows)
    histories = recent.histories(ratings, ids, rows)
    if strict:
        for user in ids.filter(pl.Series(histories.own < 0)):
            if str(user) not in recent.events:
                raise lookup.unknown_user(ratings, user)
    return People(ids, histories)


def everyone(ratings: Ratings, recent: Recent) -> People:
    if not recent.events and len(recent.hidden) == 0:
        rows = np.arange(len(ratings.users), dtype=np.int32)
        return People(ratings.users.values, Histories(ratings.interactions, rows, recent.hidden))
    trained = ratings.users.take(np.setdiff1d(np.arange(len(ratings.users)), recent.hidden))
    ids = as_ids(pl.concat([trained.cast(pl.String), pl.Series(list(recent.events), dtype=pl.String)]))
    return people_in(ratings, recent, ids.unique().sort(), strict=False)


def visitor(ratings: Ratings, recent: Recent, user: object, history: Any, top: float, strict: bool) -> People:
    """Someone given by a history, where an item without a value is liked. With an id, it replaces theirs."""
    from simfuse.io.query_files import read_history

    entries = read_history([] if history is None else history)
    items = np.array([lookup.find_item(ratings, item, strict) for item in entries["item"]], np.int32)
    values = entries["value"].cast(pl.Float32).fill_null(top if ratings.explicit else 1.0).to_numpy()
    return having(ratings, recent, user, items[items >= 0], values[items >= 0])


def having(ratings: Ratings, recent: Recent, user: object, items: Positions, values: Values) -> People:
    """`visitor`, from the positions of known items."""
    interactions = Interactions.of(0 * items, items, values, None, (1, len(ratings.items)), ratings.feedback)
    own = np.array([-1 if user is None else ratings.users.find(user)], np.int32)
    ids = (
        ratings.users.values.clear(1)
        if user is None
        else lookup.echoed(ratings.users, as_ids([id_text(user)]), own)
    )
    return People(ids, Histories(interactions, own, recent.hidden))

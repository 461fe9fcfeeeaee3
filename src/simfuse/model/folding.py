"""Folds the changes since the fit into the training data, for a refit or an export."""

from dataclasses import replace

import numpy as np
import polars as pl

from simfuse.data.ids import Ids
from simfuse.data.interactions import Interactions
from simfuse.data.orders import Orders
from simfuse.data.ratings import Ratings
from simfuse.model.recent import Pending, Recent, joined, with_new_events
from simfuse.runtime.jit import Mask, Positions


def folded(ratings: Ratings, recent: Recent) -> Ratings:
    """The data as it now stands. Users and items that are left without events become unknown."""
    changed = recent.events
    if not changed and len(recent.hidden) == 0:
        return ratings
    histories = [recent.events_of(user) for user in changed]
    lengths = np.array([len(history.items) for history in histories], np.int64)
    new = joined(histories)

    unchanged = ratings.interactions.events.lengths() > 0
    unchanged[recent.hidden] = False
    unchanged[[row for pending in changed.values() for row in pending.rows]] = False
    names = pl.concat([ratings.users.values.cast(pl.String), pl.Series(list(changed), dtype=pl.String)])
    users, user_places = _renumbered(names, np.append(unchanged, lengths > 0))
    trained_places, changed_places = np.split(user_places, [len(ratings.users)])

    trained = ratings.interactions
    if not unchanged.all():
        trained = _without_rows(trained, unchanged)
    item_names = recent.item_ids()
    in_use = np.bincount(new.items, minlength=len(item_names)) > 0
    in_use[: len(ratings.items)] |= trained.events.column_counts() > 0
    items, item_places = _renumbered(item_names, in_use)

    moved = trained.events._replace(columns=item_places.view(np.uint32)[trained.events.columns])
    interactions = with_new_events(
        replace(trained, events=moved),
        trained_places,
        np.repeat(changed_places, lengths),
        new._replace(items=item_places[new.items]),
        (len(users), len(items)),
    )
    orders = None
    if ratings.orders is not None:
        for pending, place in zip(changed.values(), changed_places, strict=True):
            trained_places[list(pending.rows)] = place
        orders = _orders(ratings.orders, trained_places, item_places, list(changed.values()))
    return replace(ratings, users=users, items=items, interactions=interactions, orders=orders, reading={})


def _renumbered(names: pl.Series, in_use: Mask) -> tuple[Ids, Positions]:
    """The ids that are in use, and where each name is among them, or -1."""
    places = np.full(len(names), -1, np.int32)
    ids, places[in_use] = Ids.factorize(names.filter(in_use))
    return ids, places


def _without_rows(interactions: Interactions, kept_rows: Mask) -> Interactions:
    """The other rows stay, empty. The cells are left as they were, since they are about to be made anew."""
    events, times, kinds = interactions.events, interactions.times, interactions.kinds
    keep = np.repeat(kept_rows, events.lengths())
    return replace(
        interactions,
        events=events.where(keep),
        times=None if times is None else times[keep],
        kinds=None if kinds is None else kinds[keep],
    )


def _orders(
    old: Orders, user_places: Positions, item_places: Positions, changed: list[Pending]
) -> Orders | None:
    """Each order goes where its user went. Those of forgotten users, and undone pairs, are erased."""
    numbers, items, width = old.items.rows(), old.items.columns, old.items.width
    owners = old.users[numbers].astype(np.int64)
    users = np.where(owners < 0, -1, user_places[owners]).astype(np.int32)
    undone = [row * width + item for pending in changed for row, item in pending.undone]
    kept = ((owners < 0) | (users >= 0)) & ~np.isin(owners * width + items, undone)
    return Orders.of(numbers[kept], users[kept], item_places[items[kept]], int(item_places.max()) + 1)

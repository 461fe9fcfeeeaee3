"""The data as a table that `simfuse.read` takes back as the same data."""

import numpy as np
import polars as pl

from simfuse.data.coded import Coded
from simfuse.data.event_kinds import is_negative
from simfuse.data.hides import latest_of_each, pair_numbers
from simfuse.data.orders import Orders
from simfuse.data.ratings import Ratings
from simfuse.io.feedback import WEIGHED_COLUMN, look_like_ratings
from simfuse.runtime.jit import Mask

_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.fZ"


def exported(ratings: Ratings) -> pl.DataFrame:
    """Each pair's rating, or every click, with hides and returns. An unrated pair has the event `seen`."""
    events = ratings.to_events()
    if ratings.orders is not None:
        events = _with_orders(events, ratings, ratings.orders)
    if ratings.explicit:
        events = _with_named_gaps(events if "order" in events else events.filter(_current(ratings)))
    if "time" in events and ratings.schema.dated:
        moments = (pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        events = events.with_columns(moments.dt.to_string(_ISO_8601))
    strength = WEIGHED_COLUMN if ratings.schema.event_weights else "quantity"
    return events.rename({"value": "rating" if ratings.explicit else strength})


def _current(ratings: Ratings) -> Mask:
    """Each pair's latest rating, or without one its latest event, and all that hides or returns it."""
    events, times, kinds = ratings.interactions.events, ratings.interactions.times, ratings.interactions.kinds
    pairs, rated = pair_numbers(events), ~np.isnan(events.values)
    kept = np.zeros(len(pairs), np.bool_) if kinds is None else is_negative(kinds)
    unrated = ~kept & ~np.isin(pairs, pairs[rated])
    kept[latest_of_each(np.flatnonzero(rated | unrated), pairs, times)] = True
    return kept


def _with_named_gaps(events: pl.DataFrame) -> pl.DataFrame:
    """Rows without a rating need a name to be read, and so do ratings that could pass for clicks."""
    doubtful = not look_like_ratings(Coded(events["value"]))
    if not doubtful and not events["value"].has_nulls():
        return events
    implied = pl.when(pl.col("value").is_null()).then(pl.lit("seen")).when(doubtful).then(pl.lit("rate"))
    return events.with_columns(event=pl.coalesce("event", implied) if "event" in events else implied)


def _with_orders(events: pl.DataFrame, ratings: Ratings, orders: Orders) -> pl.DataFrame:
    """A user's n-th purchase of an item goes in the n-th of their orders that has it. Guests' lines follow."""
    numbers = orders.items.rows()
    owners = pl.Series(orders.users[numbers])
    lines = pl.DataFrame(
        {
            "user": ratings.users.values.gather(owners.set(owners < 0, None)),
            "item": ratings.items.take(orders.items.columns),
            "order": numbers + 1,
        }
    )
    adds = pl.col("value").fill_null(1) > 0
    events = events.with_columns(
        turn=pl.when(adds).then(adds.cum_sum().over("user", "item") - 1).cast(pl.Int64)
    )
    lines = lines.with_columns(turn=pl.int_range(pl.len()).over("user", "item"))
    events = events.join(lines, ["user", "item", "turn"], how="left", maintain_order="left")
    guests = lines.filter(pl.col("user").is_null())
    guests = guests.with_columns(value=pl.lit(events["value"].max() if ratings.explicit else 1, pl.Float32))
    return pl.concat([events, guests], how="diagonal").drop("turn")

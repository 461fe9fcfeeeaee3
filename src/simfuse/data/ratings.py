"""The training data: ids, the matrix, and how they were read."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from simfuse.arrays.banded_sort import in_threads
from simfuse.arrays.sparse import Sparse
from simfuse.data.catalogue import Catalogue
from simfuse.data.coded import Coded
from simfuse.data.ids import Ids
from simfuse.data.interactions import Feedback, HasInteractions, Histories, Interactions
from simfuse.data.options import ReadOptions
from simfuse.data.orders import Orders
from simfuse.data.schema import FIRST_DATE, Schema
from simfuse.runtime.executor import thread_count
from simfuse.runtime.jit import Floats, Mask

_MANY_EVENTS = 100_000  # from here on, threads pay
_SAMPLED_TIMES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(HasInteractions):
    """A users × items matrix. `simfuse.read` makes one. Treat its arrays as read-only."""

    users: Ids
    items: Ids
    interactions: Interactions
    catalogue: Catalogue | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    reading: dict[str, Any] = field(default_factory=dict)  # what the reader found and skipped, as JSON values
    schema: Schema = field(default_factory=Schema)
    orders: Orders | None = None

    @classmethod
    def from_events(cls, events: pl.DataFrame, feedback: Feedback, schema: Schema | None = None) -> Ratings:
        """From clean columns: `user`, `item`, `value`, and optionally `time` in epoch seconds and `event`."""
        return cls.from_columns(
            {column.name: Coded(column) for column in events}, feedback, schema or Schema()
        )

    @classmethod
    def from_columns(cls, events: dict[str, Coded], feedback: Feedback, schema: Schema) -> Ratings:
        """Like `from_events`. It empties `events`, to free their memory as it goes.

        The schema gains what only the data can say: the events' names, the scale, and whether times are dates.
        """
        kinds = None
        threads = thread_count() if len(events["user"]) > _MANY_EVENTS else 1
        axes = in_threads(lambda axis: events.pop(axis).factorize(), ("user", "item"), threads)
        (users, rows), (items, columns) = axes
        values = events.pop("value").floats()
        timed = "time" in events and events["time"].used().is_not_null().any()
        times = events.pop("time").rows().cast(pl.Float64).to_numpy(writable=True) if timed else None
        if "event" in events:
            names = events.pop("event").map(lambda names: names.cast(pl.String))
            schema = schema.with_event_names(names.used().drop_nulls().unique().sort())
            codes = names.map(lambda names: names.replace_strict(schema.event_codes, default=0))
            kinds = codes.floats().astype(np.uint8)
        shape = len(users), len(items)
        interactions = Interactions.of(rows, columns, values, times, shape, feedback, kinds)
        return cls(users, items, interactions, schema=measured(schema, interactions))

    def to_events(self) -> pl.DataFrame:
        """The columns that `from_events` takes, a row for each of `interactions.events`."""
        events, times, kinds = self.interactions.events, self.interactions.times, self.interactions.kinds
        columns = {
            "user": self.users.take(events.rows()),
            "item": self.items.take(events.columns),
            "value": pl.Series(events.values, nan_to_null=True),
        }
        if times is not None:
            columns["time"] = pl.Series(times, nan_to_null=True)
        if kinds is not None:
            columns["event"] = pl.Series([None, *self.schema.event_names[1:]]).gather(kinds)
        return pl.DataFrame(columns)

    def with_events(self, events: pl.DataFrame) -> Ratings:
        """Other events, with the same catalogue, options and meaning. The orders are left behind."""
        fresh = Ratings.from_events(events, self.feedback, self.schema)
        return replace(fresh, catalogue=self.catalogue, options=self.options)

    def subset(self, keep: Mask) -> Ratings:
        """Only the marked events. Users and items that are left with none become unknown."""
        return self.with_events(self.to_events().filter(pl.Series(keep)))

    def histories(self, rows: Any) -> Histories:
        """These users (a slice or an array of positions) as a query."""
        own = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        return Histories(self.interactions.take(rows), own.astype(np.int32), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.cells.values)

    def __repr__(self) -> str:
        unit = "ratings" if self.explicit else "interactions"
        return f"<Ratings: {len(self):,} {unit}, {len(self.users):,} users × {len(self.items):,} items>"

    @property
    def feedback(self) -> Feedback:
        return self.interactions.feedback

    @cached_property
    def rated_by_item(self) -> Sparse:
        return self.rated.transposed()

    @property
    def baskets(self) -> Sparse | None:
        """Orders × items, guests' orders included."""
        return None if self.orders is None else self.orders.items

    @cached_property
    def present(self) -> float:
        """About when the data ends, leaving out dates that are mistyped into the future; or its last place."""
        times = self.interactions.times
        if self.schema.dated:
            times = _sample(times)
            times = times[times <= time.time()]
        return 0.0 if times is None else float(np.fmax.reduce(times, initial=0.0))


def as_written(value: np.floating) -> float:
    """By way of text, so that a rating of 0.1 in 32 bits does not become 0.10000000149."""
    return float(str(value))


def measured(schema: Schema, interactions: Interactions) -> Schema:
    """The schema with this data's scale, and with whether its times are dates."""
    sample, values = _sample(interactions.times), interactions.events.values
    dated = len(sample) > 0 and not 0 <= np.median(sample) < FIRST_DATE
    scale = None
    if interactions.explicit and not np.isnan(low := np.fmin.reduce(values, initial=np.nan)):
        scale = as_written(low), as_written(np.fmax.reduce(values))
    return replace(schema, dated=bool(dated), scale=scale)


def _sample(times: Floats | None) -> Floats:
    """Times from all over the data, without reading every page of a mapped file."""
    if times is None:
        return np.empty(0)
    sample = times[:: len(times) // _SAMPLED_TIMES + 1]
    sample = times if np.isnan(sample).all() else sample
    return sample[~np.isnan(sample)]

"""Events and deletions since the fit. They change histories at once, and everything else at a refit."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ids import Ids, as_ids
from simfuse.data.interactions import Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.runtime.jit import Positions

EVENT_SCHEMA = {"user": pl.String, "item": pl.String, "value": pl.Float32, "time": pl.Float64}


class Event(NamedTuple):
    item: str
    value: float | None  # None: seen but not rated
    time: float | None


@dataclass(eq=False)
class Recent:
    events: dict[str, list[Event]] = field(default_factory=dict)  # by the user's id as text
    hidden: Positions = field(default_factory=lambda: np.empty(0, np.int32))  # deleted training rows
    receipts: set[bytes] = field(default_factory=set)  # of every event with an id, before the fit too

    def add(self, events: pl.DataFrame) -> None:
        by_user: dict[str, list[Event]] = {}
        for user, *event in events.select(*EVENT_SCHEMA).iter_rows():
            by_user.setdefault(user, []).append(Event(*event))
        for user, fresh in by_user.items():  # in one step, so that another thread never sees half a batch
            self.events.setdefault(user, []).extend(fresh)

    def is_new(self, receipt: bytes) -> bool:
        """True the first time that it is shown a receipt."""
        new = receipt not in self.receipts
        self.receipts.add(receipt)
        return new

    def forget(self, user: str, row: int) -> None:
        self.events.pop(user, None)
        if row >= 0:
            self.hidden = np.union1d(self.hidden, [row]).astype(np.int32)

    def concerns(self, row: int, users: Ids) -> bool:
        """Whether a training user has been deleted, or has new events."""
        if len(self.hidden) and row in self.hidden:
            return True
        return bool(self.events) and str(users[row]) in self.events

    def frame(self) -> pl.DataFrame:
        rows = [(user, *event) for user, events in self.events.items() for event in events]
        return pl.DataFrame(rows, EVENT_SCHEMA, orient="row")

    def histories(self, ratings: Ratings, names: pl.Series, rows: Positions) -> Histories:
        """The people with these ids, whose training rows are `rows` or -1."""
        own = np.where(np.isin(rows, self.hidden), -1, rows) if len(self.hidden) else rows
        fresh = [
            (place, position, event)
            for place, name in enumerate(names if self.events else ())
            for event in self.events.get(str(name), ())
            if (position := ratings.items.find(event.item)) >= 0
        ]
        known = np.flatnonzero(own >= 0)
        trained = ratings.interactions.take(own[known])
        if not fresh and len(known) == len(own):
            return Histories(trained, own, self.hidden)
        times = None
        if trained.times is not None:
            times = np.append(trained.times, np.array([event.time for *_, event in fresh], np.float64))
        interactions = Interactions.of(
            np.append(known[trained.events.rows()], np.array([place for place, *_ in fresh], np.int64)),
            np.append(trained.events.columns, np.array([position for _, position, _ in fresh], np.uint32)),
            np.append(trained.events.values, np.array([event.value for *_, event in fresh], np.float32)),
            times,
            (len(own), len(ratings.items)),
            ratings.feedback,
        )
        return Histories(interactions, own, self.hidden)

    def applied_to(self, ratings: Ratings) -> Ratings:
        """The training data as it now stands."""
        if not self.events and len(self.hidden) == 0:
            return ratings
        kept = ratings.to_events().filter(
            pl.Series(~np.isin(ratings.interactions.events.rows(), self.hidden))
        )
        fresh = self.frame() if ratings.interactions.times is not None else self.frame().drop("time")
        fresh = fresh.with_columns(as_ids(fresh[axis]) for axis in ("user", "item"))
        return ratings.with_events(pl.concat([kept, fresh], how="vertical_relaxed"))

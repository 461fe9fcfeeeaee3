"""Changes since the fit. They alter people's histories at once, and everything else at a refit.

One thread changes a `Recent` at a time. Others may read it meanwhile, because each user's entry is replaced whole.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.event_kinds import Kinds
from simfuse.data.ids import id_text, without_point
from simfuse.data.interactions import Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.data.schema import FIRST_DATE
from simfuse.runtime.jit import Floats, Positions, Values

RECEIPT_BYTES = 16  # of the hash that stands for an event's id

CHANGE_SCHEMA = pl.Schema(
    {
        "action": pl.String(),  # event, forget, undo or merge
        "user": pl.String(),
        "item": pl.String(),  # for a merge, the account
        "value": pl.Float32(),  # null: seen but not rated
        "time": pl.Float64(),
        "event": pl.String(),
    }
)


class EventArrays(NamedTuple):
    """One person's events, in the order that they came."""

    items: Positions
    values: Values
    times: Floats
    kinds: Kinds

    @classmethod
    def of(cls, items: Any, values: Any, times: Any, kinds: Any) -> EventArrays:
        return cls(
            np.asarray(items, np.int32),
            np.asarray(values, np.float32),
            np.asarray(times, np.float64),
            np.asarray(kinds, np.uint8),
        )

    @classmethod
    def in_row(cls, interactions: Interactions, row: int) -> EventArrays:
        events, times, kinds = interactions.events, interactions.times, interactions.kinds
        first, end = events.starts[row : row + 2].tolist()
        return cls(
            events.columns[first:end].view(np.int32),
            events.values[first:end],
            np.full(end - first, np.nan) if times is None else times[first:end],
            np.zeros(end - first, np.uint8) if kinds is None else kinds[first:end],
        )

    def take(self, which: Any) -> EventArrays:
        return EventArrays(self.items[which], self.values[which], self.times[which], self.kinds[which])

    def latest(self) -> float:
        """-inf if none has a time."""
        return float(np.fmax.reduce(self.times, initial=-np.inf))

    def as_history(self, ratings: Ratings, timed: bool) -> Interactions:
        """One row over the training items. Events on other items are left out."""
        order = self.items.argsort(kind="stable")
        width = len(ratings.items)
        if len(order) and self.items[order[-1]] >= width:
            order = order[self.items[order] < width]
        items, values, times, kinds = self.take(order)
        events = Sparse(np.array([0, len(order)], np.int64), items.view(np.uint32), values, width)
        names = kinds if np.count_nonzero(kinds) else None
        return Interactions.of_sorted(events, times if timed else None, ratings.feedback, names)


NO_EVENTS = EventArrays.of([], [], [], [])


def joined(parts: Sequence[EventArrays]) -> EventArrays:
    if len(parts) < 2:
        return parts[0] if parts else NO_EVENTS
    return EventArrays(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Pending:
    """What makes up the history of a user who has changed."""

    rows: tuple[int, ...]  # their training rows: their own, and those of visitors who were merged into them
    undone: frozenset[tuple[int, int]] = frozenset()  # a row and an item that no longer count
    chunks: tuple[EventArrays, ...] = ()  # their new events, oldest first

    def with_events(self, events: EventArrays) -> Pending:
        """Each chunk stays over twice as long as the next, so they are few and an event is seldom copied."""
        chunks = list(self.chunks)
        while chunks and len(chunks[-1].items) <= 2 * len(events.items):
            events = joined([chunks.pop(), events])
        return Pending(self.rows, self.undone, (*chunks, events))

    def trained(self, interactions: Interactions) -> list[EventArrays]:
        parts = [EventArrays.in_row(interactions, row) for row in self.rows]
        for place, row in enumerate(self.rows):
            if gone := [item for of_row, item in self.undone if of_row == row]:
                parts[place] = parts[place].take(~np.isin(parts[place].items, gone))
        return parts


class Recent:
    """Users are named by their ids as text. Items are codes: a training position, or later ones for new items."""

    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self.events: dict[str, Pending] = {}  # of each user who has changed, unless they are gone
        self.hidden: Positions = np.empty(0, np.int32)  # training rows that were forgotten or merged away
        self.forgotten: set[int] = set()  # those of them that await erasure
        self.receipts: set[bytes] = set()  # of every event with an id, before the fit too
        self.new_items: list[str] = []
        self.places_taken = 0  # by new events, where times are only an order
        self._new_codes: dict[str, int] = {}

    def user_id(self, name: object) -> str:
        """A user's id as the model spells it, or will after a refit."""
        row = self.ratings.users.find(name)
        return str(self.ratings.users[row]) if row >= 0 else without_point(id_text(name))

    def own_row(self, user: object) -> int:
        """-1 for someone who is new, forgotten or merged away."""
        row = self.ratings.users.find(user)
        return -1 if len(self.hidden) and row in self.hidden else row

    def knows(self, user: object) -> bool:
        return self.own_row(user) >= 0 or self.user_id(user) in self.events

    def is_new(self, receipt: bytes) -> bool:
        """True the first time that it is shown a receipt."""
        new = receipt not in self.receipts
        self.receipts.add(receipt)
        return new

    def pending(self, user: str) -> Pending:
        if (found := self.events.get(user)) is not None:
            return found
        row = self.own_row(user)
        return Pending((row,) if row >= 0 else ())

    def events_of(self, user: str) -> EventArrays:
        """All that stands of a user's events, trained or new."""
        pending = self.pending(user)
        return joined([*pending.trained(self.ratings.interactions), *pending.chunks])

    def item_code(self, item: str) -> int:
        """-1 for an item that neither the training data nor a new event has."""
        position = self.ratings.items.find(item)
        return position if position >= 0 else self._new_codes.get(without_point(item), -1)

    def untrained(self, events: EventArrays) -> set[str]:
        """The ids of the new items among these events."""
        width = len(self.ratings.items)
        if not self.new_items:
            return set()
        return {self.new_items[code - width] for code in set(events.items[events.items >= width].tolist())}

    def add(self, changes: pl.DataFrame) -> None:
        """Take in rows of `CHANGE_SCHEMA` that are all events."""
        user_id, item_code = cache(self.user_id), cache(self._coded)
        items = [item_code(item) for item in changes["item"].to_list()]
        events = EventArrays.of(
            items,
            changes["value"].to_numpy(),
            self._placed(changes["time"].to_numpy(writable=True)),
            [self.ratings.schema.event_codes.get(name, 0) for name in changes["event"].to_list()],
        )
        rows_of = defaultdict(list)
        for row, user in enumerate(changes["user"].to_list()):
            if items[row] >= 0:
                rows_of[user_id(user)].append(row)
        for user, rows in rows_of.items():
            self.events[user] = self.pending(user).with_events(events.take(np.array(rows)))

    def forget(self, user: str) -> None:
        rows = self.pending(user).rows
        # The row of a visitor who was merged away still holds their id.
        self.forgotten.update(row for row in (*rows, self.ratings.users.find(user)) if row >= 0)
        self._remove(user, rows)

    def undo(self, user: str, item: str) -> None:
        pending, code = self.pending(user), self.item_code(item)
        if code not in self.events_of(user).items:
            return
        new = joined(pending.chunks)
        new = new.take(new.items != code)
        undone = pending.undone | {(row, code) for row in pending.rows if code < len(self.ratings.items)}
        if pending.rows or len(new.items):
            self.events[user] = Pending(pending.rows, undone, (new,))
        else:
            del self.events[user]

    def merge(self, visitor: str, account: str) -> None:
        theirs, own = self.pending(visitor), self.pending(account)
        if visitor == account or not (theirs.rows or theirs.chunks):
            return
        new = joined([*own.chunks, *theirs.chunks])
        new = new.take(new.times.argsort(kind="stable"))
        self.events[account] = Pending(own.rows + theirs.rows, own.undone | theirs.undone, (new,))
        self._remove(visitor, theirs.rows)

    def drop_item(self, item: str) -> None:
        """Take an item out of everyone's new events, as when it is a person who has been forgotten."""
        code = self.item_code(item)
        for user, pending in list(self.events.items()):
            if any(code in chunk.items for chunk in pending.chunks):
                chunks = tuple(chunk.take(chunk.items != code) for chunk in pending.chunks)
                self.events[user] = replace(pending, chunks=chunks)

    def histories_of(self, names: pl.Series, rows: Positions) -> tuple[Histories, dict[int, set[str]]]:
        """The people with these ids, whose training rows are `rows` or -1, and the new items that each has."""
        ratings, hidden = self.ratings, self.hidden
        own = np.where(np.isin(rows, hidden), -1, rows) if len(hidden) else rows
        texts = map(str, names.to_list() if self.events else ())
        changed = {place: self.events_of(name) for place, name in enumerate(texts) if name in self.events}
        unchanged = own >= 0
        unchanged[list(changed)] = False
        places = np.flatnonzero(unchanged)
        trained = ratings.interactions.take(own[places])
        if len(places) == len(own):
            return Histories(trained, own, hidden), {}
        width = len(ratings.items)
        new = joined(list(changed.values()))
        new_rows = np.repeat(np.array(list(changed), np.int64), [len(one.items) for one in changed.values()])
        known = new.items < width
        interactions = with_new_events(trained, places, new_rows[known], new.take(known), (len(own), width))
        untrained = {place: ids for place, events in changed.items() if (ids := self.untrained(events))}
        return Histories(interactions, own, hidden), untrained

    def frame(self) -> pl.DataFrame:
        """The new events as rows of `CHANGE_SCHEMA`, oldest first."""
        chunks = [(user, chunk) for user, pending in list(self.events.items()) for chunk in pending.chunks]
        events = joined([chunk for _, chunk in chunks])
        owners = np.repeat(np.arange(len(chunks)), [len(chunk.items) for _, chunk in chunks])
        columns = {
            "action": ["event"] * len(owners),
            "user": pl.Series([user for user, _ in chunks], dtype=pl.String).gather(owners),
            "item": self.item_ids().gather(events.items),
            "value": pl.Series(events.values, nan_to_null=True),
            "time": pl.Series(events.times, nan_to_null=True),
            "event": pl.Series([None, *self.ratings.schema.event_names[1:]]).gather(events.kinds),
        }
        return pl.DataFrame(columns, CHANGE_SCHEMA).sort("time", maintain_order=True)

    def item_ids(self) -> pl.Series:
        """Each code's id, as text."""
        trained = self.ratings.items.values.cast(pl.String)
        return pl.concat([trained, pl.Series(self.new_items, dtype=pl.String)])

    def _coded(self, item: str) -> int:
        """An item's code, which a new item gets here; -1 for one that is ignored."""
        code, name = self.item_code(item), without_point(item)
        if code < 0 and self.ratings.schema.ignored_items.isdisjoint((item, name)):
            self.new_items.append(name)
            code = self._new_codes[name] = len(self.ratings.items) + len(self.new_items) - 1
        return code

    def _placed(self, times: Floats) -> Floats:
        """Where the data has no dates, each event that does not name its place takes the next one."""
        if self.ratings.schema.dated:
            return times
        unplaced = ~(times < FIRST_DATE) | (self.ratings.interactions.times is None)
        count = int(np.count_nonzero(unplaced))
        times[unplaced] = self.ratings.present + self.places_taken + np.arange(1, count + 1)
        self.places_taken += count
        return times

    def _remove(self, user: str, rows: tuple[int, ...]) -> None:
        if rows:
            self.hidden = np.union1d(self.hidden, rows).astype(np.int32)
        self.events.pop(user, None)


def with_new_events(
    trained: Interactions, places: NDArray[Any], rows: NDArray[Any], new: EventArrays, shape: tuple[int, int]
) -> Interactions:
    """The rows of `trained` at these places, followed by new events in these rows."""
    events, kinds = trained.events, trained.kinds
    if kinds is None and new.kinds.any():
        kinds = np.zeros(len(events.columns), np.uint8)
    return Interactions.of(
        np.concatenate([np.repeat(places.astype(np.int32), events.lengths()), rows], dtype=np.int32),
        np.append(events.columns, new.items.view(np.uint32)),
        np.append(events.values, new.values),
        None if trained.times is None else np.append(trained.times, new.times),
        shape,
        trained.feedback,
        None if kinds is None else np.append(kinds, new.kinds),
    )

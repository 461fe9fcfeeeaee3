"""The training data: ids, the matrix, and how they were read."""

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
from simfuse.data.interactions import Feedback, Histories, Interactions
from simfuse.data.options import ReadOptions
from simfuse.runtime.executor import thread_count
from simfuse.runtime.jit import Mask


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """A users × items matrix. `simfuse.read` makes one. Treat its arrays as read-only."""

    users: Ids
    items: Ids
    interactions: Interactions
    catalogue: Catalogue | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    reading: dict[str, Any] = field(default_factory=dict)  # what the reader found and skipped, as JSON values
    baskets: Sparse | None = None  # orders × items, guests' orders included

    @classmethod
    def from_events(cls, events: pl.DataFrame, feedback: Feedback) -> "Ratings":
        """From clean columns: `user`, `item`, `value`, and optionally `time` in epoch seconds."""
        return cls.from_columns({column.name: Coded(column) for column in events}, feedback)

    @classmethod
    def from_columns(cls, events: dict[str, Coded], feedback: Feedback) -> "Ratings":
        """Like `from_events`. It empties `events`, to free their memory as it goes."""
        threads = thread_count() if len(events["user"]) > 100_000 else 1
        axes = in_threads(lambda axis: events.pop(axis).factorize(), ("user", "item"), threads)
        (users, rows), (items, columns) = axes
        values = events.pop("value").floats()
        timed = "time" in events and events["time"].used().is_not_null().any()
        times = events.pop("time").rows().cast(pl.Float64).to_numpy(writable=True) if timed else None
        shape = len(users), len(items)
        return cls(users, items, Interactions.of(rows, columns, values, times, shape, feedback))

    def to_events(self) -> pl.DataFrame:
        """The columns that `from_events` takes, a row for each of `interactions.events`."""
        events, times = self.interactions.events, self.interactions.times
        columns = {
            "user": self.users.take(events.rows()),
            "item": self.items.take(events.columns),
            "value": pl.Series(events.values, nan_to_null=True),
        }
        return pl.DataFrame(
            columns if times is None else columns | {"time": pl.Series(times, nan_to_null=True)}
        )

    def with_events(self, events: pl.DataFrame) -> "Ratings":
        """Other events, with the same catalogue and options."""
        fresh = Ratings.from_events(events, self.feedback)
        return replace(fresh, catalogue=self.catalogue, options=self.options)

    def subset(self, keep: Mask) -> "Ratings":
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

    @property
    def explicit(self) -> bool:
        return self.interactions.feedback == "explicit"

    @property
    def cells(self) -> Sparse:
        return self.interactions.cells

    @property
    def rated(self) -> Sparse:
        return self.interactions.rated

    @cached_property
    def rated_by_item(self) -> Sparse:
        return self.rated.transposed()

"""Who did what to which item, by position: the part that training data and queries share.

Neither class is ever changed. They are not frozen only because each request makes one, at thrice the cost if so.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.banded_sort import sort_entries
from simfuse.arrays.repeats import merge
from simfuse.arrays.sparse import Sparse, empty
from simfuse.runtime.executor import thread_count
from simfuse.runtime.jit import Floats, Mask, Positions

Feedback = Literal["explicit", "implicit"]
Aim = Literal["next", "soon", "any"]


@dataclass(eq=False)
class Interactions:
    """A row for each user and a column for each item.

    A value is a rating (NaN for "seen but not rated") or, on implicit feedback, a strength.
    """

    events: Sparse  # every event as it came, sorted by user and item; a return is negative
    times: Floats | None  # each event's epoch seconds; NaN where it has none
    cells: Sparse  # one value a pair: the latest rating, or the total strength
    feedback: Feedback

    @classmethod
    def of(
        cls,
        rows: NDArray[Any],
        items: NDArray[Any],
        values: NDArray[Any],
        times: Floats | None,
        shape: tuple[int, int],
        feedback: Feedback,
    ) -> "Interactions":
        """From events in any order. Of two ratings with the same time, the later one stands."""
        events, times = sort_entries(rows, items, values, times, shape, thread_count())
        return cls(events, times, merge(events, times, feedback == "implicit"), feedback)

    def __len__(self) -> int:
        return self.cells.height

    @property
    def explicit(self) -> bool:
        return self.feedback == "explicit"

    @cached_property
    def rated(self) -> Sparse:
        """The cells that hold a rating. On implicit feedback, every cell, as a 1."""
        if self.explicit:
            return self.cells.where(~np.isnan(self.cells.values))
        return self.cells.with_values(np.ones(len(self.cells.values), np.float32))

    def take(self, rows: slice | NDArray[Any]) -> "Interactions":
        starts, entries = self.events.entries(rows)
        events = Sparse(starts, self.events.columns[entries], self.events.values[entries], self.events.width)
        cells = events if self.cells is self.events else self.cells.take(rows)
        return Interactions(events, None if self.times is None else self.times[entries], cells, self.feedback)

    def where(self, keep: Mask) -> "Interactions":
        """Only the marked events, merged afresh. Rows and columns keep their positions."""
        events = self.events.where(keep)
        times = None if self.times is None else self.times[keep]
        return Interactions(events, times, merge(events, times, not self.explicit), self.feedback)


@dataclass(eq=False, slots=True)
class Histories:
    """A query: a batch of people, each given by what they did, over the training items."""

    interactions: Interactions
    own: Positions  # the training row that each history replaces, or -1; never its neighbour
    hidden: Positions  # deleted training rows; nobody's neighbours
    aim: Aim = "any"  # the question that their lists answer

    def __len__(self) -> int:
        return len(self.own)

    @property
    def explicit(self) -> bool:
        return self.interactions.feedback == "explicit"

    @property
    def cells(self) -> Sparse:
        return self.interactions.cells

    @property
    def rated(self) -> Sparse:
        return self.interactions.rated

    @property
    def seen(self) -> Sparse:
        """What a list of new items leaves out."""
        return self.interactions.cells

    @property
    def hides(self) -> Sparse:
        """What every list leaves out, since they said that they are not interested."""
        return empty(len(self), self.cells.width)

    def take(self, rows: slice | NDArray[Any]) -> "Histories":
        return Histories(self.interactions.take(rows), self.own[rows], self.hidden, self.aim)

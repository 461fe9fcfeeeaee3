"""Who did what to which item, by position: the part that training data and queries share.

Neither class is ever changed. They are not frozen only because each request makes one, at thrice the cost if so.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.banded_sort import sort_entries
from simfuse.arrays.repeats import merge
from simfuse.arrays.sparse import Sparse, empty
from simfuse.data.event_kinds import SEEN, Kinds, is_hide_or_unhide, is_negative
from simfuse.data.hides import standing
from simfuse.runtime.executor import thread_count
from simfuse.runtime.jit import Floats, Mask, Positions

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Feedback = Literal["explicit", "implicit"]
Aim = Literal["next", "soon", "any"]


@dataclass(eq=False)
class Interactions:
    """A row for each user and a column for each item.

    A value is a rating (NaN for "seen but not rated") or, on implicit feedback, a strength.
    """

    events: Sparse  # every event as it came, sorted by user and item; a return is negative, and a hide is 0
    times: Floats | None  # each event's epoch seconds; NaN where it has none
    cells: Sparse  # one value a pair: the latest rating, or the total strength if that makes it a like
    feedback: Feedback
    kinds: Kinds | None = None  # each event's name, as a code into `Schema.event_names`

    @classmethod
    def of(
        cls,
        rows: NDArray[Any],
        items: NDArray[Any],
        values: NDArray[Any],
        times: Floats | None,
        shape: tuple[int, int],
        feedback: Feedback,
        kinds: Kinds | None = None,
    ) -> Interactions:
        """From events in any order. Of two ratings with the same time, the later one stands."""
        if kinds is not None:  # the sort is stable, so it puts them in the same order as the values
            kinds = sort_entries(rows, items, kinds, None, shape, thread_count())[0].values.astype(np.uint8)
        events, times = sort_entries(rows, items, values, times, shape, thread_count())
        return cls.of_sorted(events, times, feedback, kinds)

    @classmethod
    def of_sorted(
        cls, events: Sparse, times: Floats | None, feedback: Feedback, kinds: Kinds | None
    ) -> Interactions:
        counted, their_times = events, times
        if kinds is not None and is_negative(kinds).any():
            _, counts = standing(events, times, kinds, feedback == "explicit")
            counted, their_times = events.where(counts), None if times is None else times[counts]
        return cls(events, times, merge(counted, their_times, feedback == "implicit"), feedback, kinds)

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

    @cached_property
    def seen(self) -> Sparse:
        """The pairs of `cells`, and those that were returned, hidden or only seen. Its values mean nothing."""
        events, kinds = self.events, self.kinds
        if self.cells is events or (self.explicit and kinds is None):
            return self.cells
        met = np.ones(len(events.values), np.bool_) if self.explicit else events.values != 0
        if kinds is not None:
            met |= kinds == SEEN
        if kinds is not None and self._hidden is not None:
            met &= ~is_hide_or_unhide(kinds) | (self.explicit & ~np.isnan(events.values))
            met |= self._hidden
        return _pairs_of(events, met)

    @cached_property
    def hides(self) -> Sparse:
        """The pairs that are hidden. Its values mean nothing."""
        if self._hidden is None:
            return empty(len(self), self.events.width)
        return _pairs_of(self.events, self._hidden)

    @cached_property
    def _hidden(self) -> Mask | None:
        if self.kinds is None or not is_hide_or_unhide(self.kinds).any():
            return None
        return standing(self.events, self.times, self.kinds, explicit=False)[0]

    def take(self, rows: slice | NDArray[Any]) -> Interactions:
        starts, entries = self.events.entries(rows)
        events = Sparse(starts, self.events.columns[entries], self.events.values[entries], self.events.width)
        cells = events if self.cells is self.events else self.cells.take(rows)
        times = None if self.times is None else self.times[entries]
        kinds = None if self.kinds is None else self.kinds[entries]
        return Interactions(events, times, cells, self.feedback, kinds)

    def where(self, keep: Mask) -> Interactions:
        """Only the marked events, merged afresh. Rows and columns keep their positions."""
        times = None if self.times is None else self.times[keep]
        kinds = None if self.kinds is None else self.kinds[keep]
        return Interactions.of_sorted(self.events.where(keep), times, self.feedback, kinds)


def _pairs_of(events: Sparse, marked: Mask) -> Sparse:
    return merge(events.where(marked), None, add_up=False)


class HasInteractions:
    """What training data and queries both offer."""

    __slots__ = ()
    interactions: Interactions

    @property
    def explicit(self) -> bool:
        return self.interactions.feedback == "explicit"

    @property
    def cells(self) -> Sparse:
        """One value a pair: the rating (NaN if it is seen but not rated), or the strength of a like."""
        return self.interactions.cells

    @property
    def rated(self) -> Sparse:
        """The cells that hold a rating. On clicks, every cell, as a 1."""
        return self.interactions.rated


@dataclass(eq=False, slots=True)
class Histories(HasInteractions):
    """A query: a batch of people, each given by what they did, over the training items."""

    interactions: Interactions
    own: Positions  # the training row that each history replaces, or -1; never its neighbour
    hidden: Positions  # deleted training rows; nobody's neighbours
    aim: Aim = "any"  # the question that their lists answer

    def __len__(self) -> int:
        return len(self.own)

    @property
    def seen(self) -> Sparse:
        """What a list of new items leaves out."""
        return self.interactions.seen

    @property
    def hides(self) -> Sparse:
        """What every list leaves out, since they said that they are not interested."""
        return self.interactions.hides

    def take(self, rows: slice | NDArray[Any]) -> Histories:
        """These people, in this order."""
        return Histories(self.interactions.take(rows), self.own[rows], self.hidden, self.aim)

    def to_scipy(self) -> "csr_array":  # noqa: UP037
        """`rated` as a SciPy matrix of people × items, for example `histories.to_scipy() @ weights`."""
        return self.rated.to_scipy()
